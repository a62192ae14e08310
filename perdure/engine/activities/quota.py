"""A call's share of its tool's quota. The journal takes the share; this only works it out."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import JsonValue

from perdure.agents.tools import Tool, WriteTool, seconds
from perdure.engine.activities.recording import record, recorded
from perdure.engine.runtime.step import Step
from perdure.errors import ToolError
from perdure.store import quotas
from perdure.store.quotas import Share
from perdure.threads import in_thread


async def share_of(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> Share | None:
    """Raises `ToolError` if the call's amount is no number."""
    if not isinstance(tool, WriteTool) or (quota := tool.quota) is None:
        return None
    return Share(
        quota=quota.name or tool.name,
        limit=Decimal(str(quota.limit)),
        per=timedelta(seconds=seconds(quota.per)),
        amount=await step.decide(lambda: quota.amount(tool.arguments.load(arguments))),
        at=datetime.now(UTC),
    )


async def refuse_if_over_quota(step: Step, tool: Tool[..., Any], arguments: dict[str, JsonValue]) -> None:
    """So that nobody is asked to approve a call that the journal would then refuse."""
    if (share := await share_of(step, tool, arguments)) is None:
        return

    def look() -> str | None:
        with step.store.database.transaction() as connection:
            return quotas.refusal(share, quotas.room(connection, step.run.user, share))

    if step.run.mode:
        refusal = await recorded(step, "quota", tool.name, arguments)
    elif refusal := await in_thread(look):
        record(step, "quota", tool.name, arguments, refusal)
    if refusal:
        raise ToolError(refusal)
