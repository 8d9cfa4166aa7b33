"""Where a model is served, and in which protocol."""

from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    OPENAI = "openai"  # the Responses API
    OPENAI_COMPATIBLE = "openai-compatible"  # Chat Completions: Ollama, vLLM, llama.cpp
    ANTHROPIC = "anthropic"
    DEEPSEEK = "deepseek"


# A compatible server has no default: its key must not go to OpenAI because its URL was left out.
_DEFAULT_URLS = {
    Kind.OPENAI: "https://api.openai.com/v1",
    Kind.ANTHROPIC: "https://api.anthropic.com",
    Kind.DEEPSEEK: "https://api.deepseek.com",
}


@dataclass(frozen=True)
class Endpoint:
    """All that a request is made from. No key, header or base URL is taken from the environment."""

    kind: Kind
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    allow_private: bool = True

    @property
    def url(self) -> str:
        return self.base_url.strip().rstrip("/") or _DEFAULT_URLS.get(self.kind, "")
