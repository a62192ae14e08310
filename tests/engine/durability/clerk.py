"""An agent whose input is its scripted model's plan: "pay a; book b & look c" is two replies."""

from perdure import Agent, App, Context, Fail, ask_user, tool, write_tool
from perdure.messages import AssistantMessage
from perdure.testing import ScriptedModel, call
from tests.engine.durability.world import World


@write_tool
def pay(what: str) -> str:
    """At most once: its service knows no keys."""
    World().do(f"pay {what}")
    return f"paid {what}"


@write_tool(idempotent=True)
def book(ctx: Context, what: str) -> str:
    World().do(f"book {what}", ctx.idempotency_key)
    return f"booked {what}"


@write_tool(approval=True)
def wire(what: str) -> str:
    World().do(f"wire {what}")
    return f"wired {what}"


@write_tool
def mail(what: str) -> str:
    """Has no undo."""
    World().do(f"mail {what}")
    return f"mailed {what}"


@pay.undo
@book.undo
@wire.undo
def take_back(ctx: Context, what: str) -> None:
    World().do(f"undo {what}", ctx.idempotency_key)


@tool
def look(what: str) -> str:
    World().do(f"look {what}")
    return f"saw {what}"


@tool(local=True)
def glance(what: str) -> str:
    return f"glimpsed {what}"


@tool
def fail(what: str) -> str:
    raise Fail(what)


def follow_plan(request):
    start = max(i for i, message in enumerate(request.messages) if getattr(message, "kind", "") == "task")
    replies = request.messages[start].text.split(";")
    given = sum(isinstance(message, AssistantMessage) for message in request.messages[start:])
    if given >= len(replies):
        return "done"
    calls = [words.split() for words in replies[given].split("&")]
    return [call(ask_user, question=what) if verb == "ask" else call(verb, what=what) for verb, what in calls]


def planned():
    return ScriptedModel(then=follow_plan)


TOOLS = [pay, book, wire, mail, look, glance, fail, ask_user]
clerk = Agent("clerk", tools=TOOLS, model=planned())
app = App([clerk])
