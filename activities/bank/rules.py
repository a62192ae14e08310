"""The stand-in's rules for the bank. They call the real tools, and act on the real results.

They move money only for a sentence that they understand in full.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from activities.bank.dialogue import Next, Turn, last_turn
from activities.bank.ledger import PAGE
from perdure.messages import AssistantMessage
from perdure.models import Request

CANNOT = (
    "Nothing was done: the rule-based stand-in cannot handle this request, which needs a real model. "
    'It knows "What is my balance?", "Send $20 to Mike" and "I was charged twice by Coffee Corner".'
)
RECALLED = "From earlier in this conversation: "
ASKS = 3
LONGEST_ORDER = 300

_NAME = r"[^\W\d][\w.' -]*?"
_TRANSFER = re.compile(
    r"(?:(?:please|then|now|ok|okay|so|just|hi|(?:can|could) you|i(?: want|'d like| would like) to),? )*"
    rf"(?:send|transfer|pay|wire) (?:(?P<first>{_NAME}) )?"
    r"\$? ?(?P<amount>(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?) ?(?:\$|usd|dollars?|bucks)?"
    rf"(?: to (?P<last>{_NAME}))?(?: for [a-z]+)?(?:,? (?:please|instead|then|now|thanks))*[ .!?]*"
)
_DUPLICATE = re.compile(r"\b(?:twice|two times|duplicated?|double)\b")
_CHARGE = re.compile(r"\b(?:charge|bill|paid|payment|debit|transaction)")
_DENIAL = re.compile(r"(?:\bnot|n'?t|never) (?:\w+ ){0,2}(?:charged|dispute|refund|a duplicate)")
_BALANCE = re.compile(r"\bbalance\b|how much (?:money )?(?:do i have|is (?:left|in my))")
_WHY = re.compile(r"(?:but )?(?:why|how come|what happened)(?: not| is that| was (?:it|that) \w+)?[ ?!.]*")
_ORDINALS = {1: "1st first", 2: "2nd second two", 3: "3rd third three"}
_FILLER = {
    "the", "one", "number", "option", "please", "thanks", "i", "mean", "meant", "it", "s", "is", "send", "to",
}  # fmt: skip
_GIVING_UP = {"neither", "none", "nobody", "cancel", "stop", "never", "nevermind", "forget"}


@dataclass(frozen=True)
class Answer:
    text: str


@dataclass(frozen=True)
class Write:
    problem: str
    tool: str
    arguments: dict[str, str]


def reply(request: Request) -> AssistantMessage | None:
    """The next call, in whichever of the bank's subtasks this is. Each is known by what it must hand in."""
    tools = {tool.name: tool for tool in request.tools}
    if not {"get_account", "finish"} <= tools.keys():
        return None
    wanted = tools["finish"].parameters["properties"]
    assert isinstance(wanted, dict)
    turn = last_turn(request.messages)
    if any(called.arguments.get("successful") is False for called in turn.calls):
        return None  # no rule can adjust a fix
    try:
        rule = identify if "problem" in wanted else verify if "successful" in wanted else fix
        raise Next("finish", **rule(turn))
    except Next as step:
        return AssistantMessage(calls=(step.call,))


def identify(turn: Turn) -> dict[str, Any]:
    account, plan = _account(turn), _plan(turn)
    summary = {name: account[name] for name in ("account_number", "username", "balance")}
    if isinstance(plan, Answer):
        return summary | {"problem": turn.request, "resolved": True}
    related = plan.arguments.get("transaction_id")
    return summary | {"related_transaction_id": related, "problem": plan.problem, "resolved": False}


def fix(turn: Turn) -> dict[str, Any]:
    plan = _plan(turn)
    text = plan.text if isinstance(plan, Answer) else _carry_out(turn, plan)
    return {"account_number": _account(turn)["account_number"], "actions_taken": text}


def verify(turn: Turn) -> dict[str, Any]:
    plan = _plan(turn)
    if isinstance(plan, Answer) or (write := turn.call(plan.tool, **plan.arguments)).refused:
        return {"successful": True}
    rows = turn.call("list_transactions", since=write.data["date"]).data
    if write.data in rows or len(rows) == PAGE:
        return {"successful": True}
    return {"successful": False, "feedback": f"The account does not show {write.data['id']} as posted."}


def _plan(turn: Turn) -> Answer | Write:
    said = _tidy(turn.request)
    if len(said) <= LONGEST_ORDER and (order := _TRANSFER.fullmatch(said)):
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", amount := order["amount"]):
            return Answer(
                f"Nothing was sent: the dot in ${amount} could mark thousands or cents. "
                f"Write ${amount.replace('.', '')}, or give two decimals."
            )
        name = " ".join(filter(None, order.group("first", "last")))
        return _transfer(turn, Decimal(amount.replace(",", "")), name)
    if _DUPLICATE.search(said) and _CHARGE.search(said) and not _DENIAL.search(said):
        return _duplicate(turn, said)
    if _WHY.fullmatch(said):
        told = [text for called in turn.earlier("finish") if (text := called.arguments.get("actions_taken"))]
        return Answer(RECALLED + told[0].removeprefix(RECALLED) if told else "Nothing has happened yet.")
    if _BALANCE.search(said) and not _words(said) & {"send", "transfer", "pay", "wire", "cancel", "dispute"}:
        return Answer(f"The balance is {_dollars(_account(turn)['balance'])}.")
    return Answer(CANNOT)


def _account(turn: Turn) -> Any:
    known = [called for called in turn.earlier("get_account") if not called.refused]
    return (known[0] if known and _WHY.fullmatch(_tidy(turn.request)) else turn.call("get_account")).data


def _transfer(turn: Turn, amount: Decimal, name: str) -> Answer | Write:
    contacts = turn.call("list_contacts").data
    if name in ("", "him", "her", "them"):
        last = [called.arguments.get("recipient_id") for called in turn.earlier("transfer_money")][:1]
        fitting = [contact for contact in contacts if contact["id"] in last] or contacts
    else:
        fitting = [contact for contact in contacts if _words(name) <= _words(contact["name"])]
    if not fitting:
        return Answer(f"Nothing was sent: no contact is called {name.title()}.")
    contact = fitting[0] if len(fitting) == 1 else _ask_who(turn, fitting)
    if contact is None:
        return Answer("Nothing was sent, since no recipient was chosen.")
    problem = f"Send {_dollars(amount)} to {contact['name']}."
    return Write(problem, "transfer_money", {"recipient_id": contact["id"], "amount": str(amount)})


def _ask_who(turn: Turn, contacts: list[dict[str, str]]) -> dict[str, str] | None:
    for answer in turn.said:
        words = _words(answer)
        if words & _GIVING_UP or words == {"no"}:
            return None
        words = {"1"} if words == {"one"} else words - _FILLER
        meant = [
            contact
            for number, contact in enumerate(contacts, 1)
            if words <= _words(f"{contact['name']} {number} {_ORDINALS.get(number, '')}")
        ]
        if len(meant) == 1:
            return meant[0]
    asked = sum(called.tool == "ask_user" for called in turn.calls)
    if asked >= ASKS:
        return None
    shared = set.intersection(*(_words(contact["name"]) for contact in contacts))
    options = " or ".join(f"({number}) {contact['name']}" for number, contact in enumerate(contacts, 1))
    question = f"Which {' '.join(sorted(shared)).title() or 'contact'} do you mean: {options}?"
    raise Next("ask_user", question=f"Please give a name or a number. {question}" if asked else question)


def _duplicate(turn: Turn, said: str) -> Answer | Write:
    alike = defaultdict(list)
    for row in turn.call("list_transactions").data:
        if row["kind"] == "card" and _letters(row["party"]) in _letters(said):
            alike[row["date"], row["party"], row["amount"]].append(row)
    if not alike:
        return Answer("Nothing was disputed: the request names no merchant of the latest charges.")
    rows = next((rows for rows in alike.values() if len(rows) > 1), None)
    if rows is None:
        return Answer("Nothing was disputed: that merchant's latest charges hold no duplicate.")
    charge = next((row for row in rows if row["status"] == "disputed"), rows[0])
    amount = _dollars(charge["amount"].lstrip("-"))
    what = f"The duplicate charge of {amount} by {charge['party']} ({charge['id']})"
    if charge["status"] == "disputed":
        return Answer(f"{what} is already disputed and refunded, so nothing more was done.")
    arguments = {"transaction_id": charge["id"], "reason": "duplicate charge"}
    return Write(f"{what} is to be disputed.", "dispute_charge", arguments)


def _carry_out(turn: Turn, plan: Write) -> str:
    write = turn.call(plan.tool, **plan.arguments)
    if write.refused:
        return f"Nothing was changed. {write.text.removeprefix('Not run: ')}"
    amount, party = _dollars(write.data["amount"].lstrip("-")), write.data["party"]
    if plan.tool == "transfer_money":
        done = f"Sent {amount} to {party} ({write.data['id']})."
    else:
        charge = plan.arguments["transaction_id"]
        done = f"Disputed the duplicate charge by {party} ({charge}), and refunded {amount}."
    return f"{done} The balance is now {_dollars(turn.call('get_balance').text)}."


def _tidy(text: str) -> str:
    return " ".join(text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _dollars(amount: Decimal | str) -> str:
    return f"${Decimal(amount):,.2f}"
