"""`perdure list`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perdure.cli import arguments, connection, screen
from perdure.cli.arguments import Json, Limit
from perdure.cli.event_printer import brief
from perdure.cli.invocation import load_app

if TYPE_CHECKING:
    pass


async def list_(
    *,
    status: str | None = None,
    agent: str | None = None,
    user: str | None = None,
    session: str | None = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """
    Args:
        status: Only those that are running, waiting, paused, undoing, succeeded, failed or cancelled.
        agent: Only this agent's.
        user: Only this user's.
        session: Only this session's.
    """
    agent = agent and arguments.spelled(agent, load_app().agents)  # it may be one that the app no longer has
    wanted = arguments.status(status) if status else None
    client = await connection.connect()
    runs = await client.list(status=wanted, agent=agent, user=user, session=session, limit=limit)
    if json:
        screen.say_json([run.model_dump(mode="json") for run in runs])
    elif not runs:
        screen.aside("No runs match." if status or agent or user or session else "No runs yet.")
    else:
        rows = [
            (
                (run.id, "bold"),
                run.agent,
                run.user,
                screen.state(run.status),
                screen.when(run.created_at),
                brief(run.question.text if run.question else run.reason or "", 60),
            )
            for run in runs
        ]
        screen.table(rows, header=["run", "agent", "user", "status", "started", ""])
