"""Prices and context windows, from the data that ships with genai-prices."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cybernetics.llm.endpoints import Kind
from cybernetics.llm.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal

    def cost(self, usage: Usage) -> Decimal:
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            uncached * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * self.cache_read
            + usage.cache_write_tokens * self.cache_write
        ) / 1_000_000


def known_price(kind: Kind, model: str) -> Price | None:
    """The list price at this hour, without the surcharge that some models put on very long prompts."""
    listed = _find(kind, model)
    if listed is None:
        return None
    prices = listed.get_prices(datetime.now(UTC))
    input_rate, output_rate = _rate(prices, "input_mtok"), _rate(prices, "output_mtok")
    if input_rate is None or output_rate is None:
        return None
    cache_read, cache_write = _rate(prices, "cache_read_mtok"), _rate(prices, "cache_write_mtok")
    return Price(input_rate, output_rate, cache_read or input_rate, cache_write or input_rate)


def context_window(kind: Kind, model: str) -> int | None:
    listed = _find(kind, model)
    return listed.context_window if listed else None


def _rate(prices: "ModelPrice", name: str) -> Decimal | None:
    rate = getattr(prices, name, None)
    return None if rate is None else Decimal(getattr(rate, "base", rate))


@lru_cache(maxsize=1024)
def _find(kind: Kind, model: str) -> "ModelInfo | None":
    # Behind a compatible server, only OpenAI's closed models are known: an open model's price depends on its host.
    if kind == Kind.OPENAI_COMPATIBLE and "gpt-oss" in model.lower():
        return None
    maker = Kind.OPENAI if kind == Kind.OPENAI_COMPATIBLE else kind
    provider = next(provider for provider in resolve_name("genai_prices.data:providers") if provider.id == maker)
    listed: ModelInfo | None = provider.find_model(model)
    return listed
