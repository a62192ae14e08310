"""Commands that start a run or speak to one."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from cyclopts import Parameter

from perdure.cli import arguments, inputs, keyboard, screen, shell, words, workers
from perdure.cli.arguments import AgentName, Detach, ModelName, RunId, Text, User
from perdure.cli.follow import Follower, follow
from perdure.cli.invocation import Exit, command
from perdure.errors import InputError


async def run(
    agent: AgentName,
    input: Text,
    /,
    *,
    id: str | None = None,
    user: User = "default",
    session: str | None = None,
    model: ModelName = None,
    attachment: Annotated[list[Path] | None, Parameter(metavar="FILE")] = None,
    detach: Detach = False,
) -> Exit:
    """
    Args:
        input: Text, or JSON for an agent with a typed input.
        id: The run's id. A known one gives that run, and starts nothing.
        session: A conversation to continue, or to begin.
        attachment: An image or a PDF for the model. Repeat it for several.
    """
    chosen = arguments.agent_named(agent)
    given, files = inputs.input_for(chosen, input), inputs.attachments(attachment or ())
    await shell.fetch_model(model)
    client = await shell.connect()
    asked_at = datetime.now(UTC)
    with shell.traced("run"):
        started = await client.start(
            chosen.name, given, id=id, user=user, session=session, model=model, attachments=files
        )
    if started.id == id and started.record.created_at < asked_at:
        screen.aside(f"{id} was started earlier, so this input starts nothing. This is that run.")
    return await follow(started, detach=detach)


async def reply(run: RunId, text: Text, /, *, question: str | None = None, detach: Detach = False) -> Exit:
    """
    Args:
        text: The answer. To an approval, yes or y approves, and any other text refuses.
        question: The id of the question that this answers. With it, no later one is answered by mistake.
    """
    from perdure.engine.info import only_question, open_question

    found = await shell.find(run)
    after, status = await found.last_event(), await found.status()
    meant = open_question(status, question.strip().lower()) if question else only_question(status)
    await found.deliver(text, meant.id if meant else None)
    screen.aside(words.answered(meant, text))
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

    async def send(text: str) -> Exit:
        try:
            given = inputs.input_for(chosen, text)
            with shell.traced("chat"):
                started = await client.start(chosen.name, given, user=user, session=session, model=model)
        except InputError as error:
            screen.error(str(error))
            return Exit.FAILED
        return await Follower(started).to_rest(in_chat=True)

    async with workers.working(client):
        try:
            latest = await client.list(user=user, session=session, limit=1)
            unfinished = [await client.get(each.id) for each in latest if not each.has_ended]
            code = await Follower(unfinished[0]).to_rest(in_chat=True) if unfinished else Exit.OK
            while code in (Exit.OK, Exit.FAILED) and (text := await keyboard.ask("you> ")) is not None:
                code = await send(text)
        finally:
            screen.say(("Continue with: ", "dim"), again)
    return code
