"""What a request involves on every kind of endpoint."""

import asyncio
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache

import httpx2
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from cybernetics import network
from cybernetics.llm.endpoints import Endpoint
from cybernetics.llm.messages import Prompt, Reply
from cybernetics.llm.providers import failures, translation
from cybernetics.llm.providers.abilities import Abilities
from cybernetics.llm.providers.retries import Retries

DEFAULT_TIMEOUT_SECONDS = 600
CONNECT_TIMEOUT_SECONDS = 15
LISTING_TIMEOUT_SECONDS = 10

os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")


class Provider(ABC):
    """One endpoint and its open connections. Its coroutines run on the background loop only."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # Given no key, the SDKs look for one in the environment.
        self.api_key = endpoint.api_key.strip() or "none"
        self.timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
        self.http = network.async_client(allow_private=endpoint.allow_private)
        self.model = lru_cache(maxsize=64)(self.build_model)
        self._learnt: dict[str, Abilities] = {}

    @abstractmethod
    def build_model(self, name: str) -> Model: ...

    @abstractmethod
    def effort_settings(self, effort: str) -> ModelSettings: ...

    @abstractmethod
    async def model_names(self) -> list[str]: ...

    async def list_models(self) -> list[str]:
        try:
            async with asyncio.timeout(LISTING_TIMEOUT_SECONDS):
                return sorted(await self.model_names())
        except Exception as error:
            raise failures.explain(error, self.endpoint).error from None

    async def complete(self, name: str, prompt: Prompt, on_text: Callable[[str], None] | None = None) -> Reply:
        timeout = float(os.environ.get("CYBERNETICS_MODEL_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS)
        source = hashlib.sha256(f"{self.endpoint.kind} {self.endpoint.url} {name}".encode()).hexdigest()[:16]
        retries = Retries(patient=prompt.patient)
        abilities = known = self._learnt.get(name, Abilities())
        while True:
            sent = abilities.fit(prompt)
            try:
                async with asyncio.timeout(timeout):
                    response = await self._request(self.model(name), sent, source, on_text)
                if abilities != known:  # only an answer shows that the refusal was understood
                    self._learnt[name] = abilities.lasting()
                return translation.reply(response, sent, name, source)
            except Exception as error:  # the SDKs raise anything at all on an answer of the wrong shape
                failure = failures.explain(error, self.endpoint)
            if failure.unreadable_call and prompt.tools:
                # The model's mistake, not the server's fault: it goes back to the model like any malformed call.
                unread = ModelResponse([ToolCallPart("unreadable_call", failure.unreadable_call)])
                return translation.reply(unread, prompt, name, source)
            if fewer := abilities.after(failure, sent):
                abilities = fewer
            elif (delay := retries.delay_after(failure.error)) is not None:
                await asyncio.sleep(delay)
            else:
                # Raised out here so that the SDK's error, which may quote the key, is not chained to it.
                raise failure.error

    async def _request(
        self, model: Model, prompt: Prompt, source: str, on_text: Callable[[str], None] | None
    ) -> ModelResponse:
        messages = translation.history(prompt, source, model.system)
        parameters = translation.parameters(prompt)
        # The announcement explains system messages in mid-conversation, which a Prompt cannot hold.
        settings = ModelSettings(max_tokens=prompt.max_output_tokens, framing_announcement="never")
        if prompt.reasoning_effort:
            settings |= self.effort_settings(prompt.reasoning_effort)
        if on_text is None:
            return await model_request(
                model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
            )
        async with model_request_stream(
            model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
        ) as stream:
            async for _ in stream:
                on_text("\n\n".join(part.content for part in stream.get().parts if isinstance(part, TextPart)))
            response = stream.get()
        if not (response.finish_reason or (response.provider_details or {}).get("finish_reason")):
            raise httpx2.ReadError("the stream ended before the reply did")
        return response
