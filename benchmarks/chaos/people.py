"""A customer who talks to one run and may interfere with it, and the operator who mends its pauses."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from sqlalchemy.exc import DBAPIError

from activities.bank.demo import bank, open_account
from benchmarks.chaos.outside import postings
from perdure import RunStatus
from perdure.engine.connection import temporal_errors
from perdure.errors import NotFound, Unreachable, WrongState

POLL = 0.7
DEADLINE = 600
BALANCE = 5000
CALM = 3


@dataclass
class Customer:
    """Each has an account of their own, and no two of their writes have the same amount."""

    user: str
    random: Random
    agent: str
    request: str
    wanted: list[int]  # the cents that the run posts if it succeeds
    approves: bool
    twist: str | None
    doubles: bool
    # What came of it
    began: float = 0
    ended: float = 0
    error: Exception | None = None
    last: RunStatus | None = None
    references: list[str] = field(default_factory=list)  # of the replies that Perdure accepted
    pauses: list[tuple[float, str]] = field(default_factory=list)
    acts: list[str] = field(default_factory=list)

    @classmethod
    def invent(cls, number, random, agents):
        agent, approves = random.choice(agents), random.random() < 0.8
        amounts = random.sample([*range(1, 100), *range(501, 530)], 3 if agent == "payroll" else 1)
        wanted = [-100 * amount for amount in amounts if amount <= 500 or approves]
        if agent == "payroll":
            words = [*map(str, amounts), *["ask"] * (random.random() < 0.4)]
            request = " ".join([*random.sample(words, len(words)), *["fail"] * (random.random() < 0.15)])
        else:
            request, wanted = random.choice(
                [
                    (f"Send ${amounts[0]} to Sarah", wanted),
                    (f"Send ${amounts[0]} to Mike", wanted),
                    (f"Send ${amounts[0]} to Mike", wanted),
                    (f"Send ${BALANCE + 1} to Sarah", []),
                    ("I was charged twice by Coffee Corner", [450]),
                ]
            )
        twist = random.choice([None, None, "cancel", "rollback", "remark"])
        return cls(f"user{number}", random, agent, request, wanted, approves, twist, random.random() < 0.3)

    async def visit(self, client, faults):
        try:
            await self.converse(client, faults)
        except Exception as error:  # for the judge, so that one run does not stop the rest
            self.error = error

    async def converse(self, client, faults):
        with suppress(ValueError):  # it was opened just as the database went down
            await patiently(asyncio.to_thread, open_account, self.user, balance=BALANCE)
        self.began, answered = time.monotonic(), set()
        run = await patiently(client.start, self.agent, self.request, id=self.user, user=self.user)
        with suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE), asyncio.TaskGroup() as tasks:
                twist = tasks.create_task(self.interfere(run, faults.outside))
                while True:
                    await asyncio.sleep(POLL)
                    is_finished = twist.done()
                    self.last = status = await patiently(run.status)
                    if status.has_ended and is_finished:
                        self.ended = time.monotonic()
                        return
                    if status.question and status.question.id not in answered:
                        answered.add(status.question.id)
                        await self.answer(run, status.question)
                    elif status.status == "paused" and status.is_current:
                        self.pauses.append((time.monotonic(), status.reason))
                        with suppress(WrongState):  # a late result came first
                            await patiently(self.mend, run, faults)

    async def answer(self, run, question):
        reference = self.reference()
        is_yes = question.kind == "approval" and self.approves
        text = "yes" if is_yes else f"Chen {reference}"
        # A doubled reply is a resend with the same id, or a second click with another.
        ids = [reference, *[self.random.choice([reference, f"{reference}-again"])] * self.doubles]
        with suppress(WrongState):  # the run has ended
            for id in ids:
                await patiently(run.reply, text, question_id=question.id, message_id=id)
                self.references += [] if is_yes else [reference]
            self.acts += ["doubled reply"] * self.doubles

    def reference(self):
        return f"ref{self.user.removeprefix('user')}x{self.random.getrandbits(32)}"

    async def interfere(self, run, outside):
        if self.twist is None:
            return
        # Mostly around its writes, and sometimes before them or after its end.
        writes = self.random.choice([0, 1, 1, 1, 2, 9])
        while len(outside.lines("write", user=self.user)) < writes and not (
            self.last and self.last.has_ended
        ):
            await asyncio.sleep(0.2)
        await asyncio.sleep(self.random.uniform(0, 0.5))
        with suppress(WrongState, NotFound):  # the run has ended
            if self.twist == "cancel":
                await patiently(run.cancel)
            elif self.twist == "remark":
                reference = self.reference()
                remark = {"text": f"Chen {reference}", "message_id": reference}
                await patiently(signal, run, remark)
                self.references.append(reference)
            else:
                while not (checkpoints := await patiently(run.checkpoints)):
                    await asyncio.sleep(POLL)
                await patiently(run.rollback, self.random.choice(checkpoints).number)
            self.acts.append(self.twist)

    async def mend(self, run, faults):
        """Say what the ledger says of an unknown write, once no worker can still be making it."""
        unknown = await unknown_write(run)
        if unknown is None or (unknown.tool != "pay" and "was refused" not in self.pauses[-1][1]):
            await run.resume()
            return
        await asyncio.sleep(CALM)
        while self.may_yet_write(faults):
            await asyncio.sleep(POLL)
        key = f"{run.record.uuid}-{unknown.step}"
        rows = await asyncio.to_thread(postings, self.user)
        landed = next((f"T{row.id}" for row in rows if row.key.partition("/")[0] == key), None)
        listed = await asyncio.to_thread(bank().transactions, self.user)
        result = next((transaction for transaction in listed if transaction.id == landed), None)
        if unknown == await unknown_write(run) and not self.may_yet_write(faults):
            await run.resolve("done" if landed else "not-done", result)
            self.acts.append(f"resolved as {'done' if landed else 'not done'}")

    def may_yet_write(self, faults):
        outside, now = faults.outside, time.monotonic()
        return faults.between(now - CALM, self.pauses[-1][0], "freeze") or any(
            faults.workers.with_pid(call["pid"]).is_alive and not outside.lines("over", id=call["id"])
            for call in outside.lines("write", user=self.user)
        )


async def unknown_write(run):
    return next((write for write in (await run.show()).writes if write.state == "unknown"), None)


async def signal(run, reply):
    """Unlike `run.reply`, this does not answer an approval that happens to be open."""
    with temporal_errors():
        await run.workflow.signal("reply", reply)


async def patiently(function, *arguments, **options):
    """Wait out a server's restart."""
    while True:
        with suppress(Unreachable, DBAPIError):
            return await function(*arguments, **options)
        await asyncio.sleep(POLL)
