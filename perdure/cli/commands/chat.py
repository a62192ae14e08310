"""`perdure chat`."""

from uuid import uuid4

from perdure.cli import arguments, connection, inputs, keyboard, screen, workers
from perdure.cli.arguments import AgentName, Meta, ModelName, User
from perdure.cli.follow import Follower
from perdure.cli.invocation import Exit, command
from perdure.errors import InputError


async def chat(
    agent: AgentName,
    /,
    *,
    user: User = "default",
    session: str | None = None,
    model: ModelName = None,
    meta: Meta = None,
) -> Exit:
    """
    Args:
        session: A conversation to continue. Without it, a new one begins.
    """
    chosen, session = arguments.agent_named(agent), session or f"chat-{uuid4().hex[:8]}"
    metadata = arguments.metadata(meta)
    await connection.fetch_model(model)
    client = await connection.connect()
    options = {"--session": session, "--user": user != "default" and user, "--model": model}
    pairs = [*options.items(), *(("--meta", pair) for pair in meta or ())]
    again = command("chat", chosen.name, *(word for pair in pairs if pair[1] for word in pair))
    screen.say((f"Chatting with {chosen.name}. Ctrl-D ends it.", "dim"))

    async def send(text: str) -> Exit:
        try:
            given = inputs.input_for(chosen, text)
            with connection.traced("chat"):
                started = await client.start(
                    chosen.name, given, user=user, session=session, model=model, metadata=metadata
                )
        except InputError as error:
            screen.error(str(error))
            return Exit.FAILED
        return await Follower(started).to_rest(in_chat=True)

    async with workers.working(client.connection):
        try:
            latest = await client.list(user=user, session=session, limit=1)
            unfinished = [await client.get(each.id) for each in latest if not each.has_ended]
            code = await Follower(unfinished[0]).to_rest(in_chat=True) if unfinished else Exit.OK
            while code in (Exit.OK, Exit.FAILED) and (text := await keyboard.ask("you> ")) is not None:
                code = await send(text)
        finally:
            screen.say(("Continue with: ", "dim"), again)
    return code
