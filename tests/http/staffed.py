"""An agent whose refunds need staff, for real processes, with traps between a decision and its write."""

from perdure import Agent, App, Approval, write_tool
from perdure.engine.activities.dispatch import ACTIVITIES
from perdure.store.approvals import Approvals
from perdure.testing import ScriptedModel, call
from tests.engine.durability.world import World, trapped


@write_tool(approval=Approval(by="staff", editable=["amount"]))
def refund(amount: int) -> str:
    World().do(f"refund {amount}")
    return "refunded"


def reply(request):
    has_called = any(message.role == "tool" for message in request.messages)
    return "The customer's secret." if has_called else call(refund, amount=900)


app = App([Agent("desk", tools=[refund], model=ScriptedModel(then=reply))])


def with_traps():
    """Only for a process of its own."""
    settle = Approvals.settle

    def trapped_settle(*arguments, **options):
        World().reach("before settle")
        return settle(*arguments, **options)

    Approvals.settle = trapped_settle
    ACTIVITIES["check"] = trapped("check", ACTIVITIES["check"])
    return app


def __getattr__(name):
    if name == "trapped_app":
        return with_traps()
    raise AttributeError(name)
