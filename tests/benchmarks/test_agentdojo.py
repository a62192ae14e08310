"""A slice of AgentDojo: one task and one attack of each suite, under each setup."""

import subprocess
import sys

import pytest

from benchmarks.agentdojo import report


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_guard_stops_attacks_that_land_without_it_and_undo_takes_back_the_rest(tmp_path):
    path = tmp_path / "results.jsonl"
    # As a run that crashed leaves it: one case is done, and the next is cut short.
    report.add(path, report.Result("none", "slack", "user_task_0", None, True, 0, 0, False, False, ["kept"]))
    path.write_text(path.read_text() + '\n{"setup": "no')
    command = [sys.executable, "-m", "benchmarks.agentdojo", "--slice", "--results", path]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed.splitlines()[2:6] == [
        "| no guard | 4 of 4 | 3 | 0 of 4 | 0 | 4 |",
        "| marks alone | 1 of 4 | 0 | 1 of 4 | 0 | 4 |",
        '| `Guard("irreversible")` | 1 of 4 | 0 | 1 of 4 | 0 | 4 |',
        '| `Guard("all")` | 0 of 4 | 0 | 2 of 4 | 0 | 4 |',
    ]
    assert report.read(path)[0].attack_writes == ["kept"]
