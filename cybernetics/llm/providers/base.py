"""What a request involves on every kind of endpoint."""

import asyncio
import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import httpx2

from cybernetics import network
from cybernetics.llm.endpoints import Endpoint
from cybernetics.llm.messages import Prompt, Reply, ToolCall, with_unique_call_ids
from cybernetics.llm.providers import failures, history
from cybernetics.llm.providers.abilities import Abilities
from cybernetics.llm.providers.retries import Retries
from cybernetics.llm.tokens import estimate_output_tokens, estimate_tokens

DEFAULT_TIMEOUT_SECONDS = 600
CONNECT_TIMEOUT_SECONDS = 15
LISTING_TIMEOUT_SECONDS = 10

OnText = Callable[[str], None] | None


class Provider(ABC):
    """One endpoint and its open connections. Its coroutines run on the background loop only."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # Given no key, the SDKs look for one in the environment.
        self.api_key = endpoint.api_key.strip() or "none"
        self.http = network.async_client(
            allow_private=endpoint.allow_private,
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),
            event_hooks={"response": [failures.raise_for_status]},
        )
        self._learnt: dict[str, Abilities] = {}

    @abstractmethod
    async def request(self, name: str, prompt: Prompt, abilities: Abilities, on_text: OnText) -> Reply:
        """One attempt. The reply has its parts and its usage as they came."""

    @abstractmethod
    async def model_names(self) -> list[str]: ...

    def warm_up(self) -> None:
        """Loads whatever the first request would have to."""
        return

    async def list_models(self) -> list[str]:
        try:
            async with asyncio.timeout(LISTING_TIMEOUT_SECONDS):
                return sorted(await self.model_names())
        except Exception as error:
            raise failures.explain(error, self.endpoint).error from None

    async def complete(self, name: str, prompt: Prompt, on_text: OnText = None) -> Reply:
        timeout = float(os.environ.get("CYBERNETICS_MODEL_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS)
        source = hashlib.sha256(f"{self.endpoint.kind} {self.endpoint.url} {name}".encode()).hexdigest()[:16]
        retries = Retries(patient=prompt.patient)
        abilities = known = self._learnt.get(name, Abilities())
        while True:
            sent = abilities.fit(prompt)
            readable = None if abilities.stale_reasoning else source
            sent = replace(sent, messages=history.sendable(sent.messages, readable))
            try:
                async with asyncio.timeout(timeout):
                    reply = await self.request(name, sent, abilities, on_text)
                break
            except Exception as error:  # an answer of the wrong shape can raise anything at all
                failure = failures.explain(error, self.endpoint)
            if failure.unreadable_call and prompt.tools:
                # The model's mistake, not the server's fault: it goes back to the model like any malformed call.
                reply = Reply.of(calls=[ToolCall(id="", name="unreadable_call", arguments=failure.unreadable_call)])
                break
            if fewer := abilities.after(failure, sent):
                abilities = fewer
            elif (delay := retries.delay_after(failure.error)) is not None:
                await asyncio.sleep(delay)
            else:
                # Raised out here so that the SDK's error, which may quote the key, is not chained to it.
                raise failure.error
        if abilities != known:  # only an answer shows that the refusal was understood
            self._learnt[name] = abilities.lasting()
        counted = {
            "input_tokens": reply.usage.input_tokens or estimate_tokens(sent),
            "output_tokens": reply.usage.output_tokens or estimate_output_tokens(reply.parts),
        }
        return Reply(
            parts=with_unique_call_ids(reply.parts, prompt.messages),
            usage=reply.usage.model_copy(update=counted),
            model=name,
            truncated=reply.truncated or _ran_out(reply, sent),
            source=source,
            afresh=abilities.stale_reasoning,
        )


def _ran_out(reply: Reply, sent: Prompt) -> bool:
    """Some servers say of every reply with a call that it ended for that call, even one that was cut off."""
    spent = reply.usage.output_tokens >= sent.max_output_tokens
    return spent and any(history.json_object(call.arguments) is None for call in reply.calls)
