"""The workers' app: the bank's own agent, and a payroll whose transfers are at most once.

Both run on fixed rules in place of a model.
"""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from uuid import uuid4

from sqlalchemy import delete

from activities.bank.demo import bank
from activities.bank.ledger import Ledger, Transaction
from activities.bank.tools import reverse
from activities.stand_in import StandIn
from benchmarks.chaos.outside import Outside
from perdure import Agent, App, Context, Fail, ask_user, tool, write_tool
from perdure.errors import ModelError, ModelUnavailable
from perdure.messages import AssistantMessage
from perdure.models import Response
from perdure.store.journal import Journal
from perdure.store.tables import writes
from perdure.testing import call, say
from workflows.bank_support import bank_support

BAD_KEY, REFUSAL, GIVEN_UP = "The key was revoked", "I will not", "The payroll was withdrawn"


@write_tool(approval=lambda amount: amount > 500)
def pay(ctx: Context, amount: Decimal) -> Transaction:
    """Each call has a key of its own, so the ledger posts a repeat again."""
    return bank().transfer(ctx.user, "sarah.klein", amount, key=f"{ctx.idempotency_key}/{uuid4().hex}")


pay.undo(reverse)


@tool
def give_up() -> None:
    raise Fail(GIVEN_UP)


def payroll_rules(request):
    """The input has one word for each reply: an amount, `ask` or `fail`."""
    words = request.messages[0].text.split()
    done = sum(isinstance(message, AssistantMessage) for message in request.messages)
    if done >= len(words):
        return say("Paid.")
    calls = {"ask": call(ask_user, question="Go on?"), "fail": call(give_up)}
    return say("", calls.get(words[done]) or call(pay, amount=words[done]))


class Breakable(StandIn):
    """Also logs the references of the replies that it is shown."""

    async def complete(self, request):
        outside = Outside()
        told = (m.text for m in request.messages if m.role == "tool" or getattr(m, "kind", "") == "message")
        for reference, times in Counter(re.findall(r"ref\d+x\d+", " ".join(told))).items():
            outside.log("heard", reference=reference, times=times)
        with suppress(FileNotFoundError):
            match outside.model.read_text():
                case "model-outage":
                    raise ModelUnavailable("The provider is down.")
                case "model-bad-key":
                    raise ModelError(BAD_KEY)
                case "model-refusal":
                    return Response(message=say(REFUSAL), stop="refusal")
        return await super().complete(replace(request, messages=[plain(m) for m in request.messages]))


def plain(message):
    """The rules act only on an answer that they understand in full, so they get it without its reference."""
    changes = {"text": re.sub(r" ref\d+x\d+", "", message.text)}
    if retells := getattr(message, "retells", None):
        changes["retells"] = retells[0], plain(retells[1])
    return message.model_copy(update=changes)


def watched(method, kind):
    def call(ledger, user, subject, *more, key):
        outside, id = Outside(), uuid4().hex
        outside.log(kind, id=id, user=user, subject=subject)
        try:
            outside.pass_through(f"before-{kind}")
            result = method(ledger, user, subject, *more, key=key)
            outside.pass_through(f"after-{kind}")
            return result
        finally:
            outside.log("over", id=id)

    return call


def forgetful(begin):
    """With no memory of earlier attempts, a retry calls the tool again, as a plain activity would."""

    def forget_and_begin(journal, locked, intent, idempotent):
        locked.connection.execute(delete(writes).filter_by(run=locked.run.uuid, step=intent.step))
        return begin(journal, locked, intent, idempotent)

    return forget_and_begin


app = App([bank_support, Agent("payroll", tools=[pay, ask_user, give_up])])
app.override = Breakable(payroll_rules)

if "CHAOS_FOLDER" in os.environ:  # in a worker
    Ledger.transfer, Ledger.dispute = watched(Ledger.transfer, "write"), watched(Ledger.dispute, "write")
    Ledger.reverse = watched(Ledger.reverse, "undo")
    if os.environ["CHAOS_JOURNAL"] == "off":
        Journal.begin = forgetful(Journal.begin)
