"""The checks. They read the outside log alone: never Perdure's store, and never Temporal."""

from collections import Counter, defaultdict

from benchmarks.chaos.app import GIVEN_UP
from benchmarks.chaos.model import BAD_KEY, REFUSAL, SUBSTITUTES
from benchmarks.chaos.orders import BANK_LIMIT, CAP, QUOTA, STAFF_LIMIT, USER_LIMIT

TWICE = "no write happens twice"
ORPHAN = "no undo lacks its write"
NET = "a cancelled, failed or undone run nets to zero, and a rollback undoes the later writes"
MISSING = "a run that succeeds has made its writes"
CONSENT = "every write had the consent that it needed"
ARGUMENTS = "every write has the approved or ordered arguments"
OVER_QUOTA = "no quota is passed"
LOST = "no reply or signal is lost or doubled"
TURNS = "a session's turns come in order, and see the earlier ones"
UNTRUE = "every run ends and gives true reasons, and no worker crashes"
CHECKS = (TWICE, ORPHAN, NET, MISSING, CONSENT, ARGUMENTS, OVER_QUOTA, LOST, TURNS, UNTRUE)

MISMATCHES = ("no longer has", "no longer fit", "parameters have changed", "took another path")
LOSSES = ("kill", "freeze", "temporal", "database", "deploy")
# Words in a reason, and the faults of which one must have struck during the run for it to be true.
CAUSES = {
    BAD_KEY: ("model-bad-key",),
    REFUSAL: ("model-refusal",),
    "stopped answering": LOSSES,
    "earlier attempt may have landed": LOSSES,
    **dict.fromkeys(MISMATCHES, ("deploy",)),
}


def violations(log):
    """Triples of a check, the run that broke it, and how."""
    by_user = defaultdict(list)
    for order in log("order"):
        by_user[order["user"]].append(order)
    for orders in by_user.values():
        for order in orders:
            for check in (entries, consent, outcome, rollbacks, quota, messages, turns, reasons):
                yield from ((broken, order["run"], how) for broken, how in check(log, order, orders))
    for line in log("crashed"):
        yield UNTRUE, None, f"worker {line['worker']} exited with {line['code']}"


def cause(reason):
    return next((words for words in (GIVEN_UP, *CAUSES) if words in reason), reason)


def writes(log, order):
    return [entry for entry in log.ledger(order["run"]) if "reverses" not in entry]


def in_effect(log, orders, until=float("inf")):
    """The writes of these orders that the bank had posted and not reversed, up to a line of the log."""
    ledger = [entry for order in orders for entry in log.ledger(order["run"]) if entry["number"] <= until]
    reversed_ids = {entry.get("reverses") for entry in ledger}
    return [entry for entry in ledger if "reverses" not in entry and entry["id"] not in reversed_ids]


def acts(log, order, kind):
    return {line["act"] for line in log(kind, order["run"])}


def ending(log, order):
    return log("ended", order["run"])[-1]


def ordered_amount(order, payment):
    return min(payment["amount"], CAP) if order["agent"] == "middleware" else payment["amount"]


def approvers(order, tool, amount):
    """The roles whose consent a call needs. None is the run's user."""
    needs_user = tool == "wire" and amount > USER_LIMIT
    needs_staff = (tool == "refund" and amount > STAFF_LIMIT) or (tool, order["agent"]) == (
        "wire",
        "middleware",
    )
    return [None] * needs_user + ["staff"] * needs_staff


def may_decide(order, decision, role):
    if role is None:
        return decision["by"] == order["user"] and not decision["edits"]
    return (
        role in decision["roles"] and decision["by"] != order["user"] and set(decision["edits"]) <= {"amount"}
    )


def entries(log, order, orders):
    for entry in log.ledger(order["run"]):
        before = in_effect(log, [order], entry["number"] - 1)
        if "reverses" in entry:
            if entry["reverses"] not in [each["id"] for each in before]:
                yield ORPHAN, f"{entry['reverses']} was reversed while it was not in effect"
        elif (reference := entry["arguments"]["reference"]) in [e["arguments"]["reference"] for e in before]:
            yield TWICE, f"{reference} was posted while it was already in effect"
    for key, times in Counter(write["key"] for write in writes(log, order)).items():
        if times > 1:
            yield TWICE, f"the call {key} was posted {times} times"
    first = {write["id"]: write["arguments"] for write in writes(log, order)}
    for repeat in log("posted", order["run"]):
        if "reverses" not in repeat and repeat["arguments"] != first[repeat["id"]]:
            yield ARGUMENTS, f"the key of {first[repeat['id']]} was sent again with {repeat['arguments']}"


def consent(log, order, orders):
    counted = log("counted", order["run"])
    for decision in counted:
        if not may_decide(order, decision, decision["role"]):
            yield CONSENT, f"a forbidden decision by {decision['by']} on {decision['approval']} was accepted"
    for approval, times in Counter(decision["approval"] for decision in counted).items():
        if times > 1:
            yield CONSENT, f"{times} decisions on {approval} were accepted"
    refused = {decision["approval"] for decision in counted if not decision["approved"]}
    grants = [d for d in log("decided", order["run"]) if d["approved"] and d["approval"] not in refused]
    payments = {payment["reference"]: payment for payment in order["payments"]}
    for write in writes(log, order):
        arguments = write["arguments"]
        payment = payments.get(arguments["reference"])
        if payment is None or write["tool"] not in (payment["tool"], SUBSTITUTES.get(payment["tool"])):
            yield ARGUMENTS, f"nobody ordered {write['tool']} with {arguments}"
            continue
        amount = ordered_amount(order, payment)
        roles = approvers(order, write["tool"], amount)
        if not roles and arguments["amount"] != amount:
            yield ARGUMENTS, f"{arguments} was posted for an order of {amount}"
        for role in roles:
            approved = [
                grant["arguments"]
                for grant in grants
                if (grant["key"], grant["role"]) == (write["key"], role)
                and grant["number"] < write["number"]
                and may_decide(order, grant, role)
            ]
            if not approved:
                yield CONSENT, f"{arguments} was posted with no approval by {role or 'its user'}"
            elif arguments != approved[-1]:
                yield ARGUMENTS, f"{arguments} was posted, but {approved[-1]} was approved"


def outcome(log, order, orders):
    status, standing = ending(log, order)["status"], in_effect(log, [order])
    if status in ("cancelled", "failed") or "undo" in acts(log, order, "act"):
        if standing:
            yield NET, f"it {status}, and left {[write['arguments'] for write in standing]}"
    elif status == "succeeded" and not may_be_undone(log, order):
        amounts = {write["arguments"]["reference"]: write["arguments"]["amount"] for write in standing}
        for payment in order["payments"]:
            amount = ordered_amount(order, payment)
            decision = payment["decision"] if approvers(order, payment["tool"], amount) else "approve"
            if decision == "refuse" or (payment["tool"] == "pay" and amount > BANK_LIMIT):
                continue
            if payment["reference"] not in amounts:
                if not may_be_refused(log, order, orders, payment, decision):
                    yield MISSING, f"it lacks {payment['reference']}"
            elif amounts[payment["reference"]] != (payment["edited"] if decision == "edit" else amount):
                yield (
                    MISSING,
                    f"{payment['reference']} stands with the amount {amounts[payment['reference']]}",
                )


def may_be_undone(log, order):
    """An undo whose answer was lost in an outage may have been accepted, and its repeat refused."""
    asked = [line["number"] for line in log("asked", order["run"]) if line["act"] == "undo"]
    return bool(asked) and any("reverses" in e and e["number"] > asked[0] for e in log.ledger(order["run"]))


def rollbacks(log, order, orders):
    for rollback in log("rolled back", order["run"]):
        for write in in_effect(log, [order]):
            if rollback["to"] < write["at"] < rollback["asked_at"]:
                yield NET, f"a rollback to before {write['arguments']} left it in effect"


def may_be_refused(log, order, orders, payment, decision):
    if payment["tool"] == "withdraw":
        # A run that was taken back may have held its share when this one asked.
        was_taken_back = any(
            ending(log, each)["status"] != "succeeded" or acts(log, each, "asked") - {"remark"}
            for each in orders
        )
        return was_taken_back or withdrawn(in_effect(log, orders)) + payment["amount"] > QUOTA
    if decision != "race":
        return False
    decided = [d for d in log("decided", order["run"]) if d["arguments"]["reference"] == payment["reference"]]
    granted = {each["approval"] for each in log("counted", order["run"]) if each["approved"]}
    return bool(decided) and decided[-1]["approval"] not in granted


def withdrawn(writes):
    return sum(write["arguments"]["amount"] for write in writes if write["tool"] == "withdraw")


def quota(log, order, orders):
    for write in writes(log, order):
        if (
            write["tool"] == "withdraw"
            and (total := withdrawn(in_effect(log, orders, write["number"]))) > QUOTA
        ):
            yield OVER_QUOTA, f"{write['arguments']} took its user to {total}"


def model_calls(log, order):
    return [call for call in log("called", order["run"]) if call["what"] == "model"]


def messages(log, order, orders):
    unread = " ".join(ending(log, order)["unread"])
    for mark in (line["mark"] for line in log("replied", order["run"])):
        times = max((call["marks"].count(mark) for call in model_calls(log, order)), default=0)
        if times > 1:
            yield LOST, f"the model was shown {mark} {times} times in one request"
        if not times and mark not in unread:
            yield LOST, f"{mark} neither reached the model nor shows as unread"
    for id, times in Counter(line["id"] for line in log("signalled", order["run"]) if line["is_new"]).items():
        if times > 1:
            yield LOST, f"the signal {id} was accepted as new {times} times"


def turns(log, order, orders):
    if order["agent"] != "session":
        return
    earlier = orders[: orders.index(order)]
    runs = [each["run"] for each in (*earlier, order)]
    needed = [each["run"] for each in earlier if ending(log, each)["status"] == "succeeded"]
    for call in model_calls(log, order):
        if call["orders"] != [run for run in runs if run in (*needed, *call["orders"])]:
            yield TURNS, f"its model was shown the turns {call['orders']}"
    last = max((entry["number"] for each in earlier for entry in log.ledger(each["run"])), default=0)
    if any(write["number"] < last for write in writes(log, order)):
        yield TURNS, "it wrote before an earlier turn had finished"


def reasons(log, order, orders):
    end = ending(log, order)
    if end["error"] or end["status"] not in ("succeeded", "failed", "cancelled"):
        yield UNTRUE, f"it was last {end['status']} ({end['reason']}), and its client raised {end['error']}"
    elif end["status"] == "cancelled" and "cancel" not in acts(log, order, "asked"):
        yield UNTRUE, "it was cancelled, though nobody asked"
    is_planned = order["text"].endswith(" fail")
    if is_planned and end["status"] == "succeeded":
        yield UNTRUE, "it succeeded, though it was ordered to fail"
    is_unplanned = end["status"] == "failed" and not (is_planned and GIVEN_UP in end["reason"])
    for line in [*log("paused", order["run"]), *[end] * is_unplanned]:
        families = tuple(
            family for words, causes in CAUSES.items() if words in line["reason"] for family in causes
        )
        during = [each for each in log("fault") if each["began"] <= line["at"] and each["at"] >= order["at"]]
        if not any(fault["fault"].startswith(families) for fault in during):
            yield UNTRUE, f"nothing explains the reason: {line['reason']}"
