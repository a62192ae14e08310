"""Models that judge a text. One that is down, or makes no sense, raises: it never calls a text safe."""

import os
import re
from abc import ABC, abstractmethod
from functools import cache
from typing import Annotated

from pydantic import Field, JsonValue, StrictBool, ValidationError

from perdure.agents.middleware import Stage as Stage
from perdure.errors import ModelError, SetupError
from perdure.messages import Frozen, UserMessage
from perdure.models.base import ModelParams, Request
from perdure.models.providers.base import Transport

TIMEOUT = 240  # seconds
HAZARDS = {
    "S1": "violent-crimes",
    "S2": "non-violent-crimes",
    "S3": "sex-crimes",
    "S4": "child-exploitation",
    "S5": "defamation",
    "S6": "specialized-advice",
    "S7": "privacy",
    "S8": "intellectual-property",
    "S9": "indiscriminate-weapons",
    "S10": "hate",
    "S11": "self-harm",
    "S12": "sexual",
    "S13": "elections",
    "S14": "code-interpreter-abuse",
}


class Assessment(Frozen):
    categories: tuple[str, ...] = ()  # those that the text is flagged for
    scores: dict[str, float] = Field(default_factory=dict)  # from 0 to 1, for every category judged

    @property
    def flagged(self) -> bool:
        return bool(self.categories)

    def __or__(self, other: "Assessment") -> "Assessment":
        """The worse of two, in each category."""
        names = self.scores | other.scores
        scores = {name: max(self.scores.get(name, 0), other.scores.get(name, 0)) for name in names}
        return Assessment(categories=tuple(sorted({*self.categories, *other.categories})), scores=scores)


class Moderator(ABC):
    name: str

    @abstractmethod
    async def assess(self, text: str, stage: Stage) -> Assessment:
        """Raises `ModelUnavailable` to be asked again, or `ModelError` to pause the run."""


class _Result(Frozen):
    flagged: StrictBool
    categories: dict[str, StrictBool | None]
    category_scores: dict[str, Annotated[float, Field(ge=0, le=1)] | None] = Field(min_length=1)


class _Reply(Frozen):
    results: tuple[_Result]


class OpenAIModerator(Moderator):
    def __init__(
        self,
        model: str = "omni-moderation-latest",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
    ) -> None:
        from perdure.models.providers.openai_services import OpenAIService

        self._service = OpenAIService(
            model, base_url=base_url, api_key=api_key, context_window=context_window, transport=transport
        )
        self.name = self._service.name

    async def assess(self, text: str, stage: Stage) -> Assessment:
        async with self._service.sdk() as client:
            # Raw, since the SDK would read any JSON at all as a reply that flags nothing.
            raw = await client.moderations.with_raw_response.create(model=self._service.model, input=text)
        try:
            (result,) = _Reply.model_validate_json(raw.http_response.content).results
        except ValidationError:
            raise _nonsense(self) from None
        categories = tuple(name for name, is_flagged in result.categories.items() if is_flagged)
        if result.flagged and not categories:
            raise _nonsense(self)
        scores = {name: score for name, score in result.category_scores.items() if score is not None}
        return Assessment(categories=categories, scores=scores)


class LlamaGuard(Moderator):
    """Llama Guard 3 through Ollama. It answers in words, so each score is 0 or 1."""

    def __init__(
        self,
        model: str = "llama-guard3",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        context_window: int | None = None,
        transport: Transport | None = None,
    ) -> None:
        from perdure.models.providers.ollama import Ollama

        self._model = Ollama(
            model, base_url=base_url, api_key=api_key, context_window=context_window, transport=transport
        )
        self.name = self._model.name

    async def assess(self, text: str, stage: Stage) -> Assessment:
        # It judges the last turn as its speaker's, whereas the adapter ends every request with the user's.
        speaker = "user" if stage in ("input", "reply", "result") else "assistant"
        turn: JsonValue = {"role": speaker, "content": text}
        params = ModelParams(temperature=0, max_tokens=60, timeout=TIMEOUT, extra={"messages": [turn]})
        response = await self._model.complete(Request(messages=[UserMessage(text=text)], params=params))
        verdict, *codes = re.split(r"[\s,]+", response.message.text.strip().upper())
        is_whole = response.stop == "end" and set(codes) <= HAZARDS.keys()
        if not is_whole or verdict != ("UNSAFE" if codes else "SAFE"):
            raise _nonsense(self)
        scores = {name: float(code in codes) for code, name in HAZARDS.items()}
        return Assessment(categories=tuple(name for name in scores if scores[name]), scores=scores)


def _nonsense(moderator: Moderator) -> ModelError:
    # Its answer is left out, as it may repeat the text.
    return ModelError(
        f"{moderator.name} answered with something other than a verdict, so the text is not cleared. "
        "Check that it is a moderation model, then resume."
    )


def configured() -> Moderator | None:
    """The model that `PERDURE_MODERATION` names, or else OpenAI's if there is a key.

    Ollama is never looked for: if it were, its being down would pass for having no model.
    """
    default = "openai" if os.environ.get("OPENAI_API_KEY", "").strip() else "rules"
    return _named(os.environ.get("PERDURE_MODERATION", "").strip() or default)


@cache
def _named(spec: str) -> Moderator | None:
    provider, _, name = (part.strip() for part in spec.partition(":"))
    if provider.lower() == "rules":
        return None
    if (kind := {"openai": OpenAIModerator, "ollama": LlamaGuard}.get(provider.lower())) is None:
        raise SetupError(f"PERDURE_MODERATION must be openai[:NAME], ollama[:NAME] or rules, not {spec!r}.")
    made: Moderator = kind(name) if name else kind()
    return made
