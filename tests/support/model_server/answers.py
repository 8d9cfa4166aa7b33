"""What the scripted model can answer, in no particular protocol."""

import json
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None


@dataclass(frozen=True)
class Tokens:
    input: int = 100  # includes the cached tokens
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    redacted: bool = False
    usage: Tokens | None = Tokens()
    truncated: bool = False
    delay: float = 0
    pace: float = 0
    events: int | None = None
    streams: bool | None = None
    dropped: bool = False
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | None = None

    def using(self, **tokens):
        """Report these counts: input, output, cache_read, cache_write."""
        return replace(self, usage=Tokens(**tokens))

    def without_usage(self):
        return replace(self, usage=None)

    def saying(self, text):
        return replace(self, text=text)

    def thinking(self, reasoning, *, redacted=False):
        return replace(self, reasoning=reasoning, redacted=redacted)

    def cut_off(self):
        """Stop at the limit on output tokens."""
        return replace(self, truncated=True)

    def after(self, seconds):
        """Wait first, unless the client leaves or the server closes."""
        return replace(self, delay=seconds)

    def paced(self, seconds):
        """Wait between the events of a stream."""
        return replace(self, pace=seconds)

    def streamed(self, streams):
        """Stream, or do not, whatever the request asks for."""
        return replace(self, streams=streams)

    def ending_early(self, events):
        """End a stream tidily after so many events, as a proxy does that lost its upstream."""
        return replace(self, events=events)


def say(text):
    return Answer(text=text)


def call(name, /, **arguments):
    return raw_call(name, json.dumps(arguments, ensure_ascii=False))


def raw_call(name, text, *, id=None):
    return Answer(calls=(Call(name, text, id),))


def calls(*answers):
    return Answer(calls=tuple(one for answer in answers for one in answer.calls))


def fail(status, message="", headers=None, **fields):
    error = {"type": "error", "error": {"type": "error", "message": message or f"Scripted failure {status}", **fields}}
    return Answer(status=status, body=json.dumps(error).encode(), headers=headers or {})


def raw_body(text, content_type="application/json"):
    return Answer(body=text.encode(), headers={"Content-Type": content_type})


def drop():
    """Close the connection without a word."""
    return Answer(dropped=True)


def hang():
    """Say nothing until the client leaves or the server closes."""
    return drop().after(float("inf"))


def in_turn(*answers):
    """A `respond` that gives these answers one after another, and then keeps to the last."""
    remaining = iter(answers)
    return lambda request: next(remaining, answers[-1])
