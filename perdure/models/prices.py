"""What a request cost, and how much a model can read, from the data bundled with genai-prices."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic import ConfigDict, Field

from perdure.messages import Frozen, Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_PROVIDER_IDS = {"openai-chat": "openai", "gemini": "google", "bedrock": "aws"}


class Price(Frozen):
    """USD for a million tokens. Cached tokens cost as much as other input unless they have a price."""

    model_config = ConfigDict(extra="forbid")

    input: Decimal = Field(ge=0)
    output: Decimal = Field(ge=0)
    cache_read: Decimal | None = Field(default=None, ge=0)
    cache_write: Decimal | None = Field(default=None, ge=0)


def cost(usage: Usage, overrides: Mapping[str, Price] | None = None) -> Decimal | None:
    """USD, or None where the price is unknown. An override's key is `provider:name`, `name` or `provider`."""
    provider, _, name = usage.model.partition(":")
    for key in (usage.model, name, provider):
        if overrides and (price := overrides.get(key)):
            fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
            return (
                max(fresh, 0) * price.input
                + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
                + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
                + usage.output_tokens * price.output
            ) / 1_000_000
    if not (listed := _listed(usage.model)):
        return None

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cache_read_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.cache_write_1h_tokens,
    )
    return listed.model.calc_price(tokens, listed.provider).total_price


def context_window(model: str) -> int | None:
    """How many tokens `provider:name` can read, where that is known."""
    listed = _listed(model)
    return listed.model.context_window if listed else None


@lru_cache(256)
def _listed(model: str) -> PriceCalculation | None:
    provider, _, name = model.partition(":")
    if not name or provider == "ollama":
        return None

    import genai_prices

    # genai-prices lacks these two; Anthropic's migration guides price them like the 5.5 models.
    for candidate in (name, name.replace("sonnet-5-6", "sonnet-5-5").replace("opus-5-6", "opus-5-5")):
        with suppress(LookupError):
            provider_id = _PROVIDER_IDS.get(provider, provider)
            return genai_prices.calc_price(genai_prices.Usage(), candidate, provider_id=provider_id)
    return None
