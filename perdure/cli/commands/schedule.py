"""Running an agent on a timetable."""

from cyclopts import App

from perdure.cli import arguments, connection, inputs, screen, times
from perdure.cli.arguments import AgentName, Meta, ModelName, Text, User
from perdure.cli.invocation import command

schedule = App(name="schedule", help="Run an agent on a timetable.")


@schedule.command
async def create(
    name: str,
    agent: AgentName,
    input: Text,
    /,
    *,
    cron: str | None = None,
    every: str | None = None,
    time_zone: str = "UTC",
    user: User = "default",
    session: str | None = None,
    model: ModelName = None,
    meta: Meta = None,
) -> None:
    """Start a run at set times. Each run's id is the schedule's name and the time.

    Args:
        name: The schedule's name.
        input: Text, or JSON for a typed input.
        cron: When, as a cron line: "0 9 * * MON".
        every: Or how often: 1h, 2 weeks.
        time_zone: That of the cron line.
        session: A conversation that the runs continue.
    """
    found = arguments.agent_named(agent)
    given, interval = inputs.input_for(found, input), times.duration(every) if every else None
    client = await connection.connect()
    await client.schedules.create(
        name,
        found,
        given,
        cron=cron,
        every=interval,
        time_zone=time_zone,
        user=user,
        session=session,
        model=model,
        metadata=arguments.metadata(meta),
    )
    screen.say(f"Scheduled {name}.")
    screen.aside(f"Its runs need a worker: {command('worker')}")


@schedule.command(name="list")
async def list_() -> None:
    """List the schedules."""
    schedules = await (await connection.connect()).schedules.list()
    rows = [[s.name, s.agent, s.user, s.when, screen.when(s.next_at) if s.next_at else ""] for s in schedules]
    if rows:
        screen.table(rows, header=["name", "agent", "user", "when", "next"])
    else:
        screen.aside("There are no schedules.")


@schedule.command
async def delete(name: str, /) -> None:
    """Delete a schedule. Runs that it has started go on."""
    await (await connection.connect()).schedules.delete(name)
    screen.say(f"Deleted {name}.")
