"""Reads a reply of Chat Completions by what it holds, not by what was asked for or what its headers say.

A whole reply is read as a stream of one chunk. Nothing is required of a chunk that its meaning does not need.
"""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from cybernetics.llm.messages import Part, Reasoning, Reply, Text, ToolCall, Usage
from cybernetics.llm.providers.base import OnText
from cybernetics.llm.providers.failures import ErrorAnswer, parsed, raise_for_error

Json = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "reasoning")
_SEALS = ("reasoning_details", "extra_content")  # OpenRouter's and Gemini's
_SAID = ("content", "tool_calls", "function_call", "refusal", *REASONING_FIELDS, *_SEALS)
_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.S)

# Finish reasons. Any other is an ordinary end.
_CUT_OFF = re.compile(r"length|max_\w*tokens|token_limit|context_window")
_FILTERED = re.compile(r"content_filter|safety|sensitive|recitation|prohibited|refusal")
_FAILED = re.compile(r"error|insufficient_system_resource|abort|malformed_function_call")


async def read(response: httpx2.Response, on_text: OnText) -> Reply:
    draft = _Draft()
    async with aclosing(_chunks(response)) as chunks:
        async for chunk in chunks:
            if chunk == "[DONE]":
                draft.ended = True
                break
            raise_for_error(chunk, response.headers)
            draft.add(_object(chunk))
            if on_text:
                on_text(draft.text if not draft.text.lstrip().startswith("<think>") else draft.split()[1])
    return draft.reply()


def seals(fields: Json | None) -> Json:
    """What a server hands out with a reply, and wants to see again unchanged."""
    return {name: fields[name] for name in _SEALS if fields and fields.get(name)}


async def _chunks(response: httpx2.Response) -> AsyncGenerator[Any, None]:
    """From server-sent events, lines of JSON, or one JSON document."""
    pending, streamed, waited = "", False, False
    async for line in _lines(response):
        name, _, value = line.partition(":")
        if name in ("", "event", "id", "retry") or not line.strip():
            waited = True
            continue
        if name in ("data", "error"):
            streamed = True
            line = value.strip() if name == "data" else json.dumps({"error": parsed(value)})
            if not pending and not line.startswith("{"):  # the end, or a keep-alive
                yield parsed(line)
                continue
        pending += line
        if line.rstrip().endswith("}") and line == line.lstrip() and not isinstance(chunk := parsed(pending), str):
            yield chunk
            pending, waited = "", True
    if pending and not streamed:
        yield json.loads(pending, strict=False)
    elif pending:
        raise httpx2.ReadError("the stream broke off")
    elif not (streamed or waited):
        raise ValueError("it is empty")


async def _lines(response: httpx2.Response) -> AsyncIterator[str]:
    """Not `aiter_lines`, which also splits at the line separators that JSON may hold in a string."""
    rest = b""
    async for block in response.aiter_bytes():
        *lines, rest = re.split(rb"\r\n|\r|\n", rest + block)
        for line in lines:
            yield line.decode("utf-8-sig", errors="replace")
    if rest:
        yield rest.decode("utf-8-sig", errors="replace")


@dataclass
class _Call:
    index: object
    id: str = ""
    name: str = ""
    arguments: str = ""
    seals: Json = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return self.arguments.rstrip().endswith("}") and isinstance(parsed(self.arguments), dict)

    def is_followed_by(self, piece: "_Call") -> bool:
        """Some servers give every call one index, or none. Others repeat a call's name or id in each of its pieces."""
        if not (self.name and piece.name):
            return False
        if self.id and piece.id and self.id != piece.id:
            return self.is_whole or (not self.arguments and self.name != piece.name)
        repeats = piece.arguments in ("", self.arguments) or self.arguments == "{}"
        return self.is_whole and not (repeats and self.name == piece.name)

    def add(self, piece: "_Call") -> None:
        self.id = self.id or piece.id
        self.name = piece.name if piece.name.startswith(self.name) else self.name + piece.name
        self.seals |= piece.seals
        if not (piece.arguments.startswith("{") and self.is_whole):
            self.arguments += piece.arguments
        elif piece.arguments != "{}":  # they came again, or a placeholder came first
            self.arguments = piece.arguments


@dataclass
class _Draft:
    text: str = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_field: str | None = None
    seals: Json = field(default_factory=dict)
    calls: list[_Call] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    finish_reason: str = ""
    began: bool = False
    ended: bool = False
    stray: Json | None = None  # something that is no part of a reply

    def add(self, chunk: Json) -> None:
        choice = _object(next(iter(_list(chunk.get("choices"))), None))
        raise_for_error(choice)
        for holder in (chunk, choice, _object(chunk.get("x_groq"))):
            self.usage |= {name: count for name, count in _object(holder.get("usage")).items() if count}
        if not choice:
            self.ended |= self.began and bool(chunk.get("usage"))
            self.stray = self.stray if "choices" in chunk or not chunk else chunk
            return
        self.began = True
        delta, message = _object(choice.get("delta")), _object(choice.get("message"))
        if any(map(delta.get, _SAID)) or not any(map(message.get, _SAID)):
            self._add_message(delta or {"content": choice.get("text")})
        else:  # all of it, which some streams send after the pieces
            self.text, self.reasoning, self.seals, self.calls = "", "", {}, []
            self._add_message(message, whole=True)
        if reason := choice.get("finish_reason"):
            self.finish_reason = f"{reason} {choice.get('native_finish_reason') or ''}".strip().lower()
        self.ended |= bool(reason) or ("message" in choice and not delta)

    def _add_message(self, message: Json, *, whole: bool = False) -> None:
        self.text += _text(message.get("content"))
        self.refusal += _text(message.get("refusal"))
        self.reasoning += "".join(_text(_object(part).get("thinking")) for part in _list(message.get("content")))
        if name := next(filter(message.get, REASONING_FIELDS), None):
            self.reasoning, self.reasoning_field = self.reasoning + _text(message[name]), name
        for detail in _list(message.get("reasoning_details")):
            _add_detail(self.seals.setdefault("reasoning_details", []), _object(detail), whole=whole)
        legacy = [message["function_call"]] if message.get("function_call") else []
        for position, call in enumerate(map(_object, _list(message.get("tool_calls")) or legacy)):
            function = _object(call.get("function")) or call
            arguments = function.get("arguments")
            arguments = arguments if isinstance(arguments, str | None) else json.dumps(arguments, ensure_ascii=False)
            index = position if whole else call.get("index")
            id, name = str(call.get("id") or ""), _text(function.get("name"))
            self._add_call(_Call(index, id, name, arguments or "", seals(call)))

    def _add_call(self, piece: _Call) -> None:
        placed = [call for call in self.calls if piece.index in (None, call.index)]
        named = [call for call in placed if piece.id and call.id == piece.id]
        # A piece with neither a name nor an id begins no call, whatever its index.
        known = named or placed or ([] if piece.name or piece.id else self.calls)
        if known and not known[-1].is_followed_by(piece):
            known[-1].add(piece)
        else:
            self.calls.append(piece)

    def split(self) -> tuple[str, str]:
        """The reasoning that some servers leave in the text, and the rest."""
        thought = _THINKING.match(self.text)
        return (thought[1].strip(), self.text[thought.end() :]) if thought else ("", self.text)

    def reply(self) -> Reply:
        if not self.began and self.stray:
            raise ValueError(json.dumps(self.stray, ensure_ascii=False))
        if not (self.began and self.ended):
            raise httpx2.ReadError("the answer ended before the reply did")
        if _FAILED.search(self.finish_reason):
            raise ErrorAnswer(502, f"the reply ended with {self.finish_reason}")
        parts, filtered = tuple(self._parts()), bool(_FILTERED.search(self.finish_reason))
        if not parts and (filtered or self.refusal):
            raise ErrorAnswer(400, self.refusal or "content filter")
        truncated = filtered or bool(_CUT_OFF.search(self.finish_reason))
        return Reply(parts=parts, usage=_usage(self.usage), truncated=truncated)

    def _parts(self) -> Iterator[Part]:
        thought, text = self.split()
        if self.reasoning or self.seals:
            yield Reasoning(text=self.reasoning, item_id=self.reasoning_field, details=self.seals or None)
        if thought:
            yield Reasoning(text=thought, item_id="content")
        if text:
            yield Text(text=text)
        for call in self.calls:
            inner = parsed(call.arguments)  # some servers encode them twice
            arguments = "" if inner is None else inner if isinstance(inner, str) else call.arguments
            yield ToolCall(id=call.id, name=call.name, arguments=arguments.strip() or "{}", details=call.seals or None)


def _add_detail(details: list[Json], piece: Json, *, whole: bool) -> None:
    """A signature covers a whole block of reasoning, so the block's streamed pieces must go back as one."""
    last = details[-1] if details else {}
    same = details and all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if whole or not same or "data" in piece or last.get("signature"):
        details.append(piece)
        return
    for key, value in piece.items():
        last[key] = _text(last.get(key)) + _text(value) if key in ("text", "summary") else value or last.get(key, value)


def _usage(counts: Json) -> Usage:
    counts = counts | _object(counts.get("prompt_tokens_details"))

    def count(*names: str) -> int:
        with suppress(TypeError, ValueError, OverflowError):
            return max(0, int(next(filter(None, map(counts.get, names)), 0)))
        return 0

    input_tokens = count("prompt_tokens", "input_tokens")
    # Some servers count reasoning in the total only.
    rest = count("total_tokens") - input_tokens if input_tokens else 0
    return Usage(
        input_tokens=input_tokens,
        output_tokens=max(count("completion_tokens", "output_tokens"), rest),
        cache_read_tokens=count("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
        cache_write_tokens=count("cache_write_tokens", "cache_creation_input_tokens"),
    )


def _text(content: object) -> str:
    """Of a string, a part, or a list of either."""
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text"))
    return content if isinstance(content, str) else ""


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if isinstance(value, dict) else []
