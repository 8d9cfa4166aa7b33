"""Makes text safe to store and to send: no known secret in it, and nothing that a database refuses."""

import re
from dataclasses import dataclass
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

from django.apps import apps
from django.conf import settings
from django.db.models import QuerySet

from cybernetics.encryption import decrypt
from cybernetics.jobs.prepared import prepared

T = TypeVar("T")

MASK = "[masked]"
# Local servers are given keys such as "none" or "ollama"; masking those would garble ordinary text.
SHORTEST_SECRET = 12
SECRET_FIELDS = ("encrypted_key", "encrypted_url")
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def server_secrets() -> set[str]:
    return {
        settings.SECRET_KEY,
        settings.METRICS_TOKEN,
        settings.OIDC_CLIENT_SECRET,
        settings.DATABASES["default"].get("PASSWORD") or "",
        unquote(urlsplit(settings.REDIS_URL).password or ""),
        *(provider["api_key"] for provider in settings.SERVER_PROVIDERS.values()),
    }


@prepared
def _stored_secrets(organisation_id: int) -> QuerySet[Any, tuple[Any, ...]]:
    holders = [(model, name) for model in apps.get_models() for name in SECRET_FIELDS if hasattr(model, name)]
    first, *others = (
        model._default_manager.filter(organisation_id=organisation_id).order_by().values_list(name)
        for model, name in holders
    )
    return first.union(*others)


@dataclass(frozen=True)
class Masker:
    secrets: tuple[str, ...]

    @classmethod
    def of(cls, organisation_id: int) -> Self:
        """The server's secrets, and every credential that the organisation keeps in one of `SECRET_FIELDS`."""
        return cls.knowing({*server_secrets(), *(decrypt(stored) for (stored,) in _stored_secrets(organisation_id))})

    @classmethod
    def knowing(cls, known: set[str]) -> Self:
        return cls(tuple(sorted((key for key in known if len(key) >= SHORTEST_SECRET), key=len, reverse=True)))

    def clean(self, value: T) -> T:
        """Text, or JSON with text anywhere in it."""
        cleaned: Any = value
        if isinstance(value, str):
            cleaned = storable(value)
            for secret in self.secrets:
                cleaned = cleaned.replace(secret, MASK)
        elif isinstance(value, list):
            cleaned = [self.clean(item) for item in value]
        elif isinstance(value, dict):
            cleaned = {self.clean(key): self.clean(item) for key, item in value.items()}
        return cleaned  # type: ignore[no-any-return]
