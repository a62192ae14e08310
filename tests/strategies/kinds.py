"""One job, done by every kind of strategy: pay Ada, ask who is next, and pay them, which needs approval."""

import json
import os
import re
import threading
from pathlib import Path

from pydantic import BaseModel

from perdure import (
    Agent,
    App,
    Ask,
    Context,
    GoalPlanner,
    Graph,
    Planner,
    ReAct,
    Retry,
    Steps,
    ToolNode,
    ask_user,
    each,
    parallel,
    strategy,
    write_tool,
)
from perdure.messages import ToolResult
from perdure.testing import ScriptedModel, call, finish

QUESTION = "Who is next?"
IN_ONE_WORKFLOW = ["graph", "function", "goals", "planner", "react", "retry"]
KINDS = [*IN_ONE_WORKFLOW, "parallel", "map", "agent_as_tool", "agent_as_node"]


class Ledger:
    """A file of every call that reached the bank. A key takes effect once."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def add(self, ctx, to, amount):
        with self.path.open("a") as file:
            file.write(json.dumps([ctx.run_id, ctx.idempotency_key, to, amount]) + "\n")

    def calls(self, run):
        lines = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [(key, to, amount) for id, key, to, amount in lines if id == run.id]

    def effects(self, run):
        return [(to, amount) for _, to, amount in dict.fromkeys(self.calls(run))]


class Job(BaseModel):
    task: str = ""
    first: str | None = None
    payee: str | None = None
    second: str | None = None


def app_for(ledger, amount=600, hangs=False):
    """A deploy changes the second payment's `amount`. If it `hangs`, it lands and never returns."""

    @write_tool(idempotent=True, approval=lambda amount: amount > 500)
    def pay(ctx: Context, to: str, amount: int) -> str:
        """Send money."""
        ledger.add(ctx, to, amount)
        if hangs and to != "ada":
            threading.Event().wait()
        return f"paid {to} {amount}"

    @pay.undo
    def refund(ctx: Context, to: str, amount: int) -> None:
        ledger.add(ctx, to, -amount)

    def first_payment(_):
        return {"to": "ada", "amount": 5}

    def second_payment(payee):
        return {"to": payee, "amount": amount}

    first, second, ask = ToolNode(pay).named("first"), ToolNode(pay).named("second"), Ask()
    graph = Graph("graph", input=str, output=str)
    graph.add(
        graph.start.map(first_payment) >> first,
        first.map(lambda _: QUESTION) >> ask,
        ask.map(second_payment) >> second >> graph.finish,
    )

    @strategy
    async def pay_ada(steps: Steps, task: str) -> str:
        return await steps.call(pay, "ada", 5)

    @strategy
    async def pay_next(steps: Steps, task: str) -> str:
        return await steps.call(pay, await steps.ask(QUESTION), amount)

    @strategy
    async def either(steps: Steps, task: str) -> str:
        return await steps.run(pay_ada if task == "pay" else pay_next, task)

    @strategy
    async def function(steps: Steps, task: str) -> str:
        await steps.call(pay, "ada", 5)
        return await steps.call(pay, await steps.ask(QUESTION), amount)

    goals = GoalPlanner("goals", state=Job)
    goals.goal({"the next is paid": lambda job: job.second})
    for action, field, before, input in [
        (first, "first", "task", first_payment),
        (ask, "payee", "first", lambda job: QUESTION),
        (second, "second", "payee", lambda job: second_payment(job.payee)),
    ]:
        goals.action(
            action,
            needs={before: lambda job, before=before: getattr(job, before)},
            expect={field: "something"},
            input=input,
            update=lambda job, output, field=field: job.model_copy(update={field: output}),
        )

    def within(inner, into, out_of):
        outer = Graph("outer", input=str, output=str)
        outer.add(outer.start.map(into) >> inner, inner.map(out_of) >> outer.finish)
        return outer

    tools, told = [pay, ask_user], f"The second payment is {amount}."
    clerk = Agent("clerk", tools=tools, instructions=told)
    strategies = {
        "graph": graph,
        "function": function,
        "goals": within(goals, lambda task: Job(task=task), lambda job: job.second),
        "planner": Planner("planner", tools=tools),
        "react": ReAct("react", tools=tools),
        "retry": Retry(either, check=lambda receipt: "Now the next." if "ada" in receipt else None),
        "parallel": parallel(pay_ada, pay_next).merged(lambda receipts: receipts[1], output=str),
        "map": within(each(either), lambda task: [task, "ask"], lambda receipts: receipts[1]),
        "agent_as_node": clerk.as_node(),
    }
    agents = [Agent(kind, strategy=node, instructions=told) for kind, node in strategies.items()]
    app = App([*agents, Agent("agent_as_tool", tools=[clerk.as_tool()])])
    app.override = ScriptedModel(then=rules)
    return app


def rules(request):
    """A rule-based model. It reads its progress from the conversation, so any worker can take over."""
    said, last = "\n".join(message.text for message in request.messages), request.messages[-1]
    tools = {tool.name: tool.parameters["properties"] for tool in request.tools}
    receipts, payee = re.findall(r"paid \w+ \d+", said), re.search(r"\b(bob|eve)\b", said)
    stage = 0 if not receipts else 1 if not payee else 2 if "ada" in receipts[-1] else 3
    left = ["pay Ada", "ask", "pay the next"][stage:]
    if "clerk" in tools:
        return receipts[-1] if receipts else call("clerk", input="pay")
    if "steps" in tools.get("finish", ()):
        return finish(steps=left)
    if "reasoning" in tools.get("finish", ()):
        return finish(reasoning=f"{len(left)} to go", action="".join(left[:1]))
    if isinstance(last, ToolResult) and "finish" in tools:
        return finish(last.text)
    if isinstance(last, ToolResult) and "Do this and nothing more" in said:
        return last.text
    if not left:
        return finish(receipts[-1]) if "finish" in tools else receipts[-1]
    if stage == 1:
        return call(ask_user, question=QUESTION)
    if stage == 0:
        return call("pay", to="ada", amount=5)
    return call("pay", to=payee[0], amount=int(re.search(r"\d+", request.instructions)[0]))


if "LEDGER" in os.environ:  # in a worker process, which is to be killed
    app = app_for(Ledger(os.environ["LEDGER"]), hangs=True)
