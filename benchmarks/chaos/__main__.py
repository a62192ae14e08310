"""Drive runs of every kind on real workers, break things, and judge what happened. Exits 1 on a violation.

A seed fixes the orders and the sequence of faults, but not their timing.
"""

import argparse
import json
import multiprocessing
import signal
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path

from benchmarks.chaos import report, seed
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.orders import AGENTS
from benchmarks.chaos.sabotage import BREAKS

STORES = ("postgres", "sqlite")


def count(text):
    if int(text) < 0:
        raise ValueError
    return int(text)


def positive(text):
    return count(int(text) - 1) + 1


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.chaos", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[1])
    add("--runs", type=positive, default=100, help="for each seed")
    add("--faults", type=count, default=10, help="for each seed")
    add(
        "--stores", nargs="+", choices=STORES, default=STORES, help="seed 1 gets the first, and so on in turn"
    )
    add("--jobs", type=positive, default=1, help="how many seeds go on together")
    add("--at-once", type=positive, default=16, help="how many customers each seed serves together")
    add("--agents", nargs="+", choices=list(AGENTS), default=list(AGENTS), help="the kinds of run")
    add("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS), help="the kinds of fault")
    add(
        "--break", nargs="+", choices=list(BREAKS), default=[], dest="broken", help="must make the judge fail"
    )
    add("--results", type=Path, help="a folder for each seed's result; a seed that has one is not run again")
    arguments = parser.parse_args()
    if set(arguments.kinds) == {"database"} and "sqlite" in arguments.stores:
        parser.error("SQLite has no server to restart. Add --stores postgres.")
    return arguments


def main(arguments):
    folder = arguments.results or Path(tempfile.mkdtemp(prefix="perdure-chaos-results-"))
    folder.mkdir(parents=True, exist_ok=True)
    options = {
        name: vars(arguments)[name] for name in ("runs", "faults", "at_once", "agents", "kinds", "broken")
    }
    files = {number: folder / f"seed-{number}.json" for number in arguments.seeds}
    for file in filter(Path.exists, files.values()):
        if json.loads(file.read_text())["options"] != options:
            sys.exit(f"{file} was made with other options. Give --results another folder.")
    signal.signal(signal.SIGTERM, stop)
    for number, file in files.items():
        if not file.exists():
            wait_until_fewer_than(arguments.jobs)
            store = arguments.stores[(number - 1) % len(arguments.stores)]
            process = multiprocessing.get_context("spawn").Process
            process(target=seed.run, args=(number, store, options, file)).start()
    wait_until_fewer_than(1)
    return conclude(files)


def wait_until_fewer_than(jobs):
    while len(running := multiprocessing.active_children()) >= jobs:
        wait([process.sentinel for process in running])


def stop(*arguments):
    """Each seed then stops its servers and workers, as it does at Ctrl-C."""
    for process in multiprocessing.active_children():
        process.terminate()
    sys.exit("Stopped. The same command with --results goes on with the seeds that have not ended.")


def conclude(files):
    """Print the total, and give whether every seed ended with no violation."""
    results = {n: json.loads(file.read_text())["result"] for n, file in files.items() if file.exists()}
    if results:
        print(report.render(report.total(list(results.values()))))
    is_clean = True
    for number, file in files.items():
        violations = results[number]["violations"] if number in results else {}
        problems = [
            f"{each['run']}: {each['how']} ({check})" for check in violations for each in violations[check]
        ]
        if problems or number not in results:
            is_clean = False
            print(f"\nSeed {number} has its logs in {file.with_suffix('')}.")
            print("\n".join(problems) or "It stopped with an error.")
    return is_clean


if __name__ == "__main__":
    sys.exit(not main(parse()))
