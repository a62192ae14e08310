"""Following a run: its steps go to the screen, and its questions to the keyboard."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from perdure.cli import formatting, keyboard, screen, workers
from perdure.cli.event_printer import EventPrinter
from perdure.cli.invocation import Exit, command
from perdure.cli.verdicts import UNCLEAR, as_verdict
from perdure.errors import Unreachable, WrongState

if TYPE_CHECKING:
    from perdure.engine.client.run import Run
    from perdure.engine.client.status import QuestionInfo, RunInfo, RunStatus
    from perdure.events import Event

EXITS = {"succeeded": Exit.OK, "waiting": Exit.WAITING, "paused": Exit.WAITING}


async def follow(run: Run[Any], after: int = 0, *, detach: bool = False) -> Exit:
    """Show a run from the event `after` until it ends or needs someone else. Gives the exit code."""
    has_ended = (await run.status()).has_ended
    if detach:
        screen.say(run.id)
        if not has_ended:
            screen.aside(("Follow it with: ", "dim"), command("attach", run.id))
            await workers.warn_if_idle(run)
        return Exit.OK
    screen.say(("Run ", "dim"), (run.id, "bold"))
    if has_ended:
        return await Follower(run).to_rest(after)
    async with workers.working(run.connection):
        return await Follower(run).to_rest(after)


class Follower:
    def __init__(self, run: Run[Any]) -> None:
        self.run, self.printer = run, EventPrinter()
        self._open: tuple[QuestionInfo, ...] = ()
        self._answered: set[str] = set()
        self._asking: QuestionInfo | None = None
        self._typing: asyncio.Task[str | None] | None = None

    async def to_rest(self, after: int = 0, *, in_chat: bool = False) -> Exit:
        """In a chat, a turn that goes well ends with no more than its answer and its writes."""
        try:
            await self._watch(after)
        except asyncio.CancelledError:
            return self._leave()
        if (info := await self.run.show()).status != "succeeded" or not in_chat:
            return self._conclude(info)
        if info.result != self.printer.said:
            screen.quote(formatting.value(info.result))
        screen.table(map(formatting.write, info.writes), indent=2)
        return Exit.OK

    async def _watch(self, after: int = 0) -> None:
        """Until the run ends or pauses, waits for staff or a signal, or asks after the input has ended."""
        from perdure.events import Event

        news = self.run.follow(after, to_end=True)
        coming: asyncio.Future[Event | RunStatus] = asyncio.ensure_future(anext(news))
        try:
            while True:
                await asyncio.wait(filter(None, [coming, self._typing]), return_when="FIRST_COMPLETED")
                if self._typing and self._typing.done():
                    if not await self._answer(self._typing.result()):
                        return
                else:
                    if isinstance(item := coming.result(), Event):
                        await self._show(item)
                    else:
                        await self._update(item)
                        if item.has_ended or item.status == "paused":
                            return
                        if (item.questions or item.waits_for) and not self._open:  # it needs someone else
                            return
                        if item.reason:
                            self.printer.end_line()
                            screen.say((f"  · {item.status}: {item.reason}", "dim"))
                    coming = asyncio.ensure_future(anext(news))
                self._ask()
        finally:
            coming.cancel()
            await self._stop_typing()
            self.printer.end_line()

    async def _show(self, event: Event) -> None:
        if self._asking:  # another branch is at work, or the question has just been settled elsewhere
            await self._update(await self.run.status())
        self.printer.show(event)

    async def _update(self, status: RunStatus) -> None:
        self._open = tuple(question for question in status.questions if not question.role)
        if self._asking and self._asking not in self._open:
            await self._stop_typing()
            self._asking = None
            screen.say(("  That question is closed: it was settled elsewhere, or timed out.", "dim"))

    def _ask(self) -> None:
        unanswered = [question for question in self._open if question.id not in self._answered]
        if unanswered and not self._asking:
            self._asking = question = unanswered[0]
            self.printer.end_line()
            keyboard.drop_typed_ahead()
            screen.say((f"? {question.text}", "bold yellow"))
            self._typing = asyncio.create_task(
                keyboard.ask("yes/no> " if question.kind == "approval" else "> ")
            )

    async def _answer(self, text: str | None) -> bool:
        if text is None or self._asking is None:
            return False
        if self._asking.kind == "approval":
            if (clear := as_verdict(text)) is None:
                screen.say((f"  {UNCLEAR}", "yellow"))
                self._asking = self._typing = None
                return True
            text = clear
        with suppress(WrongState):  # it has just ended, as the next status will show
            await self._deliver(text, self._asking.id)
        self.printer.typed.append(text)
        self._answered.add(self._asking.id)
        self._asking = self._typing = None
        return True

    async def _deliver(self, text: str, question: str) -> None:
        """What was typed outlasts an outage. Its id makes it count once, however often it is sent."""
        id = uuid4().hex
        while True:
            with suppress(Unreachable):
                return await self.run.reply(text, question_id=question, message_id=id)
            await asyncio.sleep(workers.WATCH_INTERVAL)

    async def _stop_typing(self) -> None:
        if typing := self._typing:
            self._typing = None
            typing.cancel()
            await asyncio.wait([typing])

    def _conclude(self, info: RunInfo) -> Exit:
        screen.say()
        reason = "" if info.status == "paused" and info.reason == self.printer.pause else info.reason
        title = (info.status.capitalize(), f"bold {screen.COLOURS.get(info.status, '')}")
        cost = f" ({formatting.cost(info.cost)})" if info.cost.calls else ""
        screen.say(title, f": {reason}" if reason else "", (cost, "dim"))
        if info.status == "succeeded":
            formatting.say_result(info.result)
            if not info.writes and self._may_write():
                screen.say(("  No writes were made.", "dim"))
        screen.table(map(formatting.write, info.writes), indent=2)
        for question in info.questions:
            if question.role or len(info.questions) > 1:  # a lone question for the user has been shown
                screen.say("  ", formatting.question(question))
        for text in info.unread if info.has_ended else ():
            screen.say(("Unread: ", "yellow"), text)
        hints = formatting.next_steps(info)
        if info.status == "paused" and self.run.connection.is_embedded:
            hints.append(("Log:", str(workers.log_file(self.run.connection))))
        formatting.say_hints([*hints, ("Web UI:", info.url)])
        return EXITS.get(info.status, Exit.FAILED)

    def _may_write(self) -> bool:
        from perdure.agents.tools import WriteTool

        agent = self.run.connection.app.agents.get(self.run.record.agent)
        nodes = agent.strategy.walk() if agent else ()
        return any(isinstance(tool, WriteTool) for node in nodes for tool in node.declared_tools().values())

    def _leave(self) -> Exit:
        """After Ctrl-C."""
        run = self.run
        rests = " It goes on when a worker is up, or you re-attach." if run.connection.is_embedded else ""
        screen.say()
        screen.say(f"Left {run.id} {'waiting.' if self._asking else f'running.{rests}'}")
        hints = [formatting.how_to_reply(run.id, self._asking)] if self._asking else []
        hints += [("Re-attach:", command("attach", run.id)), ("Cancel:", command("cancel", run.id))]
        formatting.say_hints(hints)
        return Exit.WAITING if self._asking else Exit.INTERRUPTED
