"""The app under test, with an agent for each kind of run, in two versions.

The second version adds the tool `bonus`, adds a parameter to `refund`, and rewords the instructions.
"""

import asyncio
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from uuid import uuid4

from pydantic import BaseModel

from benchmarks.chaos import outside
from benchmarks.chaos.model import ORDER, RuleBasedModel
from benchmarks.chaos.orders import BANK_LIMIT, CAP, QUOTA, STAFF_LIMIT, USER_LIMIT
from perdure import (
    Agent,
    App,
    Approval,
    Context,
    Fail,
    GoalPlanner,
    Graph,
    Middleware,
    Plan,
    Planner,
    Quota,
    Steps,
    ToolError,
    ask_user,
    each,
    node,
    strategy,
    subtask,
    tool,
    write_tool,
)

GIVEN_UP = "The order was withdrawn"
NEWS = ("asked", "approval_opened", "paused", "run_ended")
IDEMPOTENT = ("credit", "bonus", "wire")


def post(ctx, tool, **arguments):
    """Only an idempotent tool gives the bank its key as the id, so another's repeat is posted again."""
    what, id = ("keyed-write", ctx.idempotency_key) if tool in IDEMPOTENT else ("write", uuid4().hex)
    return outside.post(what, ctx.run_id, id, tool=tool, arguments=arguments, key=ctx.idempotency_key)


def reverse(ctx: Context, result: str) -> None:
    outside.post("undo", ctx.run_id, ctx.idempotency_key, reverses=result)


@write_tool
def pay(ctx: Context, reference: str, amount: int) -> str:
    if amount > BANK_LIMIT:
        raise ToolError("The bank refused it.")
    return post(ctx, "pay", reference=reference, amount=amount)


@write_tool(idempotent=True)
def credit(ctx: Context, reference: str, amount: int) -> str:
    return post(ctx, "credit", reference=reference, amount=amount)


@write_tool(idempotent=True)
def bonus(ctx: Context, reference: str, amount: int) -> str:
    return post(ctx, "bonus", reference=reference, amount=amount)


@write_tool(idempotent=True, approval=lambda amount: amount > USER_LIMIT)
def wire(ctx: Context, reference: str, amount: int) -> str:
    return post(ctx, "wire", reference=reference, amount=amount)


@write_tool(quota=Quota(QUOTA, of="amount", per=timedelta(days=1)))
def withdraw(ctx: Context, reference: str, amount: int) -> str:
    return post(ctx, "withdraw", reference=reference, amount=amount)


def refund_of(version):
    if version == 1:

        def refund(ctx: Context, reference: str, amount: int) -> str:
            return post(ctx, "refund", reference=reference, amount=amount)

    else:

        def refund(ctx: Context, reference: str, amount: int, currency: str = "EUR") -> str:
            return post(ctx, "refund", reference=reference, amount=amount, currency=currency)

    by_staff = Approval(when=lambda amount: amount > STAFF_LIMIT, by="staff", editable=["amount"])
    return write_tool(approval=by_staff)(refund)


@tool
def give_up() -> None:
    raise Fail(GIVEN_UP)


class Policy(Middleware):
    async def check_call(self, ctx, call):
        if call.is_write and call.arguments["amount"] > CAP:
            return call.replace(amount=CAP)
        return Approval(by="staff") if call.tool == "wire" else None


class ProceedTwice(Middleware):
    async def wrap_tool(self, ctx, call, proceed):
        if call.is_write and call.arguments["amount"] % 2:
            return (await asyncio.gather(proceed(), proceed()))[0]
        await proceed()
        with outside.calling("middleware", ctx.run_id):
            outside.pass_through("in-middleware")
        return await proceed()


class Invoice(BaseModel):
    word: str


class Progress(BaseModel):
    words: list[str]


def words_of(order):
    return ORDER.search(order)[2].split()


def strategies_without_model(writes):
    by_name = {write.name: write for write in writes}

    async def take(steps, word):
        if word == "fail":
            raise Fail(GIVEN_UP)
        name, reference, amount = word.split("/")
        with suppress(Fail):  # the bank or an approver refused
            await steps.call(by_name[name], reference, int(amount))

    @strategy
    async def one_word(steps: Steps, word: str) -> str:
        await take(steps, word)
        return word

    @strategy
    async def function(steps: Steps, order: str) -> str:
        for word in words_of(order):
            await take(steps, word)
        return "Done."

    every_word = each(one_word)

    @strategy
    async def branches(steps: Steps, order: str) -> list[str]:
        return await steps.run(every_word, words_of(order))

    @strategy
    async def signals(steps: Steps, order: str) -> str:
        """It pays what the signals say, so one that is taken twice is paid twice."""
        for word in words_of(order):
            await take(steps, word if word == "fail" else (await steps.wait_for(Invoice)).word)
        return "Done."

    def advance(state, word=None):
        return Progress(words=state.words[1:])

    planner = GoalPlanner("plan", state=Progress)
    planner.goal({"nothing is left": lambda state: not state.words})
    planner.action(one_word, expect=advance, input=lambda state: state.words[0], update=advance)

    @strategy
    async def goals(steps: Steps, order: str) -> Progress:
        return await steps.run(planner, Progress(words=words_of(order)))

    return function, branches, signals, goals


def strategies_with_model(tools):
    @node
    def receive(order: str) -> str:
        return order

    @subtask(output=str, tools=tools)
    def work(order: str) -> str:
        return order

    graph = Graph("graph", input=str, output=str)
    graph.add(graph.start >> receive >> work >> graph.finish)

    @subtask(output=str, tools=tools)
    def execute(plan: Plan) -> str:
        return f"order {ORDER.search(plan.goal)[1]}: {plan.steps[0]}"

    return graph, Planner("planner", execute=execute)


@asynccontextmanager
async def lifespan():
    outside.log("ready")
    yield


async def notify(event):
    """Tells the driver when to look at a run, as a webhook would. The judge does not read these lines."""
    if event.kind in NEWS or (event.kind, event.agent) == ("node_started", "signals"):
        outside.log("news", run=event.run)


def build(version):
    writes = [pay, credit, wire, withdraw, refund_of(version), *[bonus] * (version == 2)]
    for write in writes:
        write.undo(reverse)
    tools = [*writes, ask_user, give_up]

    def agent(name, more_tools=(), **options):
        instructions = f"You are version {version} of a clerk."
        return Agent(name, tools=[*tools, *more_tools], instructions=instructions, **options)

    strategies = (*strategies_without_model(writes), *strategies_with_model(tools))
    agents = [
        *(Agent(each.name, strategy=each) for each in strategies),
        *map(agent, ("session", "staff", "quota")),
        agent("subagent", [agent("helper").as_tool("Carries out an order.")]),
        agent("handoff", handoffs=[agent("specialist", description="Carries out the rest.")]),
        agent("middleware", middleware=[Policy(), ProceedTwice()]),
    ]
    return App(agents, models={"smart": RuleBasedModel()}, lifespan=lifespan, hooks=[notify])


APPS = {version: build(version) for version in (1, 2)}
