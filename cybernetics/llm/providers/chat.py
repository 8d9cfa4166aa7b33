"""Chat Completions, spoken with no SDK: an SDK reads OpenAI's own replies, and each compatible server's differ."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cybernetics.llm.messages import Prompt, Reasoning, Reply, ToolResult, storable
from cybernetics.llm.providers import chat_reply
from cybernetics.llm.providers.abilities import Abilities
from cybernetics.llm.providers.base import OnText, Provider

Json = dict[str, Any]

# These refuse `max_tokens`, even through a gateway. Other servers may ignore its successor, `max_completion_tokens`.
_OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")


class ChatCompletions(Provider):
    @property
    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}", "Content-Type": "application/json"}

    async def model_names(self) -> list[str]:
        listing = (await self.http.get(f"{self.endpoint.url}/models", headers=self._headers)).json()
        return [model["id"] for model in (listing if isinstance(listing, list) else listing["data"] or [])]

    async def request(self, name: str, prompt: Prompt, abilities: Abilities, on_text: OnText) -> Reply:
        body = self._body(name, prompt, abilities.refused_fields)
        if on_text:
            body["stream"] = True
            if "stream_options" not in abilities.refused_fields:
                body["stream_options"] = {"include_usage": True}
        url, content = f"{self.endpoint.url}/chat/completions", json.dumps(body, ensure_ascii=False)
        async with self.http.stream(
            "POST", url, content=content.encode(errors="replace"), headers=self._headers
        ) as response:
            return await chat_reply.read(response, on_text)

    def _body(self, name: str, prompt: Prompt, refused: frozenset[str]) -> Json:
        messages = list(_messages(prompt))
        if "claude" in name.lower() and "cache_control" not in refused:
            _mark_for_caching(messages)
        if any("reasoning_content" in message for message in messages):
            _fill_reasoning(messages)
        renamed = _OPENAI_REASONING_MODEL.match(name) or "max_tokens" in refused
        body: Json = {"model": name, "messages": messages, "stream": False}
        body["max_completion_tokens" if renamed else "max_tokens"] = prompt.max_output_tokens
        if prompt.tools:
            functions = ({"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
            body["tool_choice"] = "required" if prompt.must_call else "auto"
        if prompt.reasoning_effort:
            body["reasoning_effort"] = prompt.reasoning_effort
        return body


class DeepSeek(ChatCompletions):
    def _body(self, name: str, prompt: Prompt, refused: frozenset[str]) -> Json:
        body = super()._body(name, prompt, refused)
        _fill_reasoning(body["messages"])
        if prompt.reasoning_effort == "none":
            del body["reasoning_effort"]
            body["thinking"] = {"type": "disabled"}
        elif prompt.tools and name != "deepseek-chat":  # the others think, and cannot then be forced
            body["tool_choice"] = "auto"
        return body


def _messages(prompt: Prompt) -> Iterator[Json]:
    if prompt.instructions.strip():
        yield {"role": "system", "content": storable(prompt.instructions)}
    # A tool's message holds only text, and nothing may come between the results of one reply. So images follow them.
    images: list[Json] = []
    for message in [*prompt.messages, None]:
        if images and not isinstance(message, ToolResult):
            yield {"role": "user", "content": images}
            images = []
        if isinstance(message, ToolResult):
            text = f"Error: {message.content}" if message.is_error else message.content
            yield {"role": "tool", "tool_call_id": message.call_id, "content": text}
            for image in message.images:
                url = f"data:{image.media_type};base64,{image.data}"
                label = f"An image from the result of {message.name} ({message.call_id}), not from the user:"
                images += [{"type": "text", "text": label}, {"type": "image_url", "image_url": {"url": url}}]
        elif isinstance(message, Reply):
            yield _assistant(message)
        elif message:
            yield {"role": "user", "content": message.text}


def _assistant(reply: Reply) -> Json:
    """Reasoning goes back in the field that it came in, with whatever seals it."""
    message: Json = {"role": "assistant", "content": reply.text or None}
    for part in reply.parts:
        if isinstance(part, Reasoning):
            message |= chat_reply.seals(part.details)
            if part.item_id in chat_reply.REASONING_FIELDS:
                message[part.item_id] = part.text
            elif part.item_id == "content":
                message["content"] = f"<think>\n{part.text}\n</think>\n\n{reply.text}"
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | chat_reply.seals(call.details)
            for call in reply.calls
        ]
    return message


def _fill_reasoning(messages: list[Json]) -> None:
    """DeepSeek and Kimi refuse a call that comes without this field, even one that another model made."""
    for message in messages:
        if "tool_calls" in message:
            message.setdefault("reasoning_content", " ")


def _mark_for_caching(messages: list[Json]) -> None:
    """Claude caches only what is marked, behind a gateway too."""
    for message in (messages[0], messages[-1]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        if texts := [part for part in message["content"] or [] if part["type"] == "text"]:
            texts[-1]["cache_control"] = {"type": "ephemeral"}
