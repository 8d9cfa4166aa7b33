"""The kinds that speak through OpenAI's SDK."""

import re
from functools import cached_property

from openai import AsyncOpenAI, Omit
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai import OpenAIProvider

from cybernetics.llm.providers.base import HEADERS, Provider

# These refuse `max_tokens`, even through a gateway. Other servers may ignore its successor, `max_completion_tokens`.
_OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        return {**HEADERS, "Authorization": f"Bearer {self.api_key}"}


class _OpenAISDK(Provider):
    @cached_property
    def client(self) -> AsyncOpenAI:
        return _Client(
            base_url=self.endpoint.url, api_key=self.api_key, http_client=self.http, timeout=self.timeout, max_retries=0
        )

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
