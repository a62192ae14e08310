"""What a request cost, and how much a model can read, from the data bundled with genai-prices."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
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
    known = _look_up(usage)
    return known.total_price if known else None


def context_window(model: str) -> int | None:
    """How many tokens `provider:name` can read, where that is known."""
    known = _look_up(Usage(model=model))
    return known.model.context_window if known else None


def _look_up(usage: Usage) -> PriceCalculation | None:
    provider, _, name = usage.model.partition(":")
    if not name or provider == "ollama":
        return None

    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cache_read_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    # genai-prices lacks these two; Anthropic's migration guides price them as their 5.5 forerunners.
    for candidate in (name, name.replace("sonnet-5-6", "sonnet-5-5").replace("opus-5-6", "opus-5-5")):
        try:
            return genai_prices.calc_price(
                tokens, candidate, provider_id=_PROVIDER_IDS.get(provider, provider)
            )
        except LookupError:
            continue
    return None
