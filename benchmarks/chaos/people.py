"""The people around a run: its customer, staff, a sender of signals, and the operator who mends its pauses.

They log what they say before they say it, and what the run tells them.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import asdict

from benchmarks.chaos import outside
from benchmarks.chaos.app import IDEMPOTENT, Invoice
from benchmarks.chaos.judge import MISMATCHES
from benchmarks.chaos.orders import WITHOUT_MODEL
from perdure.engine.connection import temporal_errors
from perdure.errors import Forbidden, InputError, NotFound, Unreachable, WrongState

POLL = 1
TICK = 0.25  # seconds between looks at the outside log, which cost almost nothing
SLOWEST_POLL = 8
DEADLINE = 300
CALM = 3  # seconds in which a worker that has journalled a write is sure to call the bank


async def serve(orders, client, faults, log, random):
    """One customer's runs. A session's messages are sent in order, without waiting for the answers."""
    async with asyncio.TaskGroup() as tasks:
        for order in orders:
            visit = Visit(order, client, faults, log, random)
            tasks.create_task(visit.attend())
            if order.agent == "session":
                await visit.started.wait()


class Visit:
    def __init__(self, order, client, faults, log, random):
        self.order, self.client, self.faults, self.log, self.random = order, client, faults, log, random
        self.started, self.waits, self.ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.run = self.status = None
        self.mismatches = self.news = 0

    def note(self, kind, **fields):
        outside.log(kind, run=self.order.run, **fields)

    def chance(self, probability):
        return self.random.random() < probability

    async def attend(self):
        outside.log("order", **asdict(self.order))
        error = None
        try:
            async with asyncio.timeout(DEADLINE):
                await self.start()
                await self.follow()
        except Exception as raised:  # for the judge, so that one run does not stop the rest
            error = repr(raised)
        self.started.set()
        seen = self.status.model_dump(include={"status", "reason", "unread"}) if self.status else {}
        self.note("ended", **{"status": "unseen", "reason": None, "unread": (), **seen}, error=error)

    async def start(self):
        order = self.order
        session = "chat" if order.agent == "session" else None
        for is_repeat in (False, True)[: 1 + self.chance(0.3 if session else 0.05)]:
            self.run = await patiently(
                self.client.start, order.agent, order.text, id=order.run, user=order.user, session=session
            )
            if is_repeat:
                self.note("act", act="start repeated")
        self.started.set()

    async def follow(self):
        answered, delay = set(), SLOWEST_POLL
        async with asyncio.TaskGroup() as tasks:
            others = [tasks.create_task(self.interfere()), tasks.create_task(self.send_signals())]
            if self.order.twist:
                others[0].add_done_callback(lambda _: self.note("news"))
            while True:
                delay = POLL if await self.hears_news(delay) else min(2 * delay, SLOWEST_POLL)
                are_done = all(task.done() for task in others)
                self.status = status = await patiently(self.run.status_without_writes)
                if status.has_ended and are_done:
                    return
                if status.has_ended:
                    self.ended.set()
                if status.has_ended or status.waits_for:
                    self.waits.set()
                for question in status.questions:
                    if question.id not in answered and await self.answer(question):
                        answered.add(question.id)
                if status.status == "paused" and status.is_current:
                    self.note("paused", reason=status.reason)
                    with suppress(WrongState):  # a late result came first
                        await patiently(self.mend, status.reason, time.time())

    async def hears_news(self, timeout):
        """Wait for a hook's line in the log. A hook may miss an event, or be ahead of the run's status."""
        deadline = time.monotonic() + timeout
        while len(self.log("news", self.order.run)) == self.news and time.monotonic() < deadline:
            await asyncio.sleep(TICK)
        await asyncio.sleep(TICK)
        before, self.news = self.news, len(self.log("news", self.order.run))
        return self.news > before

    # Questions and approvals

    async def answer(self, question):
        """False if the inbox lacks the approval, as when it has just been withdrawn."""
        with suppress(WrongState):  # the run has ended, or the approval has
            if question.kind == "ask":
                await self.reply(question.id, self.mark())
                return True
            inbox = await patiently(self.client.approvals, user=self.order.user)
            approval = next((a for a in inbox if (a.run, a.id) == (self.order.run, question.id)), None)
            if approval is None:
                return False
            if self.chance(0.4):
                await self.overstep(approval)
            await self.consider(approval)
        return True

    def mark(self):
        return f"mark-{self.random.getrandbits(48):x}"

    async def reply(self, question, text):
        """A doubled reply is a resend with the same id, or a second click with another."""
        first = self.mark()
        for number, id in enumerate([first, *[self.random.choice([first, self.mark()])] * self.chance(0.3)]):
            await patiently(self.run.reply, text, question_id=question, message_id=id)
            if number:
                self.note("act", act="reply doubled")
            elif text != "yes":
                self.note("replied", mark=text)

    async def consider(self, approval):
        payment = next(p for p in self.order.payments if p.reference == approval.arguments["reference"])
        agrees = payment.decision != "refuse"
        who = ("kim", ["staff"]) if approval.role else (self.order.user, [])
        if payment.decision == "race":
            rivals = [self.decide(approval, *who, True), self.decide(approval, "lee", ["staff"], False)]
            for outcome in await asyncio.gather(*self.random.sample(rivals, 2), return_exceptions=True):
                if outcome and not isinstance(outcome, WrongState):
                    raise outcome
        elif (
            approval.role
            or self.chance(0.3)
            or (not agrees and self.order.agent in (*WITHOUT_MODEL, "subagent"))
        ):
            edits = {"amount": payment.edited} if payment.decision == "edit" else {}
            await self.decide(approval, *who, agrees, edits)
        else:
            self.note("decided", **self.decision(approval, *who, agrees, {}))
            await self.reply(approval.id, "yes" if agrees else self.mark())
        self.note("act", act=f"{approval.role or 'user'} decision: {payment.decision}")

    def decision(self, approval, by, roles, approved, edits):
        return {
            "approval": approval.id,
            "role": approval.role,
            "key": f"{self.run.record.uuid}-{approval.step}",
            "by": by,
            "roles": roles,
            "approved": approved,
            "edits": edits,
            "arguments": approval.arguments | edits,
        }

    async def decide(self, approval, by, roles, approved, edits=None):
        self.note("decided", **(decision := self.decision(approval, by, roles, approved, edits or {})))
        if approved:
            await patiently(self.run.approve, approval.id, by=by, roles=roles, arguments=edits)
        else:
            await patiently(self.run.reject, approval.id, by=by, roles=roles)
        self.note("counted", **decision)

    async def overstep(self, approval):
        """Somebody tries what they may not. The judge, not this code, says whether it was refused."""
        attempts = {
            "a stranger": ("eve", []),
            "another role": ("eve", ["support" if approval.role else "staff"]),
        }
        if approval.role:
            attempts |= {"its own user": (self.order.user, ["staff"]), "a reply": (), "an edit": ()}
        attempt = self.random.choice(list(attempts))
        with suppress(Forbidden, InputError):
            if attempt == "a reply":
                await patiently(self.run.reply, "yes", question_id=approval.id)
            elif attempt == "an edit":
                await self.decide(approval, "kim", ["staff"], True, {"reference": "elsewhere"})
            else:
                await self.decide(approval, *attempts[attempt], True)
        self.note("act", act=f"forbidden approval by {attempt}")

    # Signals

    async def send_signals(self):
        """Some come before their wait. A repeat has the first one's id, and sometimes other data."""
        for payment in self.order.payments if self.order.agent == "signals" else ():
            if self.chance(0.6):
                await self.waits.wait()
                self.waits.clear()
            words = [str(payment), *[self.random.choice([str(payment), f"{payment}0"])] * self.chance(0.6)]
            for number, word in enumerate(words):
                with suppress(WrongState):  # the run has ended, and a rollback will find the signal missing
                    is_new = await patiently(self.run.signal, Invoice(word=word), id=payment.reference)
                    self.note("signalled", id=payment.reference, is_new=is_new)
                    self.note("act", act="signal repeated" if number else "signal")

    # Interference

    async def interfere(self):
        twist = self.order.twist
        if twist is None:
            return
        # Mostly around its writes, and sometimes before them or after its end.
        writes = 9 if twist == "undo" else self.random.choice([0, 1, 1, 1, 2, 2])
        while self.writes_begun() < writes and not self.ended.is_set():
            await asyncio.sleep(TICK)
        await asyncio.sleep(self.random.uniform(0, 0.5))
        self.note("asked", act=twist)
        with suppress(WrongState, NotFound):  # the run has ended, or has not begun
            if twist == "cancel":
                await patiently(self.run.cancel)
            elif twist == "undo":
                await patiently(self.run.undo, wait=False)
            elif twist == "remark":
                await patiently(self.remark, mark := self.mark())
                self.note("replied", mark=mark)
            else:
                while not (checkpoints := await patiently(self.run.checkpoints)):
                    if self.ended.is_set():
                        return
                    await asyncio.sleep(POLL)
                checkpoint, asked_at = self.random.choice(checkpoints), time.time()
                await patiently(self.run.rollback, checkpoint.number)
                self.note("rolled back", to=checkpoint.at.timestamp(), asked_at=asked_at)
            self.note("act", act=twist)

    def writes_begun(self):
        return sum(call["what"].endswith("write") for call in self.log("called", self.order.run))

    async def remark(self, mark):
        """Unlike `run.reply`, this does not answer an approval that happens to be open."""
        with temporal_errors():
            await self.run.workflow.signal("reply", {"text": mark, "message_id": mark})

    # The operator

    async def mend(self, reason, paused_at):
        if any(words in reason for words in MISMATCHES):
            await self.supply_code()
        elif unknown := await self.unknown_writes():
            await self.resolve(unknown[0], paused_at)
        else:
            await self.run.resume()

    async def supply_code(self):
        """Deploy the newest version. A run that needs the older one is given up, which undoes it."""
        await self.faults.deploy_newest()
        self.mismatches += 1
        if self.mismatches % 2 == 0:
            self.note("asked", act="cancel")
            await self.run.cancel()
            self.note("act", act="cancel after a deploy")
        else:
            await self.run.resume()
            self.note("act", act="resume after a deploy")

    async def unknown_writes(self):
        writes = (await self.run.status()).writes
        return [write for write in writes if write.state == "unknown" and write.tool not in IDEMPOTENT]

    async def resolve(self, write, paused_at):
        """Say what the ledger says of an unknown write, once no worker can still be making it."""
        await asyncio.sleep(CALM)
        while self.may_yet_write(paused_at):
            await asyncio.sleep(POLL)
        if write in await self.unknown_writes() and not self.may_yet_write(paused_at):
            key = f"{self.run.record.uuid}-{write.step}"
            landed = next((e["id"] for e in self.log.ledger(self.order.run) if e.get("key") == key), None)
            await self.run.resolve("done" if landed else "not-done", landed, step=write.step)
            self.note("act", act=f"resolved as {'done' if landed else 'not done'}")

    def may_yet_write(self, paused_at):
        calm_since = time.time() - CALM
        return any(
            freeze.began <= paused_at and freeze.ended > calm_since for freeze in self.faults.freezes
        ) or any(
            call["what"] == "write" and self.faults.fleet.with_pid(call["pid"])
            for call in self.log.refresh().open_calls(self.order.run)
        )


async def patiently(function, *arguments, **options):
    """Wait out a server's restart."""
    while True:
        with suppress(Unreachable):
            return await function(*arguments, **options)
        await asyncio.sleep(POLL)
