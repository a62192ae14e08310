"""An editor's session. Its conversation is in the store, and this only follows its open turns."""

import asyncio
import os
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from perdure.agents.agent import Agent
from perdure.engine.client.client import Client
from perdure.engine.client.run import Run
from perdure.engine.client.starting import checked_metadata
from perdure.engine.client.status import RunStatus
from perdure.engine.payloads import REPLY_LIMIT
from perdure.errors import InputError, PerdureError
from perdure.protocols.acp.editor import Editor
from perdure.protocols.acp.prompts import Prompt
from perdure.protocols.acp.turn import Turn
from perdure.text import preview
from perdure.toolkits.workspace import CWD, editor_metadata

ASKED_FIRST = (
    "Your last message was not passed on, since it was sent before this question. Please answer now."
)
QUEUED = "Your message waits until that run has ended."
NO_MCP = "This agent has only its own tools. It does not use the editor's MCP servers: {}."


@dataclass(frozen=True)
class ServedAgent:
    """The agent that the editor talks to, and the user for whom it acts."""

    client: Client
    agent: Agent[Any, Any]
    user: str
    model: str | None
    roles: Collection[str] | None  # with none, the user is an operator
    parse: Callable[[str], object]  # from a prompt's text to the agent's input


class Session:
    def __init__(self, served: ServedAgent, editor: Editor, cwd: Path, unused_servers: Sequence[str]) -> None:
        self._served, self._editor, self.cwd = served, editor, cwd
        self._metadata = checked_metadata(editor_metadata(cwd))
        if not os.path.isdir(cwd):  # noqa: PTH112, since `Path.is_dir` raises for a name that is too long
            raise InputError(f"There is no folder {cwd}.")
        self._unused_servers = unused_servers
        self._turns: list[Turn] = []  # those being followed, oldest first
        self._tasks: set[asyncio.Task[Any]] = set()
        self._one_prompt = asyncio.Lock()
        self._cancels = 0

    async def runs(self) -> list[Run[Any]]:
        """The session's turns, oldest first."""
        client, user = self._served.client, self._served.user
        newest = client.app.store.runs.newest
        records = await asyncio.to_thread(newest, user=user, session=self._editor.session, limit=None)
        for record in records:
            if (cwd := Path((record.metadata or {}).get(CWD, self.cwd))).resolve() != self.cwd.resolve():
                raise InputError(f"This session works in {cwd}, so it cannot be loaded in {self.cwd}.")
        return [await client.get(each.id, user=user, roles=self._served.roles) for each in reversed(records)]

    async def load(self, runs: Sequence[Run[Any]]) -> None:
        turns = [Turn(run, self._editor, self.cwd) for run in runs]
        for turn in turns:
            await turn.replay()
        for turn in turns:
            if not (turn.status and turn.status.has_ended):
                self._follow(turn)

    def prompt(self, prompt: Prompt) -> asyncio.Task[schema.PromptResponse]:
        """Not a coroutine, so that it notes the cancels and questions so far before any more can come."""
        return self._spawn(self._prompt(prompt, self._cancels, self._questions()))

    async def _prompt(self, prompt: Prompt, cancels: int, known: set[str]) -> schema.PromptResponse:
        async with self._one_prompt:
            self._editor.begin_prompt()
            try:
                status = await self._rest()  # a turn that was picked up may be at work, or need permission
                if self._cancels == cancels and self._questions() - known:
                    await self._editor.say(ASKED_FIRST)
                elif self._cancels == cancels:
                    turn = await self._send(prompt)
                    if self._cancels != cancels:
                        await turn.cancel()
                    status = await self._rest()
            except PerdureError:
                if self._cancels == cancels:
                    raise
                status = None
        is_cancelled = self._cancels != cancels or (status is not None and status.status == "cancelled")
        receipt = status and status.model_dump(mode="json", include={"id", "status", "writes"})
        return schema.PromptResponse(
            stop_reason="cancelled" if is_cancelled else "end_turn",
            field_meta={"perdure": receipt} if receipt else None,
        )

    async def _send(self, prompt: Prompt) -> Turn:
        served = self._served
        is_reply = any(turn.status and turn.status.questions for turn in self._turns)
        if is_reply and len(prompt.text) > REPLY_LIMIT:
            raise InputError(f"A reply has at most {REPLY_LIMIT:,} characters, with its embedded files.")
        if self._unused_servers:
            await self._editor.say(NO_MCP.format(preview(", ".join(self._unused_servers))))
            self._unused_servers = ()
        if turn := next((each for each in self._turns if each.questions), None):
            # Not as a session's message, which must be of the agent's input type.
            await turn.run.reply(
                prompt.text, question_id=turn.questions[0].id, attachments=prompt.attachments
            )
            return turn
        run = await served.client.start(
            served.agent.name,
            served.parse(prompt.text),
            user=served.user,
            session=self._editor.session,
            model=served.model,
            attachments=prompt.attachments,
            metadata=self._metadata,
            roles=served.roles,
        )
        if (turn := next((each for each in self._turns if each.run.id == run.id), None)) is None:
            turn = self._follow(Turn(run, self._editor, self.cwd))
        await (oldest := self._turns[0]).say_what_it_waits_for()
        if turn is not oldest:
            await self._editor.say(QUEUED)
        return turn

    async def _rest(self) -> RunStatus | None:
        """Wait until all turns have ended, or the oldest that is open waits for something else."""
        status = None
        while self._turns:
            try:
                status = await self._turns[0].rest()
            except PerdureError:
                del self._turns[0]
                raise
            if not status.has_ended:
                break
            del self._turns[0]
        return status

    def _questions(self) -> set[str]:
        return {f"{turn.run.id}/{question.id}" for turn in self._turns for question in turn.questions}

    def _follow(self, turn: Turn) -> Turn:
        self._turns.append(turn)
        turn.following = self._spawn(turn.follow(on_cancel=lambda: self._spawn(self.cancel())))
        return turn

    async def cancel(self) -> None:
        self._cancels += 1
        for turn in self._turns[::-1]:  # newest first, so that no queued turn begins
            await turn.cancel()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def close(self) -> None:
        """Stop following. The turns go on, and a later load picks them up."""
        for task in self._tasks:
            task.cancel()
