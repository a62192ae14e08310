"""The command that lists moderation's verdicts."""

from itertools import islice
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import screen
from perdure.cli.arguments import Json, Limit, agent_named
from perdure.cli.invocation import load_app
from perdure.errors import NotFound


def audit(
    run: Annotated[str | None, Parameter(help="Only this run's.")] = None,
    /,
    *,
    flagged: bool = False,
    agent: str | None = None,
    user: str | None = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """List what moderation decided, newest run first. The texts themselves are not in the record.

    Args:
        flagged: Only what was flagged.
        agent: Only this agent's.
        user: Only this user's.
    """
    from perdure.engine.client.starting import checked
    from perdure.toolkits.moderation.audit import records

    store = load_app().store
    if run is not None and store.runs.get(run := checked("run's id", run.strip())) is None:
        raise NotFound(f"There is no run {run!r}.")
    every = records(
        store,
        run=run,
        agent=agent and agent_named(agent).name,
        user=user and checked("user", user),
        flagged=flagged,
    )
    found = list(islice(every, limit))
    if json:
        return screen.say_json(
            [record.model_dump(mode="json") | {"flagged": record.flagged} for record in found]
        )
    if not found:
        return screen.aside("No records.")
    rows: list[list[screen.Part]] = []
    for record in found:
        scored = (f"{name} {record.scores.get(name, 1):.2f}" for name in record.categories)
        verdict = (f"flagged: {', '.join(scored)}", "red") if record.flagged else ("passed", "green")
        rows.append(
            [screen.when(record.at), record.run, record.user, record.stage, record.moderator, verdict]
        )
    return screen.table(rows, header=["time", "run", "user", "stage", "moderator", "verdict"])
