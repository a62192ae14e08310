"""Threads for blocking calls.

Not an executor's: those are joined at exit and limited in number, and a user's call may never return.
"""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

SPARE = 32

_idle: list[SimpleQueue[Callable[[], None]]] = []


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[[Any], None], outcome: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if future.done() else setter(outcome))

    def work() -> None:
        try:
            settle(future.set_result, None if future.done() else context.run(function))
        except (StopIteration, SystemExit, asyncio.CancelledError) as error:
            settle(future.set_exception, RuntimeError(f"raised {error!r}"))
        except BaseException as error:
            settle(future.set_exception, error)

    try:
        inbox = _idle.pop()  # the last to have worked, whose memory is warm
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="perdure-call", daemon=True).start()
    inbox.put(work)
    return future


def on_loop(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """Run a coroutine on another thread's event loop."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        if len(_idle) >= SPARE:
            return
        _idle.append(inbox)
