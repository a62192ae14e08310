"""The job that every system is given. Peers import this too, so it uses only the standard library."""

import asyncio
import random
import re
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

MODEL = "mock"
INSTRUCTIONS = "Use the tools until the task is done."
ANSWER = "done"
PAGE_BYTES = 2048
LEDGER = Path("ledger.txt")  # in the worker's folder
TRANSFER_SECONDS = 2
PIECES = 20  # of text, in each second of a slow reply

TASK = re.compile(rb"\[task (\w+) (\w+) (\d+) ([\d.]+)\]")
RESULT = "[result "
LETTERS = (b"abcdefghijklmnopqrstuvwxyz      " * 8)[:256]


@dataclass(frozen=True)
class Task:
    """Tells the mock model to call one tool so many times, and then to answer."""

    turns: int
    tool: str = "read_page"
    id: str = field(default_factory=lambda: uuid4().hex)
    seconds: float = 0  # that each reply takes. If it is streamed, its text arrives throughout.

    @property
    def prompt(self) -> str:
        return f"[task {self.id} {self.tool} {self.turns} {self.seconds:f}]"


def result(number: int) -> str:
    """How a tool's result begins, so that the model knows which turn it is."""
    return f"{RESULT}{number}] "


def page(number: int) -> str:
    return (result(number) + random.randbytes(PAGE_BYTES).translate(LETTERS).decode())[:PAGE_BYTES]


async def read_page(number: int) -> str:
    """Read one page of the archive."""
    return page(number)


async def transfer_money(reference: str) -> str:
    """Send the money."""
    with LEDGER.open("a") as ledger:
        print(reference, file=ledger)
    await asyncio.sleep(TRANSFER_SECONDS)  # the money has gone, and the bank has yet to say so
    return result(1) + "sent"
