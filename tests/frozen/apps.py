"""The app whose runs are frozen. Frozen stores refer to its agents, so their names and shapes stay."""

from datetime import timedelta

from pydantic import BaseModel
from temporalio import activity, workflow

from perdure import Agent, App, Approval, Budget, Quota, Sleep, Steps, ToolError, each, strategy, write_tool
from perdure.temporal import activity_tool, run_agent, workflow_tool
from perdure.testing import ScriptedModel, call
from tests.engine.durability.clerk import TOOLS, clerk, pay, planned, take_back
from tests.engine.durability.world import World

QUEUE, SHOP_QUEUE = "frozen", "shop"


class Parcel(BaseModel):
    code: str


@workflow.defn
class Order:
    """A user's workflow. Its history holds the commands of `run_agent`."""

    @workflow.run
    async def run(self, plan: str) -> str:
        id = f"child-of-{workflow.info().workflow_id}"
        return await run_agent("clerk", plan, id=id, task_queue=QUEUE, result_type=str)


@workflow.defn
class Ship:
    """Send a parcel."""

    @workflow.run
    async def run(self, what: str) -> str:
        return f"shipped {what}"


@activity.defn
async def count(what: str) -> int:
    """Count the stock."""
    return 3


def staffed(name, timeout=None, **options):
    @write_tool(
        name=name, approval=Approval(by="staff", editable=["what"], **options), approval_timeout=timeout
    )
    def refund(what: str) -> str:
        World().do(f"refund {what}")
        return f"refunded {what}"

    refund.undo(take_back)
    return refund


@write_tool(quota=Quota(1, per=timedelta(days=36_000)))
def text(what: str) -> str:
    World().do(f"text {what}")
    return f"texted {what}"


@text.check
def is_polite(what: str) -> None:
    if what == "rude":
        raise ToolError("That is rude.")


@strategy
async def track(steps: Steps, days: float) -> str:
    return await steps.call(pay, (await steps.wait_for(Parcel, timeout=timedelta(days=days))).code)


@strategy
async def inner(steps: Steps, what: str) -> str:
    return await steps.call(pay, what)


@strategy
async def outer(steps: Steps, words: str) -> list[str]:
    return await steps.run(each(inner), words.split())


def delegate(request):
    return call("clerk", input=request.messages[0].text) if len(request.messages) == 1 else "done"


LATER_TOOLS = [
    staffed("refund"),
    staffed("urgent", escalate=(timedelta(seconds=0.2), "manager")),
    staffed("fleeting", timeout=0.2),
    text,
    activity_tool(count, task_queue=SHOP_QUEUE),
    workflow_tool(Ship, name="ship", write=True, task_queue=SHOP_QUEUE),
]
desk = Agent("desk", tools=[*TOOLS, *LATER_TOOLS], model=planned())
app = App(
    [
        clerk,
        Agent("boss", tools=[clerk.as_tool()], model=ScriptedModel(then=delegate)),
        Agent("sleeper", strategy=Sleep(), budget=Budget(time=2)),
        desk,
        Agent("triage", handoffs=[desk], model=ScriptedModel(then=call("hand_off_to_desk"))),
        Agent("tracker", strategy=track),
        Agent("nested", strategy=each(outer)),
    ]
)
