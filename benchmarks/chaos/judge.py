"""The checks. They never read Perdure's journal: only the ledger, the outside log and what a run said."""

from collections import Counter

from benchmarks.chaos.app import BAD_KEY, GIVEN_UP, REFUSAL
from benchmarks.chaos.outside import postings

TWICE = "no write twice"
ORPHAN = "no undo without its write"
NET = "a cancelled or failed run nets to zero"
LOST = "no reply lost or doubled"
UNTRUE = "every run ends, and gives true reasons"
MISSING = "a run that succeeds has made its writes"
CHECKS = (TWICE, ORPHAN, NET, LOST, UNTRUE, MISSING)

# Words in a reason, and the faults of which one must have struck during the run for it to be true.
CAUSES = {
    BAD_KEY: ("model-bad-key",),
    REFUSAL: ("model-refusal",),
    "stopped answering": ("kill", "freeze", "temporal", "database"),
    "earlier attempt may have landed": ("kill", "freeze", "temporal", "database"),
    "raised OperationalError": ("database", "freeze"),
    "raised InternalError": ("freeze",),  # the ledger ends a frozen worker's transaction
}


def violations(customer, faults):
    """Pairs of a check and how this customer's run broke it."""
    rows = postings(customer.user)
    yield from money(customer, rows, faults.outside.lines("undo", user=customer.user))
    yield from replies(customer, faults.outside)
    yield from reasons(customer, faults)


def cause(reason):
    return next((words for words in (GIVEN_UP, *CAUSES) if words in reason), reason)


def money(customer, rows, undos):
    in_effect = {}
    for row in rows:
        if row.kind != "reversal":
            if row.cents in in_effect.values():
                yield TWICE, f"T{row.id} repeats a write of {row.cents} cents that is in effect"
            in_effect[row.id] = row.cents
        elif in_effect.pop(row.original, None) is None:
            yield ORPHAN, f"T{row.id} reverses T{row.original}, which is not in effect"
    made = {f"T{row.id}" for row in rows if row.kind != "reversal"}
    for undo in undos:
        if undo["subject"] not in made:
            yield ORPHAN, f"the ledger was asked to reverse {undo['subject']}, which the run never posted"
    status = customer.last and customer.last.status
    if status in ("cancelled", "failed") and (in_effect or sum(row.cents for row in rows)):
        yield NET, f"it {status}, and left {in_effect}"
    if status == "succeeded" and (missing := Counter(customer.wanted) - Counter(in_effect.values())):
        yield MISSING, f"it lacks {list(missing)}"
    if status == "succeeded" and (unwanted := set(in_effect.values()) - set(customer.wanted)):
        yield MISSING, f"it made {unwanted}, which nobody asked for or approved"


def replies(customer, outside):
    unread = " ".join(customer.last.unread if customer.last else ())
    for reference in set(customer.references):
        times = max((line["times"] for line in outside.lines("heard", reference=reference)), default=0)
        if times > 1:
            yield LOST, f"the model was shown {reference} {times} times in one request"
        if not times and reference not in unread:
            yield LOST, f"{reference} neither reached the model nor shows as unread"


def reasons(customer, faults):
    last = customer.last
    if customer.error:
        yield UNTRUE, f"its client raised {customer.error!r}"
    elif not (last and last.has_ended):
        yield UNTRUE, f"it never ended: {last and (last.status, last.reason, last.question)}"
    elif last.status == "cancelled" and customer.twist != "cancel":
        yield UNTRUE, "it was cancelled, though nobody asked"
    is_failure = last and last.status == "failed"
    is_planned = is_failure and last.reason == GIVEN_UP and "fail" in customer.request
    for at, reason in [
        *customer.pauses,
        *([(customer.ended, last.reason)] if is_failure and not is_planned else []),
    ]:
        families = [family for words, causes in CAUSES.items() if words in reason for family in causes]
        if not faults.between(customer.began, at, *families):
            yield UNTRUE, f"nothing explains the reason: {reason}"
