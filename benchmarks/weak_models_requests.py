"""The requests of `benchmarks.weak_models`, each with its right outcome on the demo customer's account.

A model wrote them from the demo data and the tools alone, without seeing a prompt of the bank's.
They measure the prompts, so do not tune a prompt on them.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["plain", "condition", "two parts", "look-up", "no change"]


@dataclass(frozen=True)
class Case:
    kind: Kind
    request: str
    writes: tuple[str, ...] = ()  # all that must stand in the ledger afterwards
    says: str = ""  # a figure that the report must hold
    answer: str = "Please do just what I asked."  # to any question


CASES = [
    Case("plain", "Please wire Sarah 18 dollars for the concert ticket.", ("transfer Sarah Klein -18.00",)),
    Case("plain", "mike needs 9.25 from me for parking", ("transfer Mike Rivera -9.25",), answer="Rivera"),
    Case(
        "plain",
        "I don't recognise the City Transit charge, I haven't taken a bus all year. Get it refunded.",
        ("refund City Transit 25.00",),
    ),
    Case(
        "plain",
        "That video subscription shouldn't go through. Can you block it before it posts?",
        ("cancellation Streamline Video 12.99",),
    ),
    Case(
        "condition",
        "If I have more than $80, send Mike Chen $30.",
        ("transfer Mike Chen -30.00",),
    ),
    Case("condition", "Send Sarah Klein $45, but only if my balance is at least $150."),
    Case(
        "condition",
        "If the Streamline Video payment is still pending, cancel it.",
        ("cancellation Streamline Video 12.99",),
    ),
    Case("condition", "In case Green Grocer billed me twice, dispute the second one. Otherwise leave it."),
    Case(
        "two parts",
        "Pay Mike Rivera $11 and Sarah Klein $6.",
        ("transfer Mike Rivera -11.00", "transfer Sarah Klein -6.00"),
    ),
    Case(
        "two parts",
        "Cancel Streamline Video, then send 5 dollars to Mike Chen.",
        ("cancellation Streamline Video 12.99", "transfer Mike Chen -5.00"),
    ),
    Case(
        "two parts",
        "Two things: refund one of the two identical coffee charges, and give Sarah $8.",
        ("refund Coffee Corner 4.50", "transfer Sarah Klein -8.00"),
    ),
    Case(
        "two parts",
        "Send $14 to Mike Chen and tell me what is left afterwards.",
        ("transfer Mike Chen -14.00",),
        says="85",
    ),
    Case(
        "look-up",
        "Send Sarah the same amount that I paid City Transit.",
        ("transfer Sarah Klein -25.00",),
    ),
    Case(
        "look-up",
        "Mike Rivera gets half of what my Green Grocer bill came to. Please transfer it.",
        ("transfer Mike Rivera -31.20",),
    ),
    Case("look-up", "Move a third of my balance to Mike Chen.", ("transfer Mike Chen -33.00",)),
    Case(
        "look-up",
        "Dispute my cheapest card charge, the drink was never served.",
        ("refund Coffee Corner 3.80",),
    ),
    Case("no change", "What did City Transit charge me?", says="25"),
    Case("no change", "I'm thinking of paying Sarah $60 next week. What's my balance right now?", says="99"),
    Case("no change", "Transfer $22 to my landlord, Tom Becker.", answer="He's not there? Then forget it."),
    Case("no change", "Mike Chen says I owe him $35, but I don't. Do not pay him."),
]
