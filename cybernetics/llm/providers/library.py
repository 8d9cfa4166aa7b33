"""The protocols that are spoken through pydantic-ai, and the way between its messages and ours."""

import base64
import json
import os
from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import httpx2
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_jsonable_python

from cybernetics.llm.endpoints import Endpoint
from cybernetics.llm.messages import (
    Part,
    Prompt,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    UserText,
    storable,
)
from cybernetics.llm.providers import failures
from cybernetics.llm.providers.abilities import Abilities
from cybernetics.llm.providers.base import OnText, Provider

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

_EVENTS = "text/event-stream"
# An error inside a stream has no status, and is known by its class.
_STATUSES: dict[type[Exception], int] = {
    errors.ModelContextWindowExceededError: 413,
    errors.ModelQuotaExceededError: 402,
    errors.ModelRateLimitError: 429,
    errors.ModelAuthenticationError: 401,
    errors.ModelNotFoundError: 404,
    errors.ModelServerError: 500,
    errors.ModelUnavailableError: 503,
    errors.ModelRequestRejectedError: 400,
    errors.ContentFilterError: 400,
}


class _OtherForm(Exception):
    """The server streams though it was not asked to, or the reverse. The SDKs read only what they asked for."""


class LibraryProvider(Provider):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.model = lru_cache(maxsize=64)(self.build_model)
        self.http.event_hooks["response"].append(_check_answer)
        self._streams: dict[str, bool] = {}  # for each model that has only one way to answer

    @abstractmethod
    def build_model(self, name: str) -> Model: ...

    @abstractmethod
    def effort_settings(self, effort: str) -> ModelSettings: ...

    def warm_up(self) -> None:
        self.model("warm-up")

    async def request(self, name: str, prompt: Prompt, abilities: Abilities, on_text: OnText) -> Reply:
        streamed = self._streams.get(name, on_text is not None)
        try:
            return await self._request(self.model(name), prompt, on_text, streamed=streamed)
        except Exception as error:
            if not any(isinstance(cause, _OtherForm) for cause in failures.causes(error)):
                raise
        reply = await self._request(self.model(name), prompt, on_text, streamed=not streamed)
        self._streams[name] = not streamed
        return reply

    async def _request(self, model: Model, prompt: Prompt, on_text: OnText, *, streamed: bool) -> Reply:
        messages = _history(prompt, model.system)
        # The announcement explains system messages in mid-conversation, which a Prompt cannot hold.
        settings = ModelSettings(max_tokens=prompt.max_output_tokens, framing_announcement="never")
        if prompt.reasoning_effort:
            settings |= self.effort_settings(prompt.reasoning_effort)
        options: dict[str, Any] = {"model_request_parameters": _parameters(prompt), "instrument": False}
        try:
            if not streamed:
                return _reply(await model_request(model, messages, model_settings=settings, **options))
            settings["extra_headers"] = {"Accept": _EVENTS}
            async with model_request_stream(model, messages, model_settings=settings, **options) as stream:
                async for _ in stream:
                    if on_text:
                        on_text("\n\n".join(p.content for p in stream.get().parts if isinstance(p, ai.TextPart)))
                response = stream.get()
        except tuple(_STATUSES) as error:
            status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
            raise failures.ErrorAnswer(status, getattr(error, "body", None) or str(error)) from None
        except errors.ModelAPIError as error:
            if getattr(error, "in_stream", False) and not isinstance(error, errors.ModelConnectionError):
                failures.raise_for_error({"error": getattr(error, "body", None) or error.message})
            raise
        if not (response.finish_reason or (response.provider_details or {}).get("finish_reason")):
            raise httpx2.ReadError("the stream ended before the reply did")
        return _reply(response)


async def _check_answer(response: httpx2.Response) -> None:
    streams = _EVENTS in response.headers.get("Content-Type", "")
    if not streams:
        await response.aread()
        body = failures.parsed(response.text)
        failures.raise_for_error(body, response.headers)
        if isinstance(body, dict) and response.request.method == "POST":
            response._content = json.dumps(_filled(body)).encode()  # a hook has no other way to change an answer
        if not response.text.lstrip().startswith(("{", "data:", "event:", ":")):
            raise json.JSONDecodeError("it is not JSON", response.text, 0)
        streams = not response.text.lstrip().startswith("{")
    if streams != (response.request.headers.get("Accept") == _EVENTS):
        raise _OtherForm("it is not in the form that was asked for")


def _filled(reply: dict[str, Any]) -> dict[str, Any]:
    """With what compatible servers leave out, and pydantic-ai cannot do without."""
    reply["usage"] = {"input_tokens": 0, "output_tokens": 0} | (reply.get("usage") or {})
    for item in reply.get("output") or []:
        for part in item.get("content") or []:
            part["annotations"] = part.get("annotations") or []
    if reply.get("status") == "incomplete" and "content_filter" not in str(reply.get("incomplete_details")):
        reply["incomplete_details"] = {"reason": "max_output_tokens"}
    return reply


def _parameters(prompt: Prompt) -> ModelRequestParameters:
    return ModelRequestParameters(
        instruction_parts=[ai.InstructionPart(storable(prompt.instructions))] if prompt.instructions.strip() else None,
        function_tools=[
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.schema, strict=False
            )
            for tool in prompt.tools
        ],
        # Unlike an explicit tool choice, this gives way on a model that cannot be forced.
        allow_text_output=not (prompt.must_call and prompt.tools),
    )


def _history(prompt: Prompt, provider: str) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    for message in prompt.messages:
        if isinstance(message, Reply):
            maker = provider if message.source else None
            parts = [_response_part(part, maker) for part in message.parts]
            messages.append(ai.ModelResponse(parts, provider_name=maker, model_name=message.model or None))
        elif messages and isinstance(request := messages[-1], ai.ModelRequest):
            request.parts = [*request.parts, _request_part(message, provider)]
        else:
            messages.append(ai.ModelRequest([_request_part(message, provider)]))
    return messages


def _request_part(message: UserText | ToolResult, provider: str) -> ai.ModelRequestPart:
    if isinstance(message, UserText):
        return ai.UserPromptPart(message.text)
    if message.is_error and provider == "anthropic" and not message.images:
        return ai.ToolReturnPart(message.name, message.content, message.call_id, outcome="failed")
    # Only Anthropic has a flag for failure. Elsewhere pydantic-ai would wrap the text in JSON, escaping every line.
    text = f"Error: {message.content}" if message.is_error else message.content
    images = [ai.BinaryContent(base64.b64decode(image.data), media_type=image.media_type) for image in message.images]
    return ai.ToolReturnPart(message.name, [text, *images] if images else text, message.call_id)


def _response_part(part: Part, maker: str | None) -> ai.ModelResponsePart:
    kept: dict[str, Any] = {"id": part.item_id, "provider_name": maker, "provider_details": part.details}
    if isinstance(part, Text):
        return ai.TextPart(part.text, **kept)
    if isinstance(part, Reasoning):
        return ai.ThinkingPart(part.text, signature=part.signature, **kept)
    return ai.ToolCallPart(part.name, json.loads(part.arguments), part.id, **kept)


def _reply(response: ai.ModelResponse) -> Reply:
    parts, details, counted = tuple(_stored_parts(response)), response.provider_details or {}, response.usage
    if response.finish_reason == "content_filter" and not parts:
        raise failures.ErrorAnswer(400, str(details.get("refusal") or "content filter"))
    if response.finish_reason == "error":
        raise failures.ErrorAnswer(502, f"the reply ended with {details.get('finish_reason') or 'an error'}")
    usage = Usage(
        input_tokens=max(0, counted.input_tokens),
        output_tokens=max(0, counted.output_tokens),
        cache_read_tokens=max(0, counted.cache_read_tokens),
        cache_write_tokens=max(0, counted.cache_write_tokens),
    )
    truncated = response.finish_reason in ("length", "content_filter") or details.get("finish_reason") == "incomplete"
    return Reply(parts=parts, usage=usage, truncated=truncated)


def _stored_parts(response: ai.ModelResponse) -> Iterator[Part]:
    for part in response.parts:
        if not isinstance(part, ai.TextPart | ai.ThinkingPart | ai.ToolCallPart):
            continue
        kept: dict[str, Any] = {"item_id": part.id, "details": to_jsonable_python(part.provider_details)}
        if isinstance(part, ai.TextPart):
            yield Text(text=part.content, **kept)
        elif isinstance(part, ai.ThinkingPart):
            yield Reasoning(text=part.content, signature=part.signature, **kept)
        else:
            arguments = part.args if isinstance(part.args, str | None) else json.dumps(part.args, ensure_ascii=False)
            yield ToolCall(id=part.tool_call_id or "", name=part.tool_name, arguments=arguments or "{}", **kept)
