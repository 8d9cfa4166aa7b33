"""Turns whatever a request raised into a cause that a person can read and the caller can act on."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import httpx2
from pydantic_ai import exceptions as ai

from cybernetics.llm.endpoints import Endpoint
from cybernetics.llm.errors import ContextTooLong, ModelError, ModelUnavailable, Trigger
from cybernetics.llm.messages import storable
from cybernetics.network import PrivateAddress

_LONGEST_DETAIL = 300
_SHORTEST_SECRET = 4

# Compatible servers say these in words only, each in its own.
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance)|exceeded your current quota|credit balance", re.I)
_TOO_LONG = re.compile(r"(?<!`)context[_ ](length|window|size)|(prompt|input) is too long|maximum model length", re.I)
_NO_SUCH_MODEL = re.compile(r"model[_ ]not[_ ](found|exist)|invalid model|unknown model", re.I)
_UNREADABLE_CALL = re.compile(r"failed to parse (input|tool call)|error parsing tool call", re.I)

_SUMMARIES: dict[Trigger, str] = {
    "quota": "The provider's quota or credit is used up",
    "rate-limit": "The provider's rate limit was reached",
    "authentication": "The provider refused the API key",
    "network": "The provider could not be reached",
    "server": "The provider failed",
    "unknown-model": "The provider has no such model, or its base URL is wrong",
    "unknown-provider": "The provider's base URL redirects elsewhere",
}


@dataclass(frozen=True)
class Failure:
    error: ModelError
    refusal: str = ""  # the server's words, if they may be about something in the request
    malformed: bool = False  # the server took the request for a bad one
    unreadable_call: str = ""  # the server's words, if it was the model's own tool call that it could not parse


def explain(error: Exception, endpoint: Endpoint) -> Failure:
    causes = list(_causes(error))
    if private := next((cause for cause in causes if isinstance(cause, PrivateAddress)), None):
        return Failure(ModelUnavailable("network", f"The provider may not be reached: {private}"))
    response = next((r for cause in causes if isinstance(r := getattr(cause, "response", None), httpx2.Response)), None)
    status = response.status_code if response is not None and not response.is_success else 0
    detail = _tidy(_detail(causes, status), endpoint)
    if _UNREADABLE_CALL.search(detail):
        return Failure(ModelError(detail), unreadable_call=detail)
    refusal = detail if status in (400, 404, 422, 500) else ""
    # Before the triggers, since some servers answer an overlong prompt with a 500.
    too_long = isinstance(error, ai.ModelContextWindowExceededError) or status == 413 or _TOO_LONG.search(detail)
    if too_long and status != 429:
        return Failure(ContextTooLong(f"The conversation is too long for the model ({detail})"), refusal)
    if trigger := _trigger(causes, status):
        unavailable = ModelUnavailable(
            trigger,
            f"{_SUMMARIES[trigger]} ({detail})",
            passing=trigger in ("rate-limit", "network", "server"),
            retry_after=_retry_after(response.headers) if response is not None else None,
        )
        return Failure(unavailable, refusal)
    if status or isinstance(error, ai.ModelRequestRejectedError | ai.ContentFilterError):
        return Failure(ModelError(f"The provider refused the request ({detail})"), refusal, malformed=True)
    return Failure(ModelError(f"The provider's answer could not be read; check its base URL ({detail})"))


def _trigger(causes: list[BaseException], status: int) -> Trigger | None:
    """An error inside a stream has no status, and is known by pydantic-ai's class alone."""
    error = causes[0]
    if status == 402 or isinstance(error, ai.ModelQuotaExceededError) or (status and _NO_CREDIT.search(str(error))):
        return "quota"
    if status == 429 or isinstance(error, ai.ModelRateLimitError):
        return "rate-limit"
    if status in (401, 403) or isinstance(error, ai.ModelAuthenticationError):
        return "authentication"
    if status == 404 or isinstance(error, ai.ModelNotFoundError) or (status and _NO_SUCH_MODEL.search(str(error))):
        return "unknown-model"
    if status >= 500 or status in (408, 409) or isinstance(error, ai.ModelServerError | ai.ModelUnavailableError):
        return "server"
    if 300 <= status < 400:
        return "unknown-provider"
    if any(isinstance(cause, ai.ModelConnectionError | httpx2.TransportError | TimeoutError) for cause in causes):
        return "network"
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _detail(causes: list[BaseException], status: int) -> str:
    error = causes[0]
    if any(isinstance(cause, TimeoutError | httpx2.TimeoutException) for cause in causes):
        return "timed out"
    if status:
        body = getattr(error, "body", None) or ""
        while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
            body = inner
        return f"HTTP {status}: {body}".removesuffix(": ")
    for cause in causes:
        if isinstance(cause, httpx2.TransportError):
            return str(cause) or "the connection was closed"
    return str(getattr(error, "message", error))


def _tidy(detail: str, endpoint: Endpoint) -> str:
    if len(key := endpoint.api_key.strip()) >= _SHORTEST_SECRET:
        detail = detail.replace(key, "[key]")
    line = " ".join(storable(detail).split())
    return line if len(line) <= _LONGEST_DETAIL else line[:_LONGEST_DETAIL] + "…"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
