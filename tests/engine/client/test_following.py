"""Many streams share their commits, and many followers share their polls."""

import asyncio
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count

from perdure import Agent, Event, Run, ask_user
from perdure.engine.client import event_reader, following
from perdure.engine.runtime import event_writer
from perdure.messages import AssistantMessage
from perdure.models import Model, Response
from perdure.testing import ScriptedModel, call

WORDS, STREAMS = 10, 12


class Dictated(Model):
    """A scripted model, which writes each word that a test hands it."""

    name = "dictated"

    def __init__(self):
        self.words = []

    async def complete(self, request):
        written = 0
        while self.words[written - 1 : written] != ["."]:
            await asyncio.sleep(0.005)
            for word in self.words[written:]:
                request.stream.write(word)
                written += 1
        return Response(message=AssistantMessage(text="".join(self.words)))


async def read_until(items, text):
    seen = []
    async for item in items:
        seen.append(item)
        if isinstance(item, Event) and item.kind == "text" and item.text.endswith(text):
            break
    return seen


def counting(monkeypatch, counts, owner, name):
    real = getattr(owner, name)

    def counted(*arguments, **options):
        counts[name] += 1
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, counted)


@contextmanager
def hanging_once(monkeypatch, owner, name):
    """The first call goes through only when the block has ended."""
    real, calls, has_ended = getattr(owner, name), count(), threading.Event()

    def hanging(*arguments):
        if next(calls) == 0:
            has_ended.wait()
        return real(*arguments)

    monkeypatch.setattr(owner, name, hanging)
    try:
        yield
    finally:
        has_ended.set()


async def test_streams_cost_no_commit_and_no_describe_of_their_own_and_survive_a_failed_commit(
    perdure, monkeypatch
):
    monkeypatch.setattr(following, "BUSY_POLL", 60)  # or a slow machine would make the streams look idle
    hooked, model, counts = [], Dictated(), Counter()
    agent = Agent("a", model=model, hooks=[hooked.append])
    async with perdure.client(agent) as client:
        store = client.app.store
        runs = [await client.start(agent, "Talk.") for _ in range(STREAMS)]
        followers = {run.follow(): [] for run in runs}

        async def say(word):
            model.words.append(word)
            read = await asyncio.gather(*(read_until(items, word) for items in followers))
            for seen, more in zip(followers.values(), read, strict=True):
                seen += more

        while any(all(isinstance(item, Event) for item in seen) for seen in followers.values()):
            await say(f"start-{len(model.words)} ")
        await say("ready ")
        with monkeypatch.context() as patch:
            for owner, name in [(store.runs, "lock"), (store.events, "add_to_runs"), (Run, "describe")]:
                counting(patch, counts, owner, name)
            for number in range(WORDS):
                await say(f"{number} ")
        assert counts.keys() == {"add_to_runs"}
        assert counts["add_to_runs"] < WORDS * STREAMS / 3

        real = store.events.add_to_runs
        with monkeypatch.context() as patch:  # it commits, and the answer is lost
            patch.setattr(store.events, "add_to_runs", lambda pending: real(pending) and 1 / 0)
            await say("once ")
        # A connection hangs, in the shared commit and then in the shared poll.
        for module, name in [(event_writer, "add_to_runs"), (event_reader, "after_each")]:
            with monkeypatch.context() as patch, hanging_once(patch, store.events, name):
                patch.setattr(module, "TIMEOUT", 0.5)
                await say(f"{name} ")
        await say(".")

        for run, (items, seen) in zip(runs, followers.items(), strict=True):
            *earlier, last = seen + [item async for item in items]
            events = [item for item in earlier if isinstance(item, Event)]
            assert events == await run.events()
            assert "".join(e.text for e in events if e.kind == "text") == last.result == "".join(model.words)
    assert sum(event.text == "3 " for event in hooked) == STREAMS


async def test_a_question_is_shown_while_a_branch_beside_it_streams(perdure):
    model = Dictated()
    talker = Agent("talker", description="Talks.", model=model)
    asker = Agent(
        "asker", description="Asks.", tools=[ask_user], model=ScriptedModel(call(ask_user, question="?"))
    )
    both = ScriptedModel([call("talker", input="Go."), call("asker", input="Go.")])
    agent = Agent("a", tools=[talker.as_tool(), asker.as_tool()], model=both)

    async def talk():
        while True:
            model.words.append("more ")
            await asyncio.sleep(0.01)

    async with perdure.client(agent) as client:
        talking, run = asyncio.create_task(talk()), await client.start(agent, "Go.")
        last = [item async for item in run.follow()][-1]
        talking.cancel()
        model.words.append(".")
        assert last.question.text == "?"


async def test_followers_of_silent_runs_share_a_limit_and_still_see_the_end_at_once(perdure, monkeypatch):
    monkeypatch.setattr(following, "LOOKS_A_SECOND", STREAMS / 600)  # each may look every ten minutes
    model, counts = Dictated(), Counter()
    agent = Agent("a", model=model)

    async def last_of(run):
        return [item async for item in run.follow()][-1]

    async with perdure.client(agent) as client:
        runs = [await client.start(agent, "Talk.") for _ in range(STREAMS)]
        counting(monkeypatch, counts, Run, "describe")
        ends = asyncio.gather(*map(last_of, runs))
        await asyncio.sleep(3 * following.BUSY_POLL)
        assert counts["describe"] <= STREAMS
        model.words.append(".")
        assert [status.status for status in await asyncio.wait_for(ends, 60)] == ["succeeded"] * STREAMS
