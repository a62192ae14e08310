"""An app's lifespan: it opens what tools share, such as a connection pool, and yields that as `ctx.deps`."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext

from perdure.errors import DefinitionError, SetupError
from perdure.text import preview

Lifespan = Callable[[], AbstractAsyncContextManager[object]] | AbstractAsyncContextManager[object]


def check_lifespan(lifespan: Lifespan | None) -> None:
    if lifespan is None or isinstance(lifespan, AbstractAsyncContextManager):
        return
    is_undecorated = inspect.isasyncgenfunction(lifespan) or inspect.iscoroutinefunction(lifespan)
    if is_undecorated or not callable(lifespan):
        raise DefinitionError("App: lifespan= takes a function that is marked with @asynccontextmanager.")


@asynccontextmanager
async def opened(lifespan: Lifespan | None) -> AsyncIterator[object]:
    """The lifespan is never told of an error in the worker, so its code after `yield` always runs."""
    stack, lifespan = AsyncExitStack(), lifespan or nullcontext()
    try:
        manager = lifespan if isinstance(lifespan, AbstractAsyncContextManager) else lifespan()
        deps = await stack.enter_async_context(manager)
    except Exception as error:
        raise SetupError(
            f"The app's lifespan raised {type(error).__name__}: {preview(str(error))}"
        ) from error
    try:
        yield deps
    finally:
        await stack.aclose()
