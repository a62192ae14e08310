"""Commands that start a run or speak to one."""

import asyncio
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from cyclopts import Parameter

from perdure.cli import arguments, keyboard, screen, shell, words
from perdure.cli.arguments import AgentName, Detach, ModelName, RunId, Text, User
from perdure.cli.follow import Follower, follow
from perdure.cli.invocation import Exit, command
from perdure.errors import InputError, WrongState


async def run(
    agent: AgentName,
    input: Text,
    /,
    *,
    id: str | None = None,
    user: User = "default",
    session: str | None = None,
    model: ModelName = None,
    attach: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        input: Text, or JSON for an agent with a typed input.
        id: The run's id. A known one gives that run, and starts nothing.
        session: A conversation to continue, or to begin.
        attach: An image or a PDF for the model. Repeat it for several.
    """
    chosen = arguments.agent_named(agent)
    given, files = arguments.input_for(chosen, input), arguments.attachments(attach or ())
    await shell.fetch_model(model)
    client = await shell.connect()
    with shell.traced("run"):
        started = await client.start(
            chosen.name, given, id=id, user=user, session=session, model=model, attachments=files
        )
    return await follow(started, detach=detach)


async def reply(run: RunId, text: Text, /, *, question: str | None = None, detach: Detach = False) -> Exit:
    """
    Args:
        text: The answer. To an approval, yes or y approves, and any other text refuses.
        question: The id of the question that this answers. Needed where several are open.
    """
    found = await shell.find(run)
    after, status = await found.last_event(), await found.status()
    question = question and question.strip().lower()
    open_ids = [each.id for each in status.questions]
    if question and question not in open_ids and not status.has_ended:
        raise WrongState(
            f"{found.id} has no open question {question}. Open: {', '.join(open_ids) or 'none'}."
        )
    await found.reply(text, question_id=question)
    if not open_ids:
        screen.aside("No question is open, so the model gets this as a message.")
    return await follow(found, after, detach=detach)


async def attach(run: RunId, /) -> Exit:
    return await follow(await shell.find(run))


async def chat(
    agent: AgentName, /, *, user: User = "default", session: str | None = None, model: ModelName = None
) -> Exit:
    """
    Args:
        session: A conversation to continue. Without it, a new one begins.
    """
    chosen, session = arguments.agent_named(agent), session or f"chat-{uuid4().hex[:8]}"
    await shell.fetch_model(model)
    client = await shell.connect()
    options = {"--session": session, "--user": user != "default" and user, "--model": model}
    again = command("chat", chosen.name, *(word for pair in options.items() if pair[1] for word in pair))
    screen.say((f"Chatting with {chosen.name}. Ctrl-D ends it.", "dim"))

    async def turn(text: str) -> Exit:
        given = arguments.input_for(chosen, text)
        with shell.traced("chat"):
            follower = Follower(
                await client.start(chosen.name, given, user=user, session=session, model=model)
            )
        try:
            await follower.watch()
        except asyncio.CancelledError:
            return follower.leave()
        info = await follower.run.show()
        if info.status != "succeeded":
            return follower.conclude(info)
        if info.result != follower.feed.said:
            screen.say(words.value(info.result))
        return Exit.OK

    code = Exit.OK
    async with shell.working(client):
        try:
            while code in (Exit.OK, Exit.FAILED) and (text := await keyboard.ask("you> ")) is not None:
                try:
                    code = await turn(text)
                except InputError as error:
                    screen.error(str(error))
                    code = Exit.FAILED
        finally:
            screen.say(("Continue with: ", "dim"), again)
    return code
