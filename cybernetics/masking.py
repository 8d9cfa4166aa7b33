"""Makes text safe to store and to send: no known secret in it, and nothing that a database refuses."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

from django.apps import apps
from django.conf import settings
from django.db.models import QuerySet, Value

from cybernetics.encryption import decrypt

T = TypeVar("T")

MASK = "[masked]"
# Local servers are given keys such as "none" or "ollama"; masking those would garble ordinary text.
SHORTEST_SECRET = 12
# What a person has called a secret is masked from this length on, and refused below it.
SHORTEST_DECLARED = 6
SECRET_FIELDS = ("encrypted_key", "encrypted_url")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

unstored_secrets: set[str] = set()
"""Those that a terminal run was given, which only its own process knows."""
declared_secrets: set[str] = set()
"""The boards' secrets that this process has read, for its logs to mask however short they are."""


def storable(text: str) -> str:
    return text if text.isascii() and "\x00" not in text else UNSTORABLE.sub("\ufffd", text)


def visible(text: str) -> str:
    """Spells out characters that hide or reorder text, so that a command reads as what it does."""
    return UNSEEN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def shortened(text: str, length: int) -> str:
    """The first `length` characters, with an ellipsis if some are left out. Mask the text first."""
    return text if len(text) <= length else f"{text[: length - 1]}…"


def shortened_at_word(text: str, length: int) -> str:
    """The text on one line, shortened by whole words unless the first is too long. Mask the text first."""
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[:length].rpartition(' ')[0] or line[: length - 1]}…"


def ending(text: str, length: int) -> str:
    """The last `length` characters, with an ellipsis if some are left out. Mask the text first."""
    return text if len(text) <= length else f"…{text[1 - length :]}"


def server_secrets() -> set[str]:
    return {
        settings.SECRET_KEY,
        settings.METRICS_TOKEN,
        settings.OIDC_CLIENT_SECRET,
        settings.DATABASES["default"].get("PASSWORD") or "",
        unquote(urlsplit(settings.REDIS_URL).password or ""),
        *(provider["api_key"] for provider in settings.SERVER_PROVIDERS.values()),
    }


def _stored_secrets(organisation_id: int) -> QuerySet[Any, tuple[Any, ...]]:
    holders = [(model, name) for model in apps.get_models() for name in SECRET_FIELDS if hasattr(model, name)]
    first, *others = (
        model._default_manager.filter(organisation_id=organisation_id)
        .order_by()
        .values_list(name, Value(int(hasattr(model, "holds_declared_secrets"))))
        for model, name in holders
    )
    return first.union(*others)


def _spellings(secret: str) -> set[str]:
    """A secret of several lines is also printed on one line, as JSON, or a line at a time."""
    whole = secret.strip()
    lines = {line.strip() for line in whole.splitlines() if len(line.strip()) >= SHORTEST_SECRET}
    spellings = {whole, " ".join(whole.split()), json.dumps(whole)[1:-1], *lines}
    return spellings if len(whole) >= SHORTEST_DECLARED else set()


@dataclass(frozen=True)
class Masker:
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """The longest first, since one may contain another."""

    @classmethod
    def of(cls, organisation_id: int) -> Self:
        """The server's secrets, and every credential that the organisation keeps in one of `SECRET_FIELDS`."""
        keys, declared = server_secrets(), set(unstored_secrets)
        for stored, is_declared in _stored_secrets(organisation_id):
            (declared if is_declared else keys).add(decrypt(stored))
        declared_secrets.update(declared)
        return cls.knowing(keys, declared)

    @classmethod
    def knowing(cls, keys: set[str], declared: Iterable[str] = ()) -> Self:
        return cls(tuple(key for key in keys if len(key) >= SHORTEST_SECRET)).also(declared)

    def also(self, declared: Iterable[str]) -> Self:
        """A masker that knows these secrets too."""
        known = set(self.secrets).union(*map(_spellings, declared))
        return type(self)(tuple(sorted(known, key=len, reverse=True)))

    def clean(self, value: T) -> T:
        """Text, bytes, or JSON with text anywhere in it."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = storable(value)
            for secret in self.secrets:
                cleaned = cleaned.replace(secret, MASK)
        elif isinstance(value, bytes):
            for secret in self.secrets:
                cleaned = cleaned.replace(secret.encode(), MASK.encode())
        elif isinstance(value, list):
            cleaned = [self.clean(item) for item in value]
        elif isinstance(value, dict):
            cleaned = {self.clean(key): self.clean(item) for key, item in value.items()}
        return cleaned  # type: ignore[no-any-return]


class StreamMasker:
    """Masks bytes that arrive in chunks. It holds back an end that may be the start of a secret, until more comes."""

    def __init__(self, masker: Masker, *, keep_lines: bool = False) -> None:
        self._held = {secret.encode(): b"" for secret in masker.secrets}
        self._keep_lines = keep_lines  # a secret of several lines leaves as many, so that line numbers stay true

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Returns what can be passed on now, masked. After the `last` chunk, nothing is held back."""
        for secret, held in self._held.items():
            lines = secret.count(b"\n") if self._keep_lines else 0
            data = (held + data).replace(secret, MASK.encode() + b"\n" * lines)
            start = len(data) if last else _start_of_unfinished(secret, data)
            data, self._held[secret] = data[:start], data[start:]
        return data


def _start_of_unfinished(secret: bytes, data: bytes) -> int:
    """Where `data` ends with the start of `secret`, or else its length."""
    position = data.find(secret[:1], max(len(data) - len(secret) + 1, 0))
    while position != -1 and not secret.startswith(data[position:]):
        position = data.find(secret[:1], position + 1)
    return len(data) if position == -1 else position
