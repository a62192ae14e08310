"""Time and history for a map over many items, each in a child workflow with one code node.

python benchmarks/branches.py --items 100 1000
"""

import argparse
import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from perdure import Agent, each, node
from perdure.embedded.temporal import EmbeddedTemporal
from perdure.telemetry import configure_logging
from perdure.testing import Harness


@node
def square(n: int) -> int:
    return n * n


async def measure(harness: Harness, items: int, limit: int) -> None:
    async with harness.client(agent := Agent("squares", strategy=each(square, limit=limit))) as client:
        start, cpu = time.monotonic(), time.process_time()
        run = await client.start(agent, list(range(items)))
        if await run.result() != [n * n for n in range(items)]:
            raise SystemExit("The outputs are wrong.")
        seconds, cpu = time.monotonic() - start, time.process_time() - cpu
        query = f"WorkflowId = '{run.id}'"
        lengths = [execution.history_length async for execution in client.temporal.list_workflows(query)]
    print(
        f"{items:,} items: {seconds:.1f} s; {1000 * cpu / items:.0f} ms of worker CPU an item; "
        f"{len(lengths)} executions, the longest of {max(lengths):,} events"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--limit", type=int, default=10)
    options = parser.parse_args()
    configure_logging("ERROR")
    with TemporaryDirectory() as folder, EmbeddedTemporal(Path(folder), throwaway=True) as endpoint:
        for items in options.items:
            asyncio.run(measure(Harness(endpoint, Path(folder)), items, options.limit))


if __name__ == "__main__":
    main()
