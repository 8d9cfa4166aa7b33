"""What the pages' forms and the admin's share: lists in text boxes, and where a refusal is shown."""

import re
from collections.abc import Container
from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _
from pydantic.alias_generators import to_snake

from cybernetics.errors import Refusal
from cybernetics.masking import storable

_NAMED = re.compile(r"(?P<before>[a-z][\w.-]*)(?:: |：)|(?P<subject>[a-z][A-Za-z]*)(?= )", re.ASCII)


def placed(refusal: Refusal, fields: Container[str]) -> tuple[str | None, str]:
    """The field that a refusal begins by naming, as in `baseUrl: …` or `url must…`, and what to say beside it."""
    message = str(refusal)
    if named := _NAMED.match(message):
        rest = ("" if named["before"] else _("This field")) + message[named.end() :]
        for part in (named["before"] or named["subject"]).split("."):
            for name in (part, to_snake(part), f"{part}s"):
                if name in fields:
                    return name, rest
    return None, message


def focus_first_error(form: forms.BaseForm) -> None:
    """So that a long page opens at the fault."""
    if name := next((name for name in form.fields if name in form.errors), None):
        form.fields[name].widget.attrs["autofocus"] = True


class HiddenList(forms.MultipleHiddenInput):
    def format_value(self, value: Any) -> list[str]:
        """With one blank entry, so that the page also carries that it showed an empty list."""
        return ["", *filter(None, value or [])]


class _Boxes(forms.Textarea):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        box, entries = super().render, value or []
        lines = box(name, "\n".join(entry for entry in entries if "\n" not in entry), attrs, renderer)
        label = _("And this, as one entry of several lines:")
        whole = [
            (label, box(f"{name}_whole_{index}", entry, {"rows": 4, "aria-label": label}, renderer))
            for index, entry in enumerate(entry for entry in entries if "\n" in entry)
        ]
        if not whole:
            return lines
        return format_html('<div class="boxes">{}{}</div>', lines, format_html_join("", "<small>{}</small>{}", whole))

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        whole = [data[key] for key in data if key.startswith(f"{name}_whole_")]
        return [*re.split(r"\r?\n", data.get(name, "")), *whole]


class LinesField(forms.Field):
    """A list of strings, one a line. One that has several lines, such as a script, gets a box of its own."""

    hidden_widget = HiddenList

    def __init__(self, *, rows: int = 4, style: str = "vLargeTextField", **options: Any) -> None:
        attributes = {"rows": rows, "class": style, "spellcheck": "false", "autocapitalize": "off"}
        super().__init__(required=False, widget=_Boxes(attributes), **options)

    def to_python(self, value: Any) -> list[str]:
        return [storable(entry).replace("\r\n", "\n").strip() for entry in value or [] if entry.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        as_shown = sorted(self.to_python(initial), key=lambda entry: "\n" in entry)
        return as_shown != self.to_python(data)
