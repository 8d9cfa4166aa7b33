"""What the fields of an event's data are called, and how their values are said. The words are the settings pages'."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from django.apps import apps
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise
from pydantic.alias_generators import to_snake

from gate.setting_labels import BLANKS, CHOICES, SECTIONS
from relay.models import Topic

# An event's data has the fields of the model that its type begins with, or of these.
MODELS = {"agent": "outsideagent", "member": "membership", "price": "modelprice", "routine": "goal"}
# Fields that no model has, or whose name there needs its page around it.
LABELS = {
    "added": _("Added"),
    "address": _("From the address"),
    "api_url": _("API address"),
    "auto_confirm": _("Proof at which goals are confirmed with no person"),
    "changed": _("Changed"),
    "cron": _("Schedule, in cron notation"),
    "deliver_on": _("When work is pushed"),
    "expires_at": _("Expires"),
    "forge": _("Hosted on"),
    "goals": _("Goals"),
    "hosts": _("Sites it may reach"),
    "isolate_goals": _("A goal’s work reaches the workspace only when a person confirms it"),
    "jobs": _("CI jobs"),
    "key_changed": _("A new key was entered"),
    "label": _("Issue label"),
    "method": _("Signed in with"),
    "override": _("Control mode, in which even a question becomes a goal"),
    "paths": _("Paths"),
    "prove_pull_requests": _("Prove every open pull request"),
    "removed": _("Removed"),
    "replaced": _("Replaced"),
    "reviews": _("Reviews"),
    "roots": _("Folders"),
    "secret": _("Kept secret"),
    "sign_off": _("Add the author’s Signed-off-by line to commits"),
    "tests": _("Tests"),
    "token_changed": _("A new token was entered"),
    "url": _("URL"),
    "usd": _("US dollars"),
    "value_changed": _("A new value was entered"),
    "warnings": _("Warnings"),
    "watch": _("Starts a goal only when its checks fail"),
}


class Field(NamedTuple):
    label: StrOrPromise
    choices: Mapping[Any, StrOrPromise] = {}
    help: StrOrPromise = ""
    is_known: bool = True

    def change(self, before: Any, after: Any) -> Iterator[str]:
        """Yields the lines that tell of a change. What a list gained comes first, so that nothing can bury it."""
        quoted = {value: f"“{label}”" if value else label for value, label in self.choices.items()}
        said = {"label": self.label, "before": spoken(before, quoted), "after": spoken(after, quoted)}
        if isinstance(before, list) and isinstance(after, list) and before:
            if added := [each for each in after if each not in before]:
                yield gettext("“{label}” now has {added}.").format(**said, added=spoken(added, quoted))
            if removed := [each for each in before if each not in after]:
                yield gettext("“{label}” no longer has {removed}.").format(**said, removed=spoken(removed, quoted))
        yield gettext("“{label}” changed from {before} to {after}.").format(**said)
        if self.help:
            yield gettext("About this setting: {help}").format(help=self.help)


def field_of(event_type: str, name: str) -> Field:
    """Returns a field of an event's data. One with no label is called by its name, as “Hidden checks”."""
    family, name = event_type.partition(".")[0], to_snake(name)
    for section in SECTIONS:
        if family == "config" and (words := section.settings.get(name)):
            blanks = dict.fromkeys((None, ""), BLANKS[name]) if name in BLANKS else {}
            return Field(f"{section.title} › {words.label}", {**CHOICES.get(name, {}), **blanks}, words.help)
    if field := _model_fields(family).get(name):
        choices = dict(Topic.choices if name == "topics" else field.choices or ())
        return Field(LABELS.get(name) or capfirst(field.verbose_name), choices)
    return Field(LABELS.get(name) or gettext(capfirst(name.replace("_", " "))), is_known=name in LABELS)


def spoken(value: Any, choices: Mapping[Any, StrOrPromise] = {}) -> str:
    """Returns any JSON value in words."""
    if isinstance(value, dict):
        parts = [f"{name}: {spoken(each)}" for name, each in value.items() if each not in (None, "", [])]
        return f"({', '.join(parts)})" if parts else gettext("nothing")
    if isinstance(value, list):
        return ", ".join(spoken(each, choices) for each in value) or gettext("nothing")
    if isinstance(value, bool):
        return gettext("yes") if value else gettext("no")
    if value in (None, ""):
        return str(choices.get(value) or gettext("not set"))
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(choices.get(value, value))
    return text.replace("\n", " ↵ ")  # so that no value can pose as a line of its own


@cache
def _model_fields(family: str) -> dict[str, Any]:
    wanted = MODELS.get(family, family.replace("_", ""))
    if wanted in ("approval", "proposal", "round"):
        return {}  # their fields would only crowd the line
    models = [model for model in apps.get_models() if model._meta.model_name == wanted]
    return {field.name: field for model in models for field in model._meta.fields if not field.primary_key}
