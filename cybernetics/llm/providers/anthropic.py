"""Anthropic's Messages API."""

from functools import cached_property
from typing import cast

from anthropic import AsyncAnthropic
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.settings import ModelSettings, ThinkingEffort

from cybernetics.llm.providers.library import LibraryProvider

_LARGEST_PAGE = 1000


class Anthropic(LibraryProvider):
    @cached_property
    def client(self) -> AsyncAnthropic:
        client = AsyncAnthropic(
            base_url=self.endpoint.url.removesuffix("/v1"),  # the SDK adds it
            api_key=self.api_key,
            http_client=self.http,
            timeout=self.http.timeout,
            max_retries=0,
            open_telemetry=False,
        )
        # The SDK fills these from ANTHROPIC_CUSTOM_HEADERS, and has no option to stop it.
        client._custom_headers = {}
        return client

    def build_model(self, name: str) -> Model:
        return AnthropicModel(
            name,
            provider=AnthropicProvider(anthropic_client=self.client),
            profile=ModelProfile(json_schema_transformer=None),
            settings=AnthropicModelSettings(
                anthropic_cache_instructions=True, anthropic_cache_tool_definitions=True, anthropic_cache_messages=True
            ),
        )

    def effort_settings(self, effort: str) -> ModelSettings:
        return ModelSettings(thinking=False if effort == "none" else cast(ThinkingEffort, effort))

    async def model_names(self) -> list[str]:
        return [model.id for model in (await self.client.models.list(limit=_LARGEST_PAGE)).data]
