"""The benchmark's own parts. The peers' venvs are left out, and nothing here is timed."""

import pytest

from benchmarks.peers import report, results
from benchmarks.peers.results import HISTORY, TURN, Result, Sample
from benchmarks.peers.rig import Failed, rigged
from benchmarks.peers.systems import system
from benchmarks.peers.workload import Task


async def test_perdure_and_bare_temporal_do_their_turns_and_a_run_that_is_short_of_them_is_caught():
    async with rigged() as rig:
        systems = [system(name, rig) for name in ("perdure", "bare")]
        for each in systems:
            await each.boot()
        for each in systems:
            await each.run(task := Task(2))
            await each.check(task)
            assert await each.history_bytes(task) > 1000
            with pytest.raises(Failed, match="for 3 turns"):
                await each.check(Task(3, id=task.id))

        await systems[0].run(slow := Task(1, seconds=0.2))
        events = await (await systems[0].client.get(slow.id)).events()
        *times, last = "".join(event.text for event in events if event.kind == "text").split()
        assert (len(set(map(float, times))) > 1, len(times), last) == (True, 8, "done")


def test_the_table_takes_ratios_round_by_round_and_shows_failures(tmp_path):
    times = {
        "perdure": [20, 60, 30],
        "bare": [10, 50, 24],
        "pydantic-ai": [90] * 3,
        "openai-agents": [40, 96],
    }
    samples = [
        Sample({TURN: time, HISTORY: 400}, system=name, repeat=repeat)
        for name, each in times.items()
        for repeat, time in enumerate(each)
    ]
    samples.append(Sample(outcome="failed: too\nlong | by far", system="openai-agents", repeat=2))
    results.save(dict.fromkeys(["floor", "turns"], Result("9 turns", samples)), tmp_path / "saved.json")

    lines = report.markdown(results.load([tmp_path / "saved.json"])).replace(report.TIMES, "x").splitlines()

    assert {
        "| 9 turns: time against bare Temporal | 1.25x (1.20 to 2) |",
        "| 9 turns: speed against the fastest peer on Temporal | 1.80x (1.60 to 2) |",
        "| 9 turns: history | 400 KB |",
        "| Perdure | 30 (20 to 60) | 400 |  |",
        r"| OpenAI Agents | 68 (40 to 96) | 400 | failed: too long \| by far (1 of 3) |",
    } <= set(lines)
