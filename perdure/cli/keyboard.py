"""Lines from standard input, read so that the wait can be cancelled."""

import asyncio
import os
import select
import sys
import termios

from perdure.cli import screen
from perdure.errors import InputError

POLL = 0.03
LINE_LIMIT = 400_000  # bytes


def is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def drop_typed_ahead() -> None:
    """What was typed before a question showed cannot be meant for it. A pipe's lines are meant in order."""
    if is_terminal():
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def ask(prompt: str, *, blank: bool = False) -> str | None:
    """The next line, or None at the end of input. Unless `blank`, empty lines are passed over."""
    while True:
        line = None
        if is_terminal():
            screen.say((prompt, "bold"), end="")
        try:
            line = await _line()
        finally:
            if is_terminal() and line is None:
                screen.say()
        if line and not is_terminal():
            screen.say((prompt, "bold"), line)
        if line != "" or blank:
            return line
        await asyncio.sleep(0)  # or endless blank lines would keep out Ctrl-C, and the run's news


async def _line() -> str | None:
    if sys.stdin is None:
        return None
    line = bytearray()
    # Byte by byte and unbuffered, so that `select` sees all that is unread.
    while not line.endswith(b"\n"):
        if len(line) > LINE_LIMIT:
            raise InputError(f"A line of input is past the limit of {LINE_LIMIT:,} bytes.")
        if not select.select([sys.stdin], [], [], 0)[0]:
            await asyncio.sleep(POLL)
        elif byte := os.read(sys.stdin.fileno(), 1):
            line += byte
        else:
            break
    return line.decode(errors="replace").strip() if line else None
