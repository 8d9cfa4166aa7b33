"""Prices and context windows, from the data that ships with genai-prices."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from cybernetics.llm.endpoints import Kind
from cybernetics.llm.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    # Rising sizes of prompt, each with the price of a whole call that is larger.
    tiers: tuple[tuple[int, "Price"], ...] = field(default=(), kw_only=True)

    def cost(self, usage: Usage) -> Decimal:
        """Of one call."""
        for start, price in reversed(self.tiers):
            if usage.input_tokens > start:
                return price.cost(usage)
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            uncached * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
        ) / 1_000_000


def known_price(kind: Kind, model: str) -> Price | None:
    """The list price at this hour."""
    listed = _find(kind, model)
    if listed is None:
        return None
    prices = listed.get_prices(datetime.now(UTC))
    rates = [getattr(prices, f"{name}_mtok", None) for name in ("input", "output", "cache_read", "cache_write")]
    if None in rates[:2]:
        return None
    rates[2:] = [rate or rates[0] for rate in rates[2:]]
    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    return replace(_above(0, rates), tiers=tuple((start, _above(start, rates)) for start in starts))


def context_window(kind: Kind, model: str) -> int | None:
    listed = _find(kind, model)
    return listed.context_window if listed else None


def _above(tokens: int, rates: list[Any]) -> Price:
    """Each rate is a number, or a base with tiers."""

    def at_size(rate: Any) -> Decimal:
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
        return Decimal(reached[-1] if reached else getattr(rate, "base", rate))

    input_rate, output_rate, cache_read, cache_write = map(at_size, rates)
    return Price(input_rate, output_rate, cache_read, cache_write)


@lru_cache(maxsize=1024)
def _find(kind: Kind, model: str) -> "ModelInfo | None":
    # Behind a compatible server, only OpenAI's closed models are known: an open model's price depends on its host.
    if kind == Kind.OPENAI_COMPATIBLE and "gpt-oss" in model.lower():
        return None
    maker = Kind.OPENAI if kind == Kind.OPENAI_COMPATIBLE else kind
    provider = next(provider for provider in resolve_name("genai_prices.data:providers") if provider.id == maker)
    listed: ModelInfo | None = provider.find_model(model)
    return listed
