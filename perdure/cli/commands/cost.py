"""`perdure cost`."""

from typing import Annotated

from cyclopts import Parameter

from perdure.cli import arguments, connection, formatting, screen, times
from perdure.cli.arguments import Json, Meta


async def cost(
    *,
    by: Annotated[str, Parameter(metavar="agent|user|KEY")] = "agent",
    since: str | None = None,
    until: str | None = None,
    meta: Meta = None,
    json: Json = False,
) -> None:
    """
    Args:
        by: Sum for each agent, each user, or each value of a metadata key.
        since: Only calls from this time on: 2026-12-01, yesterday, 7d ago.
        until: Only calls up to this time.
        meta: Only runs with this metadata. Repeat it for several keys.
    """
    by = by.strip().lower() if by.strip().lower() in ("agent", "user") else by.strip()
    (start, end), metadata = times.period(since, until), arguments.metadata(meta)
    sums = await (await connection.connect()).cost(by, since=start, until=end, metadata=metadata)
    if json:
        screen.say_json([{"name": name, **total.model_dump(mode="json")} for name, total in sums.items()])
    elif not sums:
        screen.aside("No model calls match." if since or until or meta else "No model calls yet.")
    else:
        rows = [
            (name or "(none)", f"{total.calls:,}", f"{total.tokens:,}", formatting.dollars(total.dollars))
            for name, total in sums.items()
        ]
        screen.table(rows, header=[by, "calls", "tokens", "cost"])
