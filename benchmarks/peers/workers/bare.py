"""The floor: two empty async activities a turn, with no model, payload, heartbeat or store."""

from temporalio import activity, workflow

from benchmarks.peers import workload
from benchmarks.peers.workers.hosting import READ, TRANSFER, host

transfer_money = activity.defn(workload.transfer_money)


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(name="agent")
class Bare:
    @workflow.run
    async def run(self, task: workload.Task) -> str:
        for _ in range(task.turns):
            await workflow.execute_activity(nothing, **READ)
            if task.tool == "transfer_money":
                await workflow.execute_activity(transfer_money, task.id, **TRANSFER)
            else:
                await workflow.execute_activity(nothing, **READ)
        for _ in ("the model's answer", "the record of the end"):  # as many as Perdure has in all
            await workflow.execute_activity(nothing, **READ)
        return workload.ANSWER


if __name__ == "__main__":
    host(Bare, activities=[nothing, transfer_money])
