"""`perdure signal`."""

from perdure.cli import arguments, connection, inputs, screen
from perdure.cli.arguments import Detach, RunId
from perdure.cli.follow import follow
from perdure.cli.invocation import Exit


async def signal(
    run: RunId, name: str, data: str = "{}", /, *, id: str | None = None, detach: Detach = False
) -> Exit:
    """
    Args:
        name: The name of the signal's class.
        data: Its fields, as JSON.
        id: The event's id. A repeat with the same id does nothing.
    """
    from perdure.agents.values import ValueType
    from perdure.engine.client.signals import signal_type

    found = await connection.find(run)
    agent = found.connection.app.agent(found.record.agent)
    name = arguments.spelled(name, agent.signals)
    fields = inputs.value_for(f"The signal {name}", ValueType(signal_type(agent, name), name), data)
    after = await found.last_event()
    if not await found.signal(name, fields, id=id):
        screen.aside(f"{found.id} already has this signal, so nothing has changed.")
        return Exit.OK
    screen.aside(f"Sent {name}.")
    return await follow(found, after, detach=detach)
