"""Measure one worker under load. Each model here is a rule-based mock."""

import argparse
import asyncio
import signal

import uvloop

from benchmarks.load import measures
from perdure import Settings

MEASURES = {
    "calls": (measures.calls, 1000, "{:,} slow model calls at once"),
    "beside": (measures.beside, 300, "A chat and an undo beside {:,} slow tools"),
    "actions": (measures.actions, 30, "Temporal Actions for a run with one call of {} s"),
    "steps": (measures.steps, 5000, "A function strategy of {:,} steps"),
}


async def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.load", description=__doc__)
    usual = Settings.model_fields["heartbeat_interval"].default
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("size", type=int, nargs="?", help="the number of calls, tools, seconds or steps")
    parser.add_argument("--heartbeat-interval", type=float, default=usual, metavar="SECONDS")
    options = parser.parse_args()
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    take, size, title = MEASURES[options.measure]
    size = options.size or size
    async with measures.stand(options.heartbeat_interval) as stand:
        figures = await take(stand, size)
    print(f"{title.format(size)}, with a heartbeat every {options.heartbeat_interval:g} s")
    for name, value in figures.items():
        print(f"  {name}: {round(value, 2):,}")


if __name__ == "__main__":
    uvloop.run(main())
