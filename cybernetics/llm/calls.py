"""The synchronous way in. Requests run on the background loop while the caller's thread waits."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import lru_cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cybernetics import background
from cybernetics.errors import Alive
from cybernetics.llm.endpoints import Endpoint, Kind
from cybernetics.llm.errors import ModelUnavailable
from cybernetics.llm.messages import Prompt, Reply, storable

if TYPE_CHECKING:
    from cybernetics.llm.providers.base import Provider

TEXT_INTERVAL_SECONDS = 0.1

# By name, because each SDK is slow to import and most processes need one or none.
_PROVIDERS = {
    Kind.OPENAI: "cybernetics.llm.providers.responses:Responses",
    Kind.OPENAI_COMPATIBLE: "cybernetics.llm.providers.chat:ChatCompletions",
    Kind.DEEPSEEK: "cybernetics.llm.providers.chat:DeepSeek",
    Kind.ANTHROPIC: "cybernetics.llm.providers.anthropic:Anthropic",
}
_loading = threading.Lock()


def complete(
    endpoint: Endpoint,
    model: str,
    prompt: Prompt,
    *,
    alive: Alive,
    on_text: Callable[[str], None] | None = None,
) -> Reply:
    """Ask the model once, riding out passing faults. Raises ModelError, or Interrupted once `alive` is false.

    With `on_text` the reply is streamed, and it is called on this thread with the whole text so far. The text starts
    afresh if a broken stream is retried.
    """
    provider = _provider(endpoint)
    if on_text is None:
        return background.wait_for(provider.complete(model, prompt), alive=alive)
    progress = _Progress(on_text, alive)
    request = provider.complete(model, prompt, progress.record)
    reply = background.wait_for(request, alive=progress.poll, poll_seconds=TEXT_INTERVAL_SECONDS)
    progress.show(reply.text)
    return reply


def list_models(endpoint: Endpoint) -> list[str]:
    """The names that the endpoint serves, sorted. Tries once, briefly; raises ModelError."""
    return background.wait_for(_provider(endpoint).list_models())


def warm_up(kinds: Iterable[Kind] = Kind) -> None:
    """Load what these kinds need now, so that the first request does not wait for it. Connects to nothing."""
    for kind in kinds:
        with _loading:
            resolve_name(_PROVIDERS[kind])(Endpoint(kind, "http://localhost")).warm_up()


def _provider(endpoint: Endpoint) -> "Provider":
    with _loading:
        return _cached_provider(endpoint, os.getpid())


@lru_cache(maxsize=256)
def _cached_provider(endpoint: Endpoint, process: int) -> "Provider":
    """One per process, since a forked child must not share its parent's connections."""
    from cybernetics import network  # Here, so that the package imports without Django.

    if not network.is_http_url(endpoint.url):
        raise ModelUnavailable("unknown-provider", "The provider's base URL must be an http:// or https:// URL.")
    if not (endpoint.api_key.isascii() and endpoint.api_key.strip().isprintable()):
        raise ModelUnavailable("authentication", "The API key holds characters that no key has. Enter it again.")
    provider: Provider = resolve_name(_PROVIDERS[endpoint.kind])(endpoint)
    return provider


class _Progress:
    """Carries streamed text from the background loop to the caller's thread."""

    def __init__(self, on_text: Callable[[str], None], alive: Alive) -> None:
        self._on_text = on_text
        self._alive = alive
        self._latest = self._shown = ""
        self._asked_at = time.monotonic()

    def record(self, text: str) -> None:
        self._latest = text

    def show(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            self._on_text(text)

    def poll(self) -> bool:
        self.show(storable(self._latest))
        if time.monotonic() - self._asked_at < background.POLL_SECONDS:
            return True
        self._asked_at = time.monotonic()
        return self._alive()
