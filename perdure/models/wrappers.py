"""Models that wrap other models."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Literal

from cachetools import LRUCache

from perdure.errors import DefinitionError, InvalidOutput, ModelUnavailable
from perdure.messages import Usage
from perdure.models.base import Model, Request, Response
from perdure.models.concurrency import slot
from perdure.models.registry import Wrapper
from perdure.models.structured_output import Structured, structured
from perdure.telemetry import log
from perdure.text import encodable
from perdure.threads import in_thread

_CLASSIFY = (
    "Choose who should handle the user's message; do not answer it. "
    "cheap: {cheap_for}. premium: anything else, or when in doubt."
)
_CLASSIFIED_CHARACTERS = 4000


class Fallback(Wrapper):
    """Tries the next model when one is down, is rate limited or refuses.

    A wrong key or an empty account is raised, not skipped, because someone has to fix it.
    """

    def __init__(self, first: str | Model, second: str | Model, *others: str | Model) -> None:
        super().__init__(first, second, *others)

    async def complete(self, request: Request) -> Response:
        usage: tuple[Usage, ...] = ()
        outages: list[ModelUnavailable] = []
        for index, member in enumerate(self.members):
            if index and request.stream:
                request.stream.discard()
            model = await self.resolved(member)
            try:
                response = await model.complete(request)
            except ModelUnavailable as outage:
                log.warning("model unavailable", model=model.name, reason=str(outage))
                outages.append(outage)
                continue
            usage += response.usage
            if response.stop != "refusal":
                break
        else:
            if outages:
                waits = [outage.retry_after for outage in outages if outage.retry_after]
                soonest = min(waits) if len(waits) == len(outages) else None
                raise ModelUnavailable("; ".join(map(str, outages)), retry_after=soonest)
        return response.model_copy(update={"usage": usage})


class Router(Wrapper):
    """Sends a request to `cheap` or to `premium`.

    Give either `rule`, which returns True for a request that needs the premium model, or a `classifier`
    model, which judges the user's latest message by `cheap_for`. If it gives no verdict, premium is used.
    """

    def __init__(
        self,
        cheap: str | Model,
        premium: str | Model,
        *,
        rule: Callable[[Request], bool] | None = None,
        classifier: str | Model | None = None,
        cheap_for: str = "greetings, thanks and small talk",
    ) -> None:
        if (rule is None) == (classifier is None):
            raise DefinitionError("A Router needs either rule= or classifier=, and not both.")
        super().__init__(cheap, premium)
        self.rule, self.classifier, self.cheap_for = rule, classifier, cheap_for
        # Each turn of a tool loop has the same latest message: one verdict keeps the loop on one model.
        self._verdicts: LRUCache[bytes, bool] = LRUCache(1024)

    async def complete(self, request: Request) -> Response:
        usage: tuple[Usage, ...] = ()
        if self.rule:
            premium = await in_thread(partial(self.rule, request))
        else:
            premium, usage = await self._classify(request)
        response = await (await self.resolved(self.members[1 if premium else 0])).complete(request)
        return response.model_copy(update={"usage": usage + response.usage})

    async def _classify(self, request: Request) -> tuple[bool, tuple[Usage, ...]]:
        said = (m for m in reversed(request.messages) if m.role == "user" and m.kind != "note")
        latest = next(said, None)
        if (
            not (self.classifier and latest)
            or latest.attachments
            or len(latest.text) > _CLASSIFIED_CHARACTERS
        ):
            return True, ()
        key = hashlib.sha256(encodable(latest.text).encode()).digest()
        if (known := self._verdicts.get(key)) is not None:
            return known, ()
        try:
            verdict: Structured[str] = await structured(
                await self.resolved(self.classifier),
                latest.text,
                Literal["cheap", "premium"],  # type: ignore[arg-type]
                instructions=_CLASSIFY.format(cheap_for=self.cheap_for),
                repairs=0,
            )
        except ModelUnavailable:
            return True, ()
        except InvalidOutput as invalid:
            premium, usage = True, invalid.usage
        else:
            premium, usage = verdict.value == "premium", verdict.usage
        self._verdicts[key] = premium
        return premium, usage


class Limited(Wrapper):
    """Limits a worker to `requests` concurrent requests. Equal limits on one provider share their count."""

    def __init__(self, model: str | Model, requests: int) -> None:
        if requests < 1:
            raise DefinitionError(f"Limited must allow at least one request, not {requests}.")
        super().__init__(model)
        self.requests = requests

    async def complete(self, request: Request) -> Response:
        model = await self.resolved(self.members[0])
        group = model.name if isinstance(model, Wrapper) else model.name.partition(":")[0]
        async with slot((Limited, group), self.requests):
            return await model.complete(request)
