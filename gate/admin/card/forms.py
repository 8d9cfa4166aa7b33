"""The card's fields, made from the settings' own types and limits."""

from typing import Any

from django import forms
from django.conf import settings as server
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.utils.functional import lazy
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel

from cybernetics.config import RoleModel, RoleName, Settings
from cybernetics.models import OutsideAgent
from cybernetics.web.admin_base import ActionForm
from cybernetics.web.forms import HiddenList, LinesField
from gate.catalogue import tools_of
from gate.setting_labels import BLANKS, CHOICES, SECTIONS, TOOL_LISTS, Words

DEFAULT = "*"  # no tool can have this name
DEFAULTS = Settings()
SCHEMAS = Settings.model_json_schema()["properties"]
DEFAULT_IS = _("Default ({value})")
PLAIN_NAME = _("Use up to 64 letters, digits, underscores and hyphens.")


def known_tools(organisation_id: int) -> dict[str, bool]:
    """Maps the name of each tool to whether it can change something."""
    return {name: tool.changes for name, tool in tools_of(organisation_id).items()} | {"ask_user_question": False}


class ToolListField(forms.MultipleChoiceField):
    """Cleans to None for the default, which is not the same as ticking nothing."""

    widget = forms.CheckboxSelectMultiple
    hidden_widget = HiddenList

    def __init__(self, default: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.default = default
        self.widget.attrs["data-default"] = " ".join(default)

    def offer(self, known: list[str], stored: list[str] | None) -> list[str]:
        """Sets the choices, and returns those to tick. A stored name stays, even if its tool has gone."""
        gone = {name: _("%(name)s (not a known tool)") % {"name": name} for name in stored or [] if name not in known}
        default = {DEFAULT: _("Default")} if self.default else {}
        self.choices = list((default | {name: name for name in known} | gone).items())
        return [*default, *self.default] if stored is None else stored

    def valid_value(self, value: str) -> bool:
        """A tool may have gone since the page was shown. The action tests that it is a name."""
        return True

    def to_python(self, value: Any) -> list[str]:
        return [name for name in super().to_python(value) or [] if name]

    def clean(self, value: Any) -> list[str] | None:
        names: list[str] = super().clean(value)
        if DEFAULT not in names:
            return names
        if set(names) not in ({DEFAULT}, {DEFAULT, *self.default}):
            raise forms.ValidationError(_("Choose either the default or a list of your own."))
        return None


def model_input() -> forms.TextInput:
    return forms.TextInput({"class": "vTextField", "data-model": True, "autocomplete": "off", "spellcheck": "false"})


def _validators(name: str) -> list[Any]:
    """Returns the setting's limits as validators, so that every fault shows beside its own field."""
    schema = SCHEMAS[to_camel(name)]
    rules = schema.get("anyOf", [schema])[0]
    kinds = {"minimum": MinValueValidator, "exclusiveMinimum": _Above, "maximum": MaxValueValidator}
    found: list[Any] = [kind(rules[rule]) for rule, kind in kinds.items() if rule in rules]
    if name == "tool_name":
        found.append(RegexValidator(rules["pattern"], PLAIN_NAME))
    return found


class _Above(MinValueValidator):
    message = _("Ensure this value is greater than %(limit_value)s.")

    def compare(self, a: Any, b: Any) -> bool:
        return bool(a <= b)


def _field(name: str, words: Words) -> forms.Field:
    default = getattr(DEFAULTS, name)
    help_text = lazy(format_html, SafeString)("{} <code>{}</code>", words.help, to_camel(name))
    options: dict[str, Any] = {"label": words.label, "help_text": help_text, "required": False}
    options["validators"] = _validators(name)
    if name in TOOL_LISTS:
        return ToolListField(default, **options)
    if name in CHOICES:
        blank = format_lazy(DEFAULT_IS, value=BLANKS.get(name) or CHOICES[name][default])
        return forms.ChoiceField(choices=[("", blank), *CHOICES[name].items()], **options)
    if name.endswith("_model"):
        return forms.CharField(widget=model_input(), **options)
    if isinstance(default, bool):
        return forms.BooleanField(**options)
    if isinstance(default, list):
        return LinesField(label=words.label, help_text=help_text)
    if isinstance(default, str):
        return forms.CharField(
            widget=forms.TextInput({"placeholder": format_lazy(DEFAULT_IS, value=default)}), **options
        )
    # A number input would send what it cannot read as blank, and so restore the default without a word.
    unset = BLANKS.get(name, default)
    placeholder = _("No limit") if unset is None else format_lazy(DEFAULT_IS, value=unset)
    widget = forms.TextInput({"inputmode": "decimal", "placeholder": placeholder})
    return (forms.FloatField if name.endswith(("_usd", "_minutes")) else forms.IntegerField)(widget=widget, **options)


class _SettingsForm(ActionForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        known = list(known_tools(self.instance.pk))
        for name, field in self.fields.items():
            stored = self.instance.values.get(to_camel(name))
            if isinstance(field, ToolListField):
                stored = field.offer(known, stored)
            elif stored is None and isinstance(field, forms.BooleanField):
                stored = getattr(DEFAULTS, name)
            self.initial[name] = int(stored) if isinstance(stored, float) and stored.is_integer() else stored
        agents: Any = self.fields["task_agent"]
        agents.choices = [*agents.choices, *((name, name) for name in OutsideAgent.names())]
        self.fields["session_model"].widget.attrs["placeholder"] = server.DEFAULT_MODEL or "provider/model"

    @property
    def changes(self) -> dict[str, Any]:
        """By camelCase key, with None for what was blanked."""
        return {to_camel(name): None if value == "" else value for name, value in super().changes.items()}


SettingsForm: Any = type(
    "SettingsForm",
    (_SettingsForm,),
    {name: _field(name, words) for section in SECTIONS for name, words in section.settings.items()},
)


class RoleForm(ActionForm):
    SPELLING = {
        "name": RegexValidator(
            TypeAdapter(RoleName).json_schema()["pattern"],
            _("Begin with a letter or digit. After it, spaces, dots, underscores and hyphens are allowed too."),
        ),
        "provider": RegexValidator(RoleModel.model_json_schema()["properties"]["provider"]["pattern"], PLAIN_NAME),
    }

    class Meta:
        widgets = {
            "name": forms.TextInput({"list": "role-names", "autocomplete": "off"}),
            "provider": forms.TextInput({"list": "provider-names", "autocomplete": "off", "data-provider": True}),
            "model": model_input(),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, validator in self.SPELLING.items():
            self.fields[name].validators.append(validator)
