"""Recognises a secret in text and JSON, however it was escaped, and knows every column that could hold one."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from django.apps import apps
from django.db import models
from django.db.models.functions import Cast
from django.db.models.lookups import Contains
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Invalid
from cybernetics.masking import storable
from cybernetics.models import Organisation

REPLACEMENT = "[redacted]"
SHORTEST = 8
LONGEST = 10_000
# A tool's JSON output, inside a call's arguments, inside a stored message.
ESCAPE_DEPTH = 3
FIELD_NAME = re.compile("[A-Za-z_]+")


class Secret:
    def __init__(self, given: str) -> None:
        whole = limits.required("secret", storable(given).removeprefix("\ufeff").replace("\r\n", "\n"), LONGEST)
        if len(whole) < SHORTEST or whole in REPLACEMENT:
            raise Invalid(
                _("A secret needs at least %(least)s characters, or ordinary text would be replaced too.")
                % {"least": SHORTEST}
            )
        # A diff or a numbered listing puts something before each line, so each is also looked for by itself.
        lines = {line.strip() for line in whole.split("\n") if len(line.strip()) >= SHORTEST}
        forms = {form for text in {whole, whole.replace("\n", "\r\n"), *lines} for form in _escaped(text)}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
        plain = max(re.findall("[A-Za-z0-9]*", whole), key=len)
        self.hint = "" if "\n" in whole else plain[: min(len(whole) // 2, 8)]
        """What every form of it contains. Never all of it, since a database may log its queries."""

    def is_in(self, value: Any) -> bool:
        return bool(self._pattern.search(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)))

    def removed_from(self, value: Any) -> Any:
        """Text, or JSON with text anywhere in it. Keys that look like field names stay, or the rest is unreadable."""
        if isinstance(value, str):
            return self._pattern.sub(REPLACEMENT, value)
        if isinstance(value, list):
            return [self.removed_from(item) for item in value]
        if isinstance(value, dict):
            return {
                key if FIELD_NAME.fullmatch(key) else self.removed_from(key): self.removed_from(item)
                for key, item in value.items()
            }
        return value

    def suspects(self, rows: models.QuerySet[Any], column: str) -> models.QuerySet[Any]:
        return rows.filter(Contains(Cast(column, models.TextField()), self.hint))


def text_columns(organisation: Organisation) -> Iterator[tuple[models.QuerySet[Any], "models.Field[Any, Any]"]]:
    """Found from the models, so that a column added later is covered."""
    for model in apps.get_models():
        if model._meta.proxy or not (path := path_to(Organisation, model)):
            continue
        rows = model._base_manager.filter(**{path: organisation.pk}).order_by()
        for field in model._meta.concrete_fields:
            if isinstance(field, models.CharField | models.TextField | models.JSONField) and not field.choices:
                yield rows, field


def path_to(owner: type[models.Model], model: type[models.Model]) -> str | None:
    """The shortest lookup along required foreign keys."""
    queue: deque[tuple[type[models.Model], str]] = deque([(model, "")])
    seen = {model}
    while queue:
        current, path = queue.popleft()
        if current is owner:
            return f"{path}pk"
        for field in current._meta.concrete_fields:
            if isinstance(field, models.ForeignKey) and not field.null and field.related_model not in seen:
                seen.add(field.related_model)
                queue.append((field.related_model, f"{path}{field.name}__"))
    return None


def _escaped(text: str) -> set[str]:
    forms = {text}
    for _level in range(ESCAPE_DEPTH):
        forms |= {json.dumps(form, ensure_ascii=ascii)[1:-1] for form in forms for ascii in (True, False)}
    return forms | {form.replace("/", "\\/") for form in forms} | {quote(text, safe="")}
