"""What the runs are asked to do, and the business rules that they must keep.

An order is a line of words, such as `order r7: pay/r7a/40 ask credit/r7b/12 fail`. A word is a payment (its
tool, reference and amount), `ask`, `fail`, `delegate` or `handoff`. A `+` joins the calls of one reply.
"""

from dataclasses import dataclass
from itertools import count

USER_LIMIT = 500  # the run's user approves a `wire` above this
STAFF_LIMIT = 200  # staff approve a `refund` above this
BANK_LIMIT = 900  # the bank refuses a `pay` above this
CAP = 600  # the agent `middleware` lowers every amount to this, and has staff approve each `wire` too
QUOTA = 100  # of `withdraw`, for each user

# Each kind of run has an agent of its name, and comes this often in a round of customers.
AGENTS = {
    "graph": 2,
    "function": 3,
    "branches": 2,
    "subagent": 1,
    "planner": 1,
    "goals": 2,
    "session": 1,
    "handoff": 1,
    "staff": 2,
    "signals": 2,
    "quota": 1,
    "middleware": 2,
}
WITHOUT_MODEL = ("function", "branches", "goals", "signals")
TWISTS = {None: 16, "cancel": 4, "rollback": 2, "remark": 1, "undo": 1}


@dataclass(frozen=True)
class Payment:
    tool: str
    reference: str
    amount: int
    decision: str  # of whoever is asked: approve, refuse, edit, or race (one approves as another refuses)
    edited: int  # the amount after an edit

    def __str__(self):
        return f"{self.tool}/{self.reference}/{self.amount}"


@dataclass(frozen=True)
class Order:
    run: str
    agent: str
    user: str
    text: str
    payments: list[Payment]
    twist: str | None  # how somebody interferes with the run


def invent(random, runs, agents):
    """The orders of each customer, `runs` in all. A session's and a quota's customer has several."""
    deck = [agent for agent in agents for _ in range(AGENTS[agent])]
    number = 0
    for round in count():
        # The first round has each kind once, so that a short test has them all.
        for agent in random.sample(deck, len(deck)) if round else agents:
            size = min({"session": 2, "quota": 3}.get(agent, 1), runs - number)
            if size == 0:
                return
            yield [
                _order(random, f"r{number + n}", agent, f"user{number}", n == size - 1) for n in range(size)
            ]
            number += size


def _order(random, run, agent, user, is_last):
    payments = [
        _payment(random, tool, run + letter)
        for tool, letter in zip(_tools(random, agent), "ab", strict=False)
    ]
    words = list(map(str, payments))
    if agent in ("subagent", "handoff"):
        words.insert(len(words) - 1, "delegate" if agent == "subagent" else "handoff")
    elif agent == "graph" and random.random() < 0.4:
        words.insert(random.randint(0, len(words)), "ask")
    elif agent not in WITHOUT_MODEL and random.random() < 0.5:
        words = ["+".join(words)]
    words += ["fail"] * (random.random() < 0.08)
    (twist,) = random.choices(list(TWISTS), TWISTS.values())
    if agent == "session" and not is_last and twist in ("rollback", "undo"):
        twist = "cancel"  # those two are refused while a later turn is open
    return Order(run, agent, user, f"order {run}: {' '.join(words)}", payments, twist)


def _tools(random, agent):
    usual = ["pay", "credit"] * 5 + ["bonus", "wire", "refund"]
    choices = {
        "staff": ["refund"],
        "quota": ["withdraw"],
        "session": ["pay", "credit"],  # the next message would answer a question, and be no turn
        "middleware": ["pay", "pay", "credit", "wire"],
        "signals": ["pay", "credit"],
    }.get(agent, [tool for tool in usual if tool != "bonus" or agent not in WITHOUT_MODEL])
    two = {
        "branches": 1,
        "function": 0.5,
        "signals": 0.4,
        "goals": 0.3,
        "graph": 0.5,
        "subagent": 0.3,
        "handoff": 0.5,
    }
    return random.choices(choices, k=1 + (random.random() < two.get(agent, 0)))


def _payment(random, tool, reference):
    low, high = {"wire": (450, 900), "refund": (180, 600), "withdraw": (35, 50)}.get(tool, (1, 950))
    decisions = ["approve", "approve", "refuse", *["edit", "edit", "race"] * (tool == "refund")]
    edited = random.randint(STAFF_LIMIT + 1, 600)
    return Payment(tool, reference, random.randint(low, high), random.choice(decisions), edited)
