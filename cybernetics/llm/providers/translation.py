"""Between our stored messages and pydantic-ai's. Whatever a model once sent, the history that goes out is valid."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ContentFilterError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_core import from_json, to_jsonable_python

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
    with_unique_call_ids,
)
from cybernetics.llm.tokens import estimate_output_tokens, estimate_tokens

# Providers refuse an empty message, and some chat templates refuse a missing turn.
_EMPTY = "(empty)"
_NOT_IN_TOOL_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_TOOL_NAME = 64


def parameters(prompt: Prompt) -> ModelRequestParameters:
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


def history(prompt: Prompt, source: str, provider: str) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    for message in prompt.messages:
        if isinstance(message, Reply):
            messages.append(_response(message, provider if message.source == source else None))
        elif messages and isinstance(request := messages[-1], ai.ModelRequest):
            request.parts = [*request.parts, _request_part(message, provider)]
        else:
            messages.append(ai.ModelRequest([_request_part(message, provider)]))
    return messages


def reply(response: ai.ModelResponse, prompt: Prompt, model: str, source: str) -> Reply:
    parts = with_unique_call_ids(_stored_parts(response), prompt.messages)
    if response.finish_reason == "content_filter" and not parts:
        raise ContentFilterError(str((response.provider_details or {}).get("refusal") or "content filter"))
    counted = response.usage
    usage = Usage(
        input_tokens=max(0, counted.input_tokens) or estimate_tokens(prompt),
        output_tokens=max(0, counted.output_tokens) or estimate_output_tokens(parts),
        cache_read_tokens=max(0, counted.cache_read_tokens),
        cache_write_tokens=max(0, counted.cache_write_tokens),
    )
    return Reply(parts=parts, usage=usage, model=model, truncated=response.finish_reason == "length", source=source)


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


def _request_part(message: UserText | ToolResult, provider: str) -> ai.ModelRequestPart:
    if isinstance(message, UserText):
        return ai.UserPromptPart(message.text if message.text.strip() else _EMPTY)
    # Only Anthropic has a flag for failure. Elsewhere pydantic-ai would wrap the text in JSON, escaping every line.
    flagged = message.is_error and provider == "anthropic" and not message.images
    text = message.content if message.content.strip() else _EMPTY
    text = f"Error: {text}" if message.is_error and not flagged else text
    images = [ai.BinaryContent(base64.b64decode(image.data), media_type=image.media_type) for image in message.images]
    content = [text, *images] if images else text
    return ai.ToolReturnPart(
        _tool_name(message.name), content, message.call_id, outcome="failed" if flagged else "success"
    )


def _response(stored: Reply, provider: str | None) -> ai.ModelResponse:
    """With no provider the reply is another model's, whose reasoning and item ids would be refused here."""
    parts = [part for part in stored.parts if not isinstance(part, Text) or part.text.strip()]
    # Reasoning that led to nothing was cut off, and is refused as well.
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    sent = [_response_part(part, provider) for part in parts if provider or not isinstance(part, Reasoning)]
    return ai.ModelResponse(sent or [ai.TextPart(_EMPTY)], provider_name=provider, model_name=stored.model or None)


def _response_part(part: Part, provider: str | None) -> ai.ModelResponsePart:
    kept: dict[str, Any] = {}
    if provider:
        kept = {"id": part.item_id, "provider_name": provider, "provider_details": part.details}
    if isinstance(part, Text):
        return ai.TextPart(part.text, **kept)
    if isinstance(part, Reasoning):
        return ai.ThinkingPart(part.text, signature=part.signature, **kept)
    return ai.ToolCallPart(_tool_name(part.name), _json_object(part.arguments), part.id, **kept)


def _tool_name(name: str) -> str:
    return _NOT_IN_TOOL_NAMES.sub("_", name)[:_LONGEST_TOOL_NAME] or "unnamed"


def _json_object(arguments: str) -> dict[str, Any]:
    try:
        parsed = from_json(arguments, allow_inf_nan=False)
        json.dumps(parsed, allow_nan=False)  # 1e999 reads as infinity, which cannot be written again
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"invalid_json": arguments}
