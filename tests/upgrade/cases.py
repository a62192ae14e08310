"""The state in which the release leaves each run, what today's code does next, and what must come of it.

Both versions import this. A step is an async function of a client and the case's id. In a text, `$` stands
for that id, which keeps the cases apart in the one log of effects.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from tests.engine.durability.world import World
from tests.fixtures.workers import eventually
from tests.strategies.kinds import KINDS, QUESTION

AT_ONCE = 8  # cases; with more, a small machine spends its time on timeouts
POLL = 0.25


@dataclass
class Case:
    id: str
    agent: str
    input: str
    before: Sequence  # on the release
    after: Sequence  # on today's code
    effects: str  # in order; a bar marks the upgrade
    unattended: Sequence = ()  # by the release's client, once its worker is dead
    traps: dict[str, str] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)


def own(text, id):
    return text.replace("$", f"{id}:")


def effects(id):
    return [effect.replace(f"{id}:", "") for effect in World().effects(f"{id}:")]


async def reaches(run, status, saying=""):
    """Lighter than the durability tests' own, since many runs are watched at once."""
    seen = None

    async def is_there():
        nonlocal seen
        await asyncio.sleep(POLL)
        seen = await run.status()
        return seen.is_current and seen.status == status and saying in f"{seen.reason} {seen.question}"

    try:
        await eventually(is_there)
    except AssertionError:
        raise AssertionError(f"{run.id} is not {status} {saying}: {seen}") from None
    return seen


def is_(status, saying="", suffix=""):
    async def step(client, id):
        await reaches(await client.get(id + suffix), status, saying)

    return step


def do(method, *arguments, **options):
    async def step(client, id):
        await getattr(await client.get(id), method)(*arguments, **options)

    return step


def answer(question, text):
    async def step(client, id):
        run = await client.get(id)
        await run.reply(text, question_id=(await reaches(run, "waiting", question)).question.id)

    return step


def decide(method):
    async def step(client, id):
        run = await client.get(id)
        await getattr(run, method)((await reaches(run, "waiting", "Approve")).question.id, by="default")

    return step


def logged(count):
    return lambda client, id: eventually(lambda: len(effects(id)) >= count)


def start(suffix, input, agent="desk", **options):
    return lambda client, id: client.start(agent, own(input, id), id=id + suffix, **options)


def in_history(attributes):
    async def step(client, id):
        async def is_there():
            await asyncio.sleep(POLL)
            history = await (await client.get(id)).workflow.fetch_history()
            return any(event.HasField(attributes) for event in history.events)

        await eventually(is_there)

    return step


def recalls(query, *, found):
    async def step(client, id):
        assert (query in await client.run("look_up", query, user=id)) == found

    return step


async def fork_at_the_question(client, id):
    run = await client.get(id)
    fork = await run.fork((await run.checkpoints())[2].number, id=f"{id}-fork", repeat_writes=True)
    await answer("more", "go on")(client, fork.id)
    await fork.result()


async def has_the_whole_conversation(client, id):
    told = [each.text for each in await (await client.get(f"{id}-new")).transcript() if each.role == "tool"]
    assert told == [own(f"paid ${what}", id) if what != "a" else "paid" for what in "abcd"]


ASKED, ASKED_MORE, HELD = is_("waiting", QUESTION), is_("waiting", "more"), is_("waiting", "Approve")
SUCCEEDED, CANCELLED, IN_DOUBT = is_("succeeded"), is_("cancelled"), is_("paused", "unknown")
BOB, MORE, YES = answer(QUESTION, "bob"), answer("more", "go on"), answer("Approve", "yes")
CANCEL, SLEEPING = do("cancel"), in_history("timer_started_event_attributes")


def of_kind(kind):
    """Every kind of strategy pays Ada, asks who is next, and pays them with an approval."""

    def case(state, before, after, effects, **options):
        return Case(f"{kind}-{state}", kind, "pay", [ASKED, logged(1), *before], after, effects, **options)

    yield case("asking", [], [BOB, decide("approve"), SUCCEEDED], "pay ada | pay bob")
    yield case("approving", [BOB, HELD], [YES, SUCCEEDED], "pay ada | pay bob")
    yield case(
        "writing", [BOB, YES, logged(2)], [SUCCEEDED], "pay ada, pay bob |", traps={"after pay $bob": "hold"}
    )
    if kind not in ("graph", "function", "planner", "map", "agent_as_tool"):
        return
    yield case(
        "undoing",
        [CANCEL, logged(2)],
        [CANCELLED],
        "pay ada, undo ada |",
        traps={"after undo $ada": "hold"},
    )
    yield case(
        "finished",
        [BOB, YES, SUCCEEDED],
        [do("rollback", 1), logged(5), answer(QUESTION, "eve"), YES, logged(6), SUCCEEDED],
        "pay ada, pay bob | undo bob, undo ada, pay ada, pay eve",
    )


# fmt: off
CASES = [
    *(case for kind in KINDS for case in of_kind(kind)),
    Case("approved", "desk", "wire $a", [HELD], [decide("approve"), SUCCEEDED], "| wire a"),
    Case("rejected", "desk", "wire $a; pay $b", [HELD], [decide("reject"), SUCCEEDED], "| pay b"),
    Case("expiring", "desk", "expiring $a", [HELD], [YES, SUCCEEDED], "| wire a"),
    Case("second-of-two", "desk", "wire $a & wire $b", [YES, logged(1), is_("waiting", ':b"')],
         [YES, SUCCEEDED], "wire a | wire b"),
    Case("yes-in-flight", "desk", "wire $a", [HELD], [SUCCEEDED], "| wire a", unattended=[YES]),
    Case("cancel-in-flight", "boss", "pay $a; ask more", [ASKED_MORE], [CANCELLED], "pay a | undo a",
         unattended=[CANCEL]),
    Case("rollback-in-flight", "desk", "pay $a; ask more", [ASKED_MORE], [logged(3), MORE, SUCCEEDED],
         "pay a | undo a, pay a", unattended=[do("rollback", 1)]),
    Case("start-in-flight", "desk", "look $a", [SUCCEEDED], [is_("succeeded", suffix="-2")], "look a | pay b",
         unattended=[start("-2", "pay $b")]),
    Case("cancelled", "boss", "pay $a; book $b; wire $c", [HELD], [CANCEL, CANCELLED],
         "pay a, book b | undo b, undo a"),
    Case("failing", "desk", "pay $a; mail $b; ask more; fail broke", [ASKED_MORE], [MORE, is_("failed")],
         "pay a, mail b | undo a"),
    Case("rolled-back", "desk", "pay $a; wire $b", [HELD], [do("rollback", 1), logged(3), YES, SUCCEEDED],
         "pay a | undo a, pay a, wire b"),
    Case("in-doubt-done", "desk", "pay $a; pay $b", [IN_DOUBT], [do("resolve", "done", "paid"), SUCCEEDED],
         "pay a | pay b", traps={"after pay $a": "raise"}),
    Case("in-doubt-not-done", "boss", "pay $a", [IN_DOUBT], [do("resolve", "not-done"), SUCCEEDED],
         "| pay a", traps={"before pay $a": "raise"}),
    Case("killed-in-a-write", "desk", "pay $a; pay $b", [logged(1)],
         [IN_DOUBT, do("resolve", "done", "paid"), SUCCEEDED], "pay a | pay b",
         traps={"after pay $a": "hold"}),
    Case("killed-in-an-approved-write", "desk", "wire $a", [YES, logged(1)],
         [IN_DOUBT, do("resolve", "done", "wired"), SUCCEEDED], "wire a |", traps={"after wire $a": "hold"}),
    Case("killed-in-a-rollback", "desk", "pay $a; book $b; ask more",
         [ASKED_MORE, do("rollback", 1), logged(3)], [logged(6), MORE, SUCCEEDED],
         "pay a, book b, undo b | undo a, pay a, book b", traps={"after undo $b": "hold"}),
    Case("killed-in-a-failure", "desk", "pay $a; book $b; fail broke", [logged(3)], [is_("failed", "broke")],
         "pay a, book b, undo b | undo a", traps={"after undo $b": "hold"}),
    Case("undo-paused", "desk", "pay $a; ask more", [ASKED_MORE, CANCEL, is_("paused")],
         [do("resume"), CANCELLED], "pay a | undo a", traps={"before undo $a": "raise"}),
    Case("undone", "boss", "pay $a; mail $b; book $c", [SUCCEEDED], [do("undo"), SUCCEEDED],
         "pay a, mail b, book c | undo c, undo a"),
    Case("forked", "desk", "pay $a; ask more; pay $b", [MORE, SUCCEEDED], [fork_at_the_question],
         "pay a, pay b | pay b"),
    Case("long-sleep", "sleep", "$a 86400 $b", [SLEEPING], [CANCEL, CANCELLED], "pay a | undo a"),
    Case("queue", "desk", "pay $a",
         [IN_DOUBT, start("-2", "pay $b", session="queue"), start("-3", "pay $c", session="queue")],
         [start("-new", "pay $d", session="queue"), do("resolve", "done", "paid"),
          is_("succeeded", suffix="-new"), has_the_whole_conversation],
         "pay a | pay b, pay c, pay d", traps={"after pay $a": "raise"}, options={"session": "queue"}),
    Case("chat", "desk", "ask more; pay $a", [ASKED_MORE], [start("-2", "go on", session="chat"), SUCCEEDED],
         "| pay a", options={"session": "chat"}),
    Case("kept", "remember", "Likes green tea", [MORE, SUCCEEDED], [recalls("green tea", found=True)], "|",
         options={"user": "kept"}),
    Case("taken-back", "remember", "Likes green tea", [ASKED_MORE],
         [recalls("green tea", found=True), CANCEL, CANCELLED, recalls("green tea", found=False)], "|",
         options={"user": "taken-back"}),
]
# It starts last, so that its timer fires after the release's worker has died.
SHORT_SLEEP = Case("short-sleep", "sleep", "$a 8 $b", [SLEEPING], [SUCCEEDED], "pay a | pay b")
# fmt: on


async def take(steps, client, case):
    try:
        for step in steps:
            await step(client, case.id)
    except Exception as error:
        error.add_note(f"In the case {case.id}.")
        raise


async def for_each(cases, work):
    slots = asyncio.Semaphore(AT_ONCE)

    async def one(case):
        async with slots:
            await work(case)

    if faults := [each for each in await asyncio.gather(*map(one, cases), return_exceptions=True) if each]:
        raise ExceptionGroup("Some cases failed.", faults)
