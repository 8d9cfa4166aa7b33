"""Turns whatever a request raised into a cause that a person can read and the caller can act on."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from cybernetics.llm.endpoints import Endpoint
from cybernetics.llm.errors import ContextTooLong, ModelError, ModelUnavailable, Trigger
from cybernetics.llm.messages import storable
from cybernetics.masking import shortened_at_word
from cybernetics.network import PrivateAddress

_LONGEST_DETAIL = 300
_SHORTEST_SECRET = 4
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, json.JSONDecodeError)

# Compatible servers say these in words only, each in its own.
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credit)|credit balance|exceeded_current_quota", re.I)
_OVER_QUOTA = re.compile(r"exceeded your current quota", re.I)
_LASTING_QUOTA = re.compile(r"PerDay|limit: 0\b")
_TOO_LONG = re.compile(
    r"(?<!`)context[_ ](length|window|size|limit)|(prompt|input) (is )?too long|maximum (model|prompt) length"
    r"|input token count|range of input length|exceeded model token limit|reduce the length of the messages",
    re.I,
)
_NO_SUCH_MODEL = re.compile(
    r"model[_ ]not[_ ](found|exist)|(invalid|unknown|not a valid) model|model identifier is invalid", re.I
)
_NO_ROUTE = re.compile(r"no endpoints found (that|matching)", re.I)  # the model exists, but not for this request
_UNREADABLE_CALL = re.compile(
    r"failed to parse (input|tool call)|error parsing tool call|tool_use_failed|malformed_function_call", re.I
)
_NEEDS_RESPONSES = re.compile(r"(use|only supported in) /?v1/responses", re.I)
_RETRY_TIME = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)", re.I)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_STATUS_BY_WORDS = {
    429: re.compile(r"rate.?limit|resource_exhausted|too many requests", re.I),
    401: re.compile(r"authenticat|unauthori[sz]ed|permission|api.key", re.I),
    404: re.compile(r"not_found", re.I),
    400: re.compile(r"invalid|bad.?request|content_(filter|policy)", re.I),
}

_SUMMARIES: dict[Trigger, str] = {
    "quota": "The provider's quota or credit is used up",
    "rate-limit": "The provider's rate limit was reached",
    "authentication": "The provider refused the API key",
    "network": "The provider could not be reached",
    "server": "The provider failed",
    "unknown-model": "The provider has no such model, or its base URL is wrong",
    "unknown-provider": "The provider's base URL redirects elsewhere",
}
_USE_RESPONSES = (
    "This model needs the Responses API: set CYBERNETICS_OPENAI_PROTOCOL=responses, or make the provider's kind OpenAI"
)


class ErrorAnswer(Exception):
    """The server answered with an error, whether by its status, in a body under 200, or in mid-stream."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        self.status = status
        self.body = body
        self.headers = headers or {}


@dataclass(frozen=True)
class Failure:
    error: ModelError
    refusal: str = ""  # the server's words, if they may be about something in the request
    malformed: bool = False  # the server took the request for a bad one
    unreadable_call: str = ""  # the server's words, if it was the model's own tool call that it could not parse


def raise_for_error(body: object, headers: Mapping[str, str] | None = None) -> None:
    """For a body that came under HTTP 200. An error in it counts as the status that it names or describes."""
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict) or not (body.get("error") or "error" in (body.get("object"), body.get("type"))):
        return
    error = body["error"] if isinstance(body.get("error"), dict) else body
    codes = (str(error.get(key)) for key in ("code", "status", "status_code", "http_code"))
    named = [int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)]
    described = [status for status, words in _STATUS_BY_WORDS.items() if words.search(" ".join(_words(body)))]
    raise ErrorAnswer([*named, *described, 502][0], body, headers)


def parsed(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return text


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def explain(error: Exception, endpoint: Endpoint) -> Failure:
    for cause in causes(error):
        if isinstance(cause, ModelError):
            return Failure(cause)
        if isinstance(cause, PrivateAddress):
            return Failure(ModelUnavailable("network", f"The provider may not be reached: {cause}"))
    for cause in causes(error):
        if isinstance(cause, ErrorAnswer):
            return _explain_answer(cause, endpoint)
        if isinstance(cause, TimeoutError | httpx2.TimeoutException):
            return Failure(_unavailable("network", "timed out"))
        if isinstance(cause, httpx2.TransportError | httpx2.DecodingError):
            return Failure(_unavailable("network", _tidy(str(cause) or "the connection was closed", endpoint)))
    if any(isinstance(cause, _WRONG_SHAPE) for cause in causes(error)):
        detail = "it is a web page, or not what this kind of provider sends"  # their own words are about our code
    else:
        detail = _tidy(str(getattr(error, "message", error)), endpoint)
    return Failure(ModelError(f"The provider's answer could not be read; check its base URL ({detail})"))


def _explain_answer(answer: ErrorAnswer, endpoint: Endpoint) -> Failure:
    status, words = answer.status, "; ".join(dict.fromkeys(_words(answer.body)))
    detail = _tidy(f"HTTP {status}: {words}".removesuffix(": "), endpoint)
    if _UNREADABLE_CALL.search(words):
        return Failure(ModelError(detail), unreadable_call=detail)
    refusal = words if status in (400, 404, 422, 500) else ""
    # Before the triggers, since some servers answer an overlong prompt with a 500.
    if status == 413 or (status != 429 and _TOO_LONG.search(words)):
        return Failure(ContextTooLong(f"The conversation is too long for the model ({detail})"), refusal)
    if _NEEDS_RESPONSES.search(words):
        return Failure(ModelError(f"{_USE_RESPONSES} ({detail})"), refusal)
    retry_after = _retry_after(answer)
    if trigger := _trigger(answer, words, retry_after):
        return Failure(_unavailable(trigger, detail, retry_after), refusal)
    return Failure(ModelError(f"The provider refused the request ({detail})"), refusal, malformed=True)


def _trigger(answer: ErrorAnswer, words: str, retry_after: float | None) -> Trigger | None:
    status = answer.status
    if status == 402 or _NO_CREDIT.search(words):
        return "quota"
    # Gemini has these words for a minute's limit too. It then names a time, as it does when the day's is spent.
    if _OVER_QUOTA.search(words) and (retry_after is None or _LASTING_QUOTA.search(str(answer.body))):
        return "quota"
    if status == 429:
        return "rate-limit"
    if status in (401, 403) or (status == 400 and re.search(r"api key not valid|valid api key", words, re.I)):
        return "authentication"
    if (status == 404 and not _NO_ROUTE.search(words)) or _NO_SUCH_MODEL.search(words):
        return "unknown-model"
    if status >= 500 or status in (408, 409, 425, 498):
        return "server"
    return "unknown-provider" if status < 400 else None


def _unavailable(trigger: Trigger, detail: str, retry_after: float | None = None) -> ModelUnavailable:
    passing = trigger in ("rate-limit", "network", "server")
    return ModelUnavailable(trigger, f"{_SUMMARIES[trigger]} ({detail})", passing=passing, retry_after=retry_after)


def _words(body: object) -> Iterator[str]:
    """What an error says, and then its codes. A gateway wraps its upstream's error, often as JSON inside a string."""
    if isinstance(body, list):
        for each in body:
            yield from _words(each)
    elif isinstance(body, dict):
        for key in ("error", "message", "detail", "msg", "loc", "metadata", "raw", "param", "code", "type", "status"):
            yield from _words(body.get(key))
    elif isinstance(body, str) and body not in ("", "error"):
        yield from _words(inner) if isinstance(inner := parsed(body), dict | list) else [body]


def _tidy(detail: str, endpoint: Endpoint) -> str:
    if len(key := endpoint.api_key.strip()) >= _SHORTEST_SECRET:
        detail = detail.replace(key, "[key]")
    # Whole words, since half of a secret could no longer be masked.
    return shortened_at_word(storable(detail), _LONGEST_DETAIL)


def _retry_after(answer: ErrorAnswer) -> float | None:
    for header, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", number := answer.headers.get(header, "")):
            return float(number) * _SECONDS[unit]
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(answer.headers["retry-after"]).timestamp() - time.time())
    if named := _RETRY_TIME.search(str(answer.body)):
        return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+) ?(ms|.)", named[1].lower()))
    return None
