"""The kinds that speak through OpenAI's SDK."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from openai import AsyncOpenAI, Omit
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from cybernetics.llm.providers.base import Provider

# These refuse `max_tokens`, even through a gateway. Other servers may ignore its successor, `max_completion_tokens`.
_OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        """The SDK's own include the organisation, project and headers that it finds in the environment."""
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "Authorization": f"Bearer {self.api_key}",
        }


def _sending_as_is(create: Callable[..., Any], history: str) -> Callable[..., Any]:
    """Move the history and the tools, already plain JSON, to `extra_body`.

    The SDK walks every other argument against its type hints, at a cost that grows with the history.
    """

    def create_as_is(**arguments: Any) -> Any:
        bulky = {name: arguments[name] for name in (history, "tools") if arguments.get(name)}
        extra_body = bulky | (arguments.get("extra_body") or {})
        return create(**arguments | {name: [] for name in bulky} | {"extra_body": extra_body})

    return create_as_is


class _OpenAISDK(Provider):
    @cached_property
    def client(self) -> AsyncOpenAI:
        client = _Client(
            base_url=self.endpoint.url, api_key=self.api_key, http_client=self.http, timeout=self.timeout, max_retries=0
        )
        resource: Any
        for resource, history in ((client.chat.completions, "messages"), (client.responses, "input")):
            resource.create = _sending_as_is(resource.create, history)
        return client

    def effort_settings(self, effort: str) -> ModelSettings:
        return cast(ModelSettings, {"openai_reasoning_effort": effort})

    async def model_names(self) -> list[str]:
        return [model.id for model in (await self.client.models.list()).data]


class Responses(_OpenAISDK):
    def build_model(self, name: str) -> Model:
        return OpenAIResponsesModel(
            name,
            provider=OpenAIProvider(openai_client=self.client),
            profile=OpenAIModelProfile(json_schema_transformer=None),
            # The history is ours to keep; reasoning comes back encrypted instead.
            settings=OpenAIResponsesModelSettings(openai_store=False),
        )


class ChatCompletions(_OpenAISDK):
    def build_model(self, name: str) -> Model:
        profile = OpenAIModelProfile(
            json_schema_transformer=None,
            openai_chat_supports_max_completion_tokens=bool(_OPENAI_REASONING_MODEL.match(name)),
            openai_chat_streaming_requires_finish_reason=True,
            # A gateway may accept what OpenAI's own server would not.
            openai_chat_function_tools_require_reasoning_off=False,
        )
        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=self.client), profile=profile)


class DeepSeek(_OpenAISDK):
    def build_model(self, name: str) -> Model:
        profile = OpenAIModelProfile(json_schema_transformer=None, openai_chat_streaming_requires_finish_reason=True)
        return OpenAIChatModel(name, provider=DeepSeekProvider(openai_client=self.client), profile=profile)
