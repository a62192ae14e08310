"""The floor: two empty async activities a turn, with no model, payload, heartbeat or store."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow

from benchmarks.peers.workers.hosting import host
from benchmarks.peers.workload import ANSWER


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(name="agent")
class Bare:
    @workflow.run
    async def run(self, turns: int) -> str:
        for _ in range(2 * turns):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(minutes=1))
        return ANSWER


if __name__ == "__main__":
    asyncio.run(host(Bare, activities=[nothing]))
