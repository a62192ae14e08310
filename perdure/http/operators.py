"""Routes that need an operator."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import Field

from perdure.agents.write_info import WriteInfo
from perdure.engine.client.operations import declared_write_tool
from perdure.engine.client.run import Run
from perdure.engine.client.status import RunInfo
from perdure.http.base_api import BaseApi
from perdure.http.route import Operator
from perdure.http.schemas import Resolution, Rollback, RunView, Undo, Wait
from perdure.messages import Message

Withheld = Annotated[bool, Query(description="Include the text of a moderated agent, which may be flagged.")]


class WriteToUndo(WriteInfo):
    can_undo: bool | None = Field(description="Whether its tool has an undo. Null if only workers can tell.")


def add_routes(api: BaseApi) -> None:
    @api.router.get("/runs/{id}/details", tags=["operators"], operation_id="details")
    async def details(id: str, caller: Operator) -> RunInfo:
        """The run with its writes, checkpoints and cost."""
        return await (await api.find(id, caller)).show()

    @api.router.get("/runs/{id}/transcript", tags=["operators"], operation_id="transcript")
    async def transcript(id: str, caller: Operator, withheld: Withheld = False) -> list[Message]:
        """All that the run's models were told and wrote, with the session's earlier turns."""
        messages = await (await api.find(id, caller)).transcript(withheld=withheld)
        shown = filter(None, (api.visible(message, caller) for message in messages))
        return [m.model_copy(update={"native": None}) if m.role == "assistant" else m for m in shown]

    @api.router.post("/runs/{id}/rollback", tags=["operators"], operation_id="rollback")
    async def rollback(id: str, body: Rollback, caller: Operator) -> list[WriteToUndo]:
        """Undo the writes after a checkpoint, and go on from there. Gives those writes, newest first."""
        run = await api.find(id, caller)
        writes = await run.rollback(body.to, messages_only=body.messages_only, dry_run=body.dry_run)
        return [_to_undo(run, write) for write in writes]

    @api.router.post("/runs/{id}/undo", tags=["operators"], operation_id="undo")
    async def undo(id: str, caller: Operator, body: Undo | None = None, wait: Wait = 0) -> list[WriteToUndo]:
        """Take back a finished run's writes. Gives those writes as they are after `wait`, newest first."""
        run, dry_run = await api.find(id, caller), bool(body and body.dry_run)
        writes = await run.undo(dry_run=dry_run, wait=False)
        if dry_run or not wait:
            return [_to_undo(run, write) for write in writes]
        await api.view(run, caller, wait)
        now = {write.step: write for write in (await run.show()).writes}
        return [_to_undo(run, now[write.step]) for write in writes]

    @api.router.post("/runs/{id}/resume", tags=["operators"], operation_id="resume")
    async def resume(id: str, caller: Operator, wait: Wait = 0) -> RunView[Any]:
        """Let a paused run try again."""
        run = await api.find(id, caller)
        await run.resume()
        return await api.view(run, caller, wait)

    @api.router.post("/runs/{id}/resolve", tags=["operators"], operation_id="resolve")
    async def resolve(id: str, body: Resolution, caller: Operator, wait: Wait = 0) -> RunView[Any]:
        """Settle a write of unknown outcome, or leave standing one whose undo fails."""
        run = await api.find(id, caller)
        await run.resolve(body.verdict, body.result, step=body.step)
        return await api.view(run, caller, wait)


def _to_undo(run: Run[Any], write: WriteInfo) -> WriteToUndo:
    tool = declared_write_tool(run.connection.app, run.record.agent, write.tool)
    return WriteToUndo(**dict(write), can_undo=bool(tool.reverse) if tool else None)
