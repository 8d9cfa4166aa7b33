"""From a model's name to the endpoint that serves it, with its price and context window."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from django.conf import settings as server
from django.utils.translation import gettext as _

from cybernetics import llm
from cybernetics.config import RoleModel, Settings
from cybernetics.errors import Interrupted
from cybernetics.models import ModelPrice, Provider

AGENT_ROLES = ("default", "verify", "triage")
ASSUMED_CONTEXT_TOKENS = 64_000
OUTPUT_TOKENS = 32_000  # reasoning counts toward the limit, and OpenAI advises leaving it 25,000
PROBE_TOKENS = 6000  # more than the 4,096 that Ollama takes by default
PROBE_SECONDS = 60


@dataclass(frozen=True)
class Model:
    name: str
    """As `provider/model`."""
    complete: Callable[..., llm.Reply] = field(compare=False)
    """Takes a prompt and the keywords of `llm.complete`."""
    price: llm.Price | None
    context_tokens: int
    endpoint: llm.Endpoint | None = None
    """The demo's scripted model has none."""

    def output_tokens(self, settings: Settings, window: int | None = None) -> int:
        """The limit to ask for. `window` is for a caller that uses less than the model's whole context."""
        window = window or self.context_tokens
        wanted = settings.max_output_tokens or OUTPUT_TOKENS
        return min(wanted, window // 2 if window >= ASSUMED_CONTEXT_TOKENS else max(window // 4, 1024))


def server_endpoints() -> dict[str, llm.Endpoint]:
    endpoints = {}
    for name, given in server.SERVER_PROVIDERS.items():
        if given["api_key"] or given["base_url"]:
            chat = name == "openai" and given["base_url"] and server.OPENAI_PROTOCOL == "chat"
            kind = llm.Kind.OPENAI_COMPATIBLE if chat else llm.Kind(name)
            endpoints[name] = llm.Endpoint(kind, given["base_url"], given["api_key"], machine_credentials=True)
    return endpoints


class Catalogue:
    """The models that one organisation can name."""

    def __init__(self, organisation_id: int, settings: Settings) -> None:
        self.organisation_id, self.settings = organisation_id, settings
        self.own = {provider.name: provider for provider in Provider.objects.filter(organisation=organisation_id)}
        # An organisation's provider replaces the server's whole, so a server key never meets an organisation's URL.
        self.endpoints = server_endpoints() | {name: provider.endpoint for name, provider in self.own.items()}

    @property
    def session_name(self) -> str:
        return self.settings.session_model or server.DEFAULT_MODEL

    def problem(self) -> str:
        """Why no agent can run, or nothing."""
        if not self.session_name:
            return _(
                "No model is connected. Set CYBERNETICS_MODEL (such as openai/NAME) and that provider's key "
                "(OPENAI_API_KEY, OPENAI_BASE_URL, ANTHROPIC_API_KEY, GEMINI_API_KEY…), or add a provider and a "
                "session model in the organisation's settings."
            )
        provider, _slash, model = self.session_name.partition("/")
        if provider not in self.endpoints or not model:
            return _(
                "The session model “%(model)s” names no provider that exists. Write it as provider/model, and set "
                "that provider's key. Providers that exist: %(providers)s."
            ) % {"model": self.session_name, "providers": ", ".join(sorted(self.endpoints)) or _("none")}
        return ""

    def split(self, name: str) -> tuple[str, str]:
        """Model names contain slashes too, so the first segment is a provider only if one of that name exists."""
        provider, _slash, model = name.partition("/")
        if model and provider in self.endpoints:
            return provider, model
        return self.session_name.partition("/")[0], name

    def choice(self, agent: str, task_role: str = "default") -> tuple[str, str]:
        """The provider and model for `agent`: session, task, verify, exam, ruling or triage."""
        settings = self.settings
        verifier: list[RoleModel | str | None] = [settings.verify_agent_model, settings.roles.get("verify")]
        named = settings.roles.get(task_role) if task_role not in AGENT_ROLES else None
        candidates: dict[str, list[RoleModel | str | None]] = {
            "session": [],
            "task": [named, settings.task_agent_model, settings.roles.get("default")],
            "verify": verifier,
            "exam": [settings.exam_agent_model, *verifier],
            "ruling": verifier,
            "triage": [settings.triage_agent_model, settings.roles.get("triage")],
        }
        for candidate in candidates[agent]:
            if isinstance(candidate, RoleModel) and candidate.model:
                return (candidate.provider, candidate.model) if candidate.provider else self.split(candidate.model)
            if isinstance(candidate, str) and candidate:
                return self.split(candidate)
        return self.split(self.session_name)

    def model(self, provider: str, name: str) -> Model:
        if provider not in self.endpoints:
            raise llm.ModelUnavailable("unknown-provider", self.problem() or f"There is no provider “{provider}”.")
        endpoint = self.endpoints[provider]
        prices = ModelPrice.objects.filter(organisation=self.organisation_id, model=f"{provider}/{name}")
        own = prices.values("input", "output", "cache_read", "cache_write").first()
        return Model(
            name=f"{provider}/{name}",
            complete=partial(llm.complete, endpoint, name),
            price=llm.Price(**own) if own else llm.known_price(endpoint.kind, name, endpoint.url),
            context_tokens=self._window(provider, name) or ASSUMED_CONTEXT_TOKENS,
            endpoint=endpoint,
        )

    def context_problem(self, provider: str, name: str) -> str:
        """Sends a compatible server one long prompt, to find out whether it reads less than it would be given.

        Ollama drops the excess with no error, and only its count of the prompt's tokens shows that.
        """
        endpoint, window = self.endpoints[provider], self.model(provider, name).context_tokens
        is_local = endpoint.kind in (llm.Kind.OPENAI_COMPATIBLE, llm.Kind.OLLAMA)
        if not is_local or llm.context_window(endpoint.kind, name, endpoint.url):
            return ""
        size, deadline = min(PROBE_TOKENS, window * 3 // 4), time.monotonic() + PROBE_SECONDS
        # A word is at least one token. The random start keeps a cache from hiding any of them.
        text = f"{secrets.token_hex(4)}{' word' * size}\nSay OK."
        prompt = llm.Prompt("", [llm.UserText(text=text)], max_output_tokens=16)
        try:
            read = llm.complete(endpoint, name, prompt, alive=lambda: time.monotonic() < deadline).usage.input_tokens
        except llm.ContextTooLong:
            found = f"it refused a prompt of {size:,} tokens"
        except llm.ModelError as error:
            return f"its context could not be tested. {error}"
        except Interrupted:
            return f"its context could not be tested: a prompt of {size:,} tokens took over {PROBE_SECONDS} seconds."
        else:
            if not size // 8 < read < size:  # far too few is no count of this prompt at all
                return ""
            found = f"it read only {read:,} tokens of a prompt of {size:,}, and gave no error"
        setting = "the provider's context window" if provider in self.own else "CYBERNETICS_CONTEXT_TOKENS"
        return (
            f"{found}, but agents count on {window:,}. Give the server more (for Ollama, OLLAMA_CONTEXT_LENGTH), "
            f"and set {setting} to what it has."
        )

    def _window(self, provider: str, name: str) -> int | None:
        endpoint = self.endpoints[provider]
        listed = llm.context_window(endpoint.kind, name, endpoint.url)
        if provider in self.own:
            return self.own[provider].context_tokens or listed
        if endpoint.kind == llm.Kind.OLLAMA:
            listed = server.OLLAMA_CONTEXT_TOKENS
        at_its_maker = not endpoint.base_url or endpoint.is_cloud or endpoint.kind == llm.Kind.AZURE
        # The variable is for a server of one's own, and must not shrink a model at its maker's.
        return listed if listed and at_its_maker else server.CONTEXT_TOKENS or listed
