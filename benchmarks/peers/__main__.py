"""Perdure beside bare Temporal, pydantic-ai, OpenAI Agents and LangGraph, on one server and one mock model.

Prints Markdown tables, and saves every sample as JSON. Each worker's pid goes to stderr, for a profiler.
"""

import argparse
import asyncio
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers import report
from benchmarks.peers.measures import crash, crowd, long, start, streams, turns, waiting
from benchmarks.peers.results import STREAMING_PEERS, TEMPORAL_PEERS, Result, Results, Sample, load, save
from benchmarks.peers.rig import ROOT, Failed, Rig, rigged
from benchmarks.peers.venvs import REQUIREMENTS, python_for


@dataclass(frozen=True)
class Measure:
    title: str
    take: Callable[[Rig, Sequence[str], int, int], Awaitable[list[Sample]]]
    systems: Sequence[str]
    repeats: int
    size: int = 0  # the default of the option that has the measure's name


RACERS = ("perdure", "perdure-local", "bare", *TEMPORAL_PEERS, "langgraph")
RETRYING = ("bare", "pydantic-ai", "openai-agents")
VICTIMS = ("perdure", *RETRYING, *(f"{name}-once" for name in RETRYING), "langgraph")
TALKERS = ("perdure", "perdure-tuned", *STREAMING_PEERS, "pydantic-ai", "openai-agents-local")
MEASURES = {
    # Apart, since bare Temporal runs slower among the peers, which would flatter Perdure.
    "floor": Measure("{:,} turns beside empty activities", turns.measure, ["perdure", "bare"], 15, 100),
    "turns": Measure("{:,} turns", turns.measure, [name for name in RACERS if name != "bare"], 5, 100),
    "local": Measure("{:,} turns", turns.measure, ["perdure-local", "langgraph"], 3, 200),
    "long": Measure("{:,} turns with a window", long.measure, ["perdure"], 1, 2000),
    "crowd": Measure("{:,} runs at once", crowd.measure, RACERS, 5, 50),
    "streams": Measure("{:,} streaming conversations", streams.measure, TALKERS, 3, 200),
    "waiting": Measure("{:,} waiting runs", waiting.measure, ["perdure"], 15, 10_000),
    "crash": Measure("Kill -9 inside a transfer", crash.measure, VICTIMS, 1),
    "start": Measure("A warm `starter.py run`", start.measure, ["perdure"], 5),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give a number above 0")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    option, systems = parser.add_argument, list(dict.fromkeys(RACERS + TALKERS + VICTIMS))
    option("measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; by default all")
    option("--systems", nargs="+", choices=systems, default=systems, metavar="NAME", help="of %(choices)s")
    option("--repeats", type=positive, metavar="N", help="in place of each measure's own number")
    for name, measure in MEASURES.items():
        if size := measure.size:
            option(f"--{name}", type=positive, default=size, metavar="N", help=measure.title.format(size))
    option("--plot", type=Path, metavar="PICTURE", help="a .png or .svg to draw")
    option(
        "--saved", type=Path, nargs="+", metavar="JSON", help="report earlier results, and measure nothing"
    )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"no measure is called {', '.join(unknown)}; choose from {', '.join(MEASURES)}")
    if options.waiting < 2:
        parser.error("--waiting takes at least 2, for an old run and a recent one")
    return options


def setup() -> dict[str, object]:
    return {
        "cores": os.cpu_count(),
        "load": os.getloadavg(),
        "python": platform.python_version(),
        "perdure": [f"{name}=={version(name)}" for name in ("perdure", "temporalio", "openai")],
        "venvs": REQUIREMENTS,
    }


async def take_all(options: argparse.Namespace, path: Path) -> None:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    results: Results = {}
    save(results, path)
    for name in options.measures or MEASURES:
        measure, size = MEASURES[name], getattr(options, name, 0)
        if not (systems := [system for system in measure.systems if system in options.systems]):
            continue
        print(f"\n{(title := measure.title.format(size))}", file=sys.stderr)
        try:
            async with rigged() as rig:
                samples = await measure.take(rig, systems, options.repeats or measure.repeats, size)
        except Failed as failure:
            samples = [
                Sample(outcome=f"failed before any sample: {failure}", system=each) for each in systems
            ]
        results[name] = Result(title, samples, setup())
        save(results, path)


def main() -> bool:
    """Whether any run failed."""
    options = parse()
    paths = options.saved or [ROOT / ".perdure" / "benchmarks" / f"peers-{datetime.now():%Y%m%d-%H%M%S}.json"]
    if not options.saved:
        asyncio.run(take_all(options, paths[0]))
        print(f"\nSaved in {paths[0]}\n", file=sys.stderr)
    results = load(paths)
    print(report.markdown(results), flush=True)
    if options.plot:
        files = [path.resolve() for path in (options.plot, *paths)]
        subprocess.run([python_for("plot"), "-m", "benchmarks.peers.plot", *files], cwd=ROOT, check=True)
    return any(not sample.figures for result in results.values() for sample in result.samples)


if __name__ == "__main__":
    sys.exit(main())
