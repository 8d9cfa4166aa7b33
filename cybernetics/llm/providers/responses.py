"""OpenAI's Responses API."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from openai import AsyncOpenAI, Omit
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings

from cybernetics.llm.providers.library import LibraryProvider


class _Client(AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | Omit]:
        """The SDK's own include the organisation, project and headers that it finds in the environment."""
        return {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "Authorization": f"Bearer {self.api_key}",
        }


def _sending_as_is(create: Callable[..., Any]) -> Callable[..., Any]:
    """Move the history and the tools, already plain JSON, to `extra_body`.

    The SDK walks every other argument against its type hints, at a cost that grows with the history.
    """

    def create_as_is(**arguments: Any) -> Any:
        bulky = {name: arguments[name] for name in ("input", "tools") if arguments.get(name)}
        extra_body = bulky | (arguments.get("extra_body") or {})
        return create(**arguments | {name: [] for name in bulky} | {"extra_body": extra_body})

    return create_as_is


class Responses(LibraryProvider):
    @cached_property
    def client(self) -> AsyncOpenAI:
        client = _Client(
            base_url=self.endpoint.url,
            api_key=self.api_key,
            http_client=self.http,
            timeout=self.http.timeout,
            max_retries=0,
        )
        resource: Any = client.responses
        resource.create = _sending_as_is(resource.create)
        return client

    def build_model(self, name: str) -> Model:
        return OpenAIResponsesModel(
            name,
            provider=OpenAIProvider(openai_client=self.client),
            profile=OpenAIModelProfile(json_schema_transformer=None),
            # The history is ours to keep; reasoning comes back encrypted instead.
            settings=OpenAIResponsesModelSettings(openai_store=False),
        )

    def effort_settings(self, effort: str) -> ModelSettings:
        return cast(ModelSettings, {"openai_reasoning_effort": effort})

    async def model_names(self) -> list[str]:
        return [model.id for model in (await self.client.models.list()).data]
