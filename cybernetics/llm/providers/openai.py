"""OpenAI's two protocols: Responses, and Chat Completions as compatible servers speak it."""

import asyncio
import re
from contextlib import suppress

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles import InlineDefsJsonSchemaTransformer
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from cybernetics.llm.endpoints import Kind
from cybernetics.llm.errors import ContextTooLong
from cybernetics.llm.messages import Reasoning, Reply, estimate_tokens
from cybernetics.llm.providers.base import LISTING_TIMEOUT_SECONDS, Attempt, Provider
from cybernetics.llm.tally import Json

# These refuse `max_tokens`, even through a gateway. Other servers may ignore its successor, `max_completion_tokens`.
_OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
# What Google documents for a call that Gemini did not make, and so did not sign.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAI(Provider):
    def build_model(self, name: str) -> Model:
        if self.endpoint.protocol != Kind.OPENAI:
            return self.chat_model(name, self.endpoint.url)
        profile = OpenAIModelProfile(json_schema_transformer=None)
        if not re.match(r"gpt-(\d|oss)", name):  # a deployment's name does not show whether its model reasons
            profile["openai_supports_encrypted_reasoning_content"] = True
        # The history is ours to keep; reasoning comes back encrypted instead.
        settings = OpenAIResponsesModelSettings(openai_store=False)
        provider = OpenAIProvider(openai_client=self._client(self.endpoint.url))
        return OpenAIResponsesModel(name, provider=provider, profile=profile, settings=settings)

    def chat_model(self, name: str, url: str) -> Model:
        # Not pydantic-ai's guess from the model's name: what a server takes is learnt from its refusals.
        profile = OpenAIModelProfile(
            json_schema_transformer=InlineDefsJsonSchemaTransformer if "gemini" in name.lower() else None,
            openai_chat_supports_max_completion_tokens=bool(_OPENAI_REASONING_MODEL.match(name)),
        )
        provider = OpenAICompatibleProvider("chat", openai_client=self._client(url), profile=lambda name: profile)
        return OpenAIChatModel(name, provider=provider)

    def _client(self, url: str) -> AsyncOpenAI:
        return AsyncOpenAI(base_url=url, api_key="none", http_client=self.http, max_retries=0)

    async def model_names(self) -> list[str]:
        listing = (await self.http.get(f"{self.endpoint.url}/models")).json()
        names = [model["id"] for model in (listing if isinstance(listing, list) else listing["data"] or [])]
        if self.endpoint.kind == Kind.AZURE:  # it lists what could be deployed, and not the deployments
            return []
        return [name.removeprefix("models/") if name.startswith("models/gem") else name for name in names]

    async def ask(self, attempt: Attempt) -> ModelResponse:
        response = await super().ask(attempt)
        # Ollama drops what does not fit, with no error. It names a model's window only once the model is loaded.
        window = await self._ollama_window(attempt.name) if self.endpoint.kind == Kind.OLLAMA else None
        if window and estimate_tokens(attempt.prompt) > window:
            raise ContextTooLong(f"Ollama reads only {window:,} tokens. Start it with a larger OLLAMA_CONTEXT_LENGTH.")
        return response

    async def _ollama_window(self, name: str) -> int | None:
        """Returns None if the server does not say, as an old one and Ollama's cloud do not."""
        with suppress(httpx2.HTTPError, TimeoutError, ValueError, LookupError, TypeError):
            async with asyncio.timeout(LISTING_TIMEOUT_SECONDS):
                loaded = (await self._network.get(f"{self.endpoint.url.removesuffix('/v1')}/api/ps")).json()["models"]
            windows = {each["name"].removesuffix(":latest"): each["context_length"] for each in loaded}
            return int(windows[name.removesuffix(":latest")])
        return None

    def adjust_chat(self, body: Json, attempt: Attempt) -> None:
        name, refused, messages = attempt.name.lower(), attempt.refused, body["messages"]
        if "max_tokens" in refused and "max_tokens" in body:
            body["max_completion_tokens"] = body["max_tokens"]
        if "stream" in refused:
            body.pop("stream_options", None)
        if "claude" in name and "cache_control" not in refused:
            _mark_for_caching(messages)
        is_deepseek = self.endpoint.kind == Kind.DEEPSEEK
        needs_reasoning = is_deepseek or any("reasoning_content" in message for message in messages)
        replies = [message for message in attempt.prompt.messages if isinstance(message, Reply)]
        for reply, message in zip(replies, [each for each in messages if each["role"] == "assistant"], strict=True):
            for part in reply.parts:
                if isinstance(part, Reasoning) and part.details and "reasoning_details" in part.details:
                    message["reasoning_details"] = part.details["reasoning_details"]
            # DeepSeek and Kimi refuse a call without this field, and Gemini one without a signature, whoever made it.
            if reply.calls and needs_reasoning:
                message["reasoning_content"] = message.get("reasoning_content") or " "
            if reply.calls and "gemini" in name and "extra_content" not in refused:
                message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        if is_deepseek and body.get("reasoning_effort") == "none":
            del body["reasoning_effort"]
            body["thinking"] = {"type": "disabled"}
        elif is_deepseek and "tools" in body and name != "deepseek-chat":  # the others think, and cannot be forced
            body["tool_choice"] = "auto"


def _mark_for_caching(messages: list[Json]) -> None:
    """Claude caches only what is marked, behind a gateway too."""
    for message in (messages[0], messages[-1]):
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        if texts := [part for part in message["content"] or [] if part["type"] == "text"]:
            texts[-1]["cache_control"] = {"type": "ephemeral"}
