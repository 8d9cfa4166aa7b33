"""Anthropic's Messages API."""

from functools import cached_property

from anthropic import AsyncAnthropic, Omit
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from cybernetics.llm.providers.base import HEADERS, Provider

_API_VERSION = "2023-06-01"
_LARGEST_PAGE = 1000


class _Client(AsyncAnthropic):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        return {**HEADERS, **self.auth_headers, "anthropic-version": _API_VERSION}


class Anthropic(Provider):
    @cached_property
    def client(self) -> AsyncAnthropic:
        return _Client(
            base_url=self.endpoint.url.removesuffix("/v1"),  # the SDK adds it
            api_key=self.api_key,
            http_client=self.http,
            timeout=self.timeout,
            max_retries=0,
            open_telemetry=False,
        )

    def build_model(self, name: str) -> Model:
        return AnthropicModel(
            name,
            provider=AnthropicProvider(anthropic_client=self.client),
            profile=ModelProfile(json_schema_transformer=None),
            settings=AnthropicModelSettings(
                anthropic_cache_instructions=True, anthropic_cache_tool_definitions=True, anthropic_cache_messages=True
            ),
        )

    async def model_names(self) -> list[str]:
        return [model.id for model in (await self.client.models.list(limit=_LARGEST_PAGE)).data]
