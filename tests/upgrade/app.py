"""An app that both the release and today's code can host, so it may use only the release's names."""

from perdure import Agent, App, Context, Recall, Steps, strategy, write_tool
from perdure.testing import ScriptedModel, call
from tests.engine.durability.clerk import TOOLS, pay, planned
from tests.engine.durability.world import World
from tests.strategies.kinds import app_for, rules
from tests.toolkits.services import SharedWords

recall = Recall(SharedWords())


class Ledger:
    """Puts the payments of every kind of strategy into the world's log, under their run's id."""

    def add(self, ctx, to, amount):
        World().do(f"{'pay' if amount > 0 else 'undo'} {ctx.run_id}:{to}", ctx.idempotency_key)


@write_tool(approval=True, approval_timeout=86_400)
def expiring(what: str) -> str:
    World().do(f"wire {what}")
    return "wired"


@write_tool(idempotent=True)
def stamp(ctx: Context) -> str:
    World().do(f"stamp {ctx.run_id}", ctx.idempotency_key)
    return "stamped"


@strategy
async def sleep(steps: Steps, plan: str) -> str:
    first, seconds, second = plan.split()
    await steps.call(pay, first)
    await steps.sleep(float(seconds))
    return await steps.call(pay, second)


@strategy
async def scheduled(steps: Steps, task: str) -> str:
    return await steps.call(stamp)


@strategy
async def remember(steps: Steps, fact: str) -> str:
    await steps.call(recall.remember, fact)
    return await steps.ask("more")


@strategy
async def look_up(steps: Steps, query: str) -> str:
    return await steps.call(recall.recall, query)


def delegate(request):
    return call("desk", input=request.messages[0].text) if len(request.messages) == 1 else "done"


desk = Agent("desk", tools=[*TOOLS, expiring], model=planned())
app = App(
    [
        *app_for(Ledger()).agents.values(),
        desk,
        Agent("boss", tools=[desk.as_tool()], model=ScriptedModel(then=delegate)),
        *(Agent(function.name, strategy=function) for function in (sleep, scheduled, remember, look_up)),
    ],
    models=dict.fromkeys(("fast", "smart", "reasoning"), ScriptedModel(then=rules)),
)
