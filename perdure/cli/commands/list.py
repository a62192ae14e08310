"""`perdure list`."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from perdure.cli import arguments, connection, screen, times
from perdure.cli.arguments import Json, Limit, Meta
from perdure.cli.event_printer import brief
from perdure.cli.invocation import load_app

if TYPE_CHECKING:
    from perdure.engine.client.status import RunStatus
    from perdure.store.journal import WriteState


async def list_(
    *,
    status: str | None = None,
    agent: str | None = None,
    user: str | None = None,
    session: str | None = None,
    meta: Meta = None,
    write_state: str | None = None,
    since: str | None = None,
    until: str | None = None,
    after: str | None = None,
    retrying: bool = False,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """
    Args:
        status: Only those that are running, waiting, paused, undoing, succeeded, failed or cancelled.
        agent: Only this agent's.
        user: Only this user's.
        session: Only this session's.
        meta: Only those with this metadata. Repeat it for several keys.
        write_state: Only those with a write in this state, such as done, unknown, undone or standing.
        since: Only those that began at this time or later: 2026-12-01, yesterday, 7d ago.
        until: Only those that began up to this time.
        after: A cursor, to get the next page.
        retrying: Only those with a step that is being retried.
    """
    agent = agent and arguments.spelled(agent, load_app().agents)  # it may be one that the app no longer has
    wanted = arguments.status(status) if status else None
    (start, end), metadata = times.period(since, until), arguments.metadata(meta)
    state = cast("WriteState", write_state.strip().lower()) if write_state else None
    client = await connection.connect()
    runs = await client.list(
        status=wanted,
        agent=agent,
        user=user,
        session=session,
        metadata=metadata,
        write_state=state,
        since=start,
        until=end,
        after=after,
        retrying=retrying,
        limit=limit,
    )
    if json:
        screen.say_json([run.model_dump(mode="json") for run in runs])
    elif not runs:
        is_filtered = any((status, agent, user, session, meta, write_state, since, until, after, retrying))
        screen.aside("No runs match." if is_filtered else "No runs yet.")
    else:
        rows = [
            (
                (run.id, "bold"),
                f"{run.agent} (rehearsal)" if run.is_rehearsal else run.agent,
                run.user,
                screen.state(run.status),
                screen.when(run.created_at),
                _summary(run),
            )
            for run in runs
        ]
        screen.table(rows, header=["run", "agent", "user", "status", "started", ""])
        if len(runs) == limit:
            screen.aside(f"There may be more. For the next page, use --after {runs[-1].cursor}")


def _summary(run: RunStatus) -> str:
    if run.retrying and run.status in ("running", "undoing"):
        return f"retrying since {screen.when(run.retrying.since)}: {brief(run.retrying.reason, 60)}"
    return brief(run.question.text if run.question else run.reason or "", 60)
