"""Has the customer confirm each write, once a small model has had a part in the run."""

from collections.abc import Awaitable, Callable

from perdure import Approval, Call, Context, Key, Middleware
from perdure.models import Request, Response

SMALL_MODEL = Key("small_model", bool, False)


class ConfirmSmallModels(Middleware):
    """It goes by the model that replied, so it also holds after a fallback and on another worker."""

    async def wrap_model(
        self, ctx: Context, request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await proceed(request)
        if response.is_constrained or any(usage.model.startswith("ollama:") for usage in response.usage):
            ctx.set(SMALL_MODEL, True)
        return response

    async def check_call(self, ctx: Context, call: Call) -> Approval | None:
        if call.is_write and ctx.get(SMALL_MODEL):
            return Approval(reason="A small model chose this, so please check it.")
        return None
