"""The known tools, the field that chooses among them, and what the gate makes of a choice."""

from typing import Any

from django import forms
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from cybernetics.config import Settings
from cybernetics.web.forms import HiddenList
from gate import policy
from gate.catalogue import tools_of
from gate.mcp.tools import closed_to_the_session_agent

DEFAULT = "*"  # no tool can have this name


def known_tools(organisation_id: int) -> dict[str, bool]:
    """By name: whether it can change something."""
    return {name: tool.changes for name, tool in tools_of(organisation_id).items()} | {"ask_user_question": False}


def preview(organisation_id: int, settings: Settings) -> str:
    tools = known_tools(organisation_id)
    changing = [name for name, changes in tools.items() if changes]
    permitted = [name for name in tools if policy.permits(settings, name) and name != settings.tool_name]
    asking = closed_to_the_session_agent(organisation_id, settings)
    kept = [name for name in permitted if name not in asking]
    context = {
        "kept": [*kept, settings.tool_name],
        "gated": [name for name in tools if not policy.permits(settings, name)],
        "asking": [name for name in permitted if name in asking],
        "changing": [name for name in kept if name in changing],
        "strength": policy.strength(settings, changing),
        "denylist": settings.hard_gate and settings.gate_mode == "denylist",
    }
    return render_to_string("admin/cybernetics/config/preview.html", context)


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
