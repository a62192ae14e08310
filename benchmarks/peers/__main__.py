"""Perdure beside bare Temporal."""

import argparse
import asyncio

from benchmarks.peers.measures import turns
from benchmarks.peers.rig import rigged


async def main(options: argparse.Namespace) -> None:
    async with rigged() as rig:
        async for sample in turns.measure(rig, options.systems, options.repeats, options.turns):
            print(sample.system, sample.failure or {k: round(v, 1) for k, v in sample.figures.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("measures", nargs="*")
    parser.add_argument("--systems", nargs="+", default=["perdure", "bare"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--turns", type=int, default=100)
    asyncio.run(main(parser.parse_args()))
