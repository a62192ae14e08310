"""The agents that are measured. As a program, this is their worker."""

import asyncio
import time
from pathlib import Path

from perdure import Agent, App, Settings, Steps, node, strategy, tool, write_tool

BEGUN = Path("begun.txt")  # in the worker's folder: a line for each slow call
SLOW = 600  # seconds, which is longer than a measure


def begin() -> None:
    with BEGUN.open("a") as file:
        print(time.time(), file=file)


@tool(timeout=2 * SLOW)
def blocking() -> str:
    """A slow tool that holds a thread."""
    begin()
    time.sleep(SLOW)
    return "done"


@tool(timeout=2 * SLOW)
async def awaiting() -> str:
    """A slow tool that holds none."""
    begin()
    await asyncio.sleep(SLOW)
    return "done"


@strategy
async def stall(steps: Steps, number: int) -> str:
    return await steps.call(blocking) if number % 2 else await steps.call(awaiting)


@write_tool
def book() -> str:
    """Book a seat."""
    return "booked"


@book.undo
def release() -> None:
    pass


@strategy
async def booking(steps: Steps, question: str) -> str:
    await steps.call(book)
    return await steps.ask(question)


@node
async def clock(number: int) -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


@strategy
async def count(steps: Steps, times: int) -> list[tuple[float, float]]:
    return [await steps.run(clock, number) for number in range(times)]


def build(settings: Settings | None = None) -> App:
    agents = [
        Agent("chat", model="openai-chat:mock"),
        Agent("stall", strategy=stall),
        Agent("booking", strategy=booking),
        Agent("count", strategy=count, max_steps=1_000_000),
    ]
    return App(agents, settings=settings)


if __name__ == "__main__":
    build().host()
