"""Turns posted fields into the actions' inputs. The actions hold the rules."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _
from pydantic import BaseModel, ValidationError

from cybernetics import limits
from cybernetics.errors import Invalid, describe
from cybernetics.models import OutsideAgent
from cybernetics.web.forms import LinesField
from gate.setting_labels import CHOICES
from goals.inputs import Budget, GoalInput, LineNote
from goals.models import Goal
from goals.projections.hidden import HiddenCheckJson

Input = TypeVar("Input", bound=BaseModel)
DEFAULT = ("", _("Default"))
BUILT_IN = "-"  # in a form, where a blank is the default


class Text(forms.CharField):
    def __init__(self, *, rows: int = 2, required: bool = False, style: str = "", **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "class": style}), required=required, **options)

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class YesNo(forms.TypedChoiceField):
    """With no answer, the action chooses."""

    def __init__(self, *, neither: Any, yes: Any, no: Any, **options: Any) -> None:
        choices = [("", neither), ("yes", yes), ("no", no)]
        super().__init__(choices=choices, coerce="yes".__eq__, empty_value=None, required=False, **options)


class InputForm(forms.Form):
    def __init__(self, data: Any = None, files: Any = None, **options: Any) -> None:
        super().__init__(data, files, label_suffix="", **options)

    def changes(self) -> dict[str, Any]:
        """Returns the values that differ from those that the form showed. Raises Invalid for its first error."""
        if not self.is_valid():
            name, errors = next(iter(self.errors.items()))
            raise Invalid(f"{self.add_prefix(name)}: {errors[0]}" if name in self.fields else errors[0])
        return {name: self.cleaned_data[name] for name in self.changed_data}


class BudgetForm(InputForm):
    tokens = forms.IntegerField(label=_("Tokens"), required=False, min_value=1)
    usd = forms.FloatField(label=_("US dollars"), required=False, min_value=0)
    minutes = forms.FloatField(label=_("Minutes"), required=False, min_value=0)

    def budget(self) -> Budget:
        return _parsed(Budget, self.changes())


class HiddenCheckForm(InputForm):
    """One check. The files that it has are not sent to and fro: the form names those to remove, and adds others."""

    command = Text(label=_("Command"), rows=1, style="mono")
    remove = forms.MultipleChoiceField(label=_("Files"), required=False, widget=forms.CheckboxSelectMultiple)
    folder = forms.CharField(label=_("Their folder in the workspace"), required=False)
    path = forms.CharField(label=_("Path in the workspace"), required=False)
    text = Text(label=_("Content"), rows=6, style="mono", strip=False)

    def __init__(self, stored: HiddenCheckJson | None, data: Any, files: Any, *, prefix: str) -> None:
        self.stored, self.kept = stored, stored["files"] if stored else {}
        super().__init__(data, files, prefix=prefix, initial={"command": stored["command"] if stored else ""})
        cast(forms.ChoiceField, self.fields["remove"]).choices = [(path, path) for path in self.kept]

    @property
    def uploads(self) -> list["UploadedFile[bytes]"]:
        return list(self.files.getlist(self.add_prefix("uploads")))

    @property
    def is_changed(self) -> bool:
        left_out = self.stored and self.add_prefix("command") not in self.data
        return not left_out and bool(self.changes() or self.uploads)

    def given(self) -> dict[str, Any] | None:
        """Returns the check as it is to be, or None if it is left blank or its command was emptied."""
        if not self.is_changed:
            return self.stored and {"command": self.stored["command"], "files": self.kept}
        values = self.cleaned_data
        added = {posixpath.join(values["folder"], upload.name or ""): _text_of(upload) for upload in self.uploads}
        if values["text"].strip() and not values["path"]:
            cause = _("Give the file that you typed a path, such as tests/test_more.py.")
            raise Invalid(f"{self.add_prefix('path')}: {cause}")
        if values["path"]:
            added[values["path"]] = values["text"]
        if not values["command"]:
            if added:
                cause = _("A hidden check needs a command that runs its files.")
                raise Invalid(f"{self.add_prefix('command')}: {cause}")
            return None
        kept = {path: text for path, text in self.kept.items() if path not in values["remove"]}
        return {"command": values["command"], "files": kept | added}


class GoalForm(InputForm):
    title = forms.CharField(label=_("Title"), max_length=limits.TITLE)
    objective = Text(
        label=_("Objective"), rows=3, help_text=_("What must be true in the end. This is what is verified.")
    )
    checks = LinesField(
        label=_("Checks"), rows=2, style="mono", help_text=_("Shell commands that must pass, one a line.")
    )
    protect = LinesField(
        label=_("Protected paths"), rows=2, style="mono", help_text=_("Globs that must not change, one a line.")
    )
    brief = Text(label=_("Brief"), help_text=_("What the task agent needs to know. It does not see the conversation."))
    depth = forms.ChoiceField(label=_("Depth"), choices=[DEFAULT, *CHOICES["depth"].items()], required=False)
    executor = forms.ChoiceField(label=_("Executor"), choices=[DEFAULT, *CHOICES["executor"].items()], required=False)
    role = forms.CharField(label=_("Role"), max_length=limits.NAME, required=False)
    agent = forms.CharField(label=_("Coding agent"), required=False)
    may_change = LinesField(
        label=_("Tests that may change"),
        rows=2,
        style="mono",
        help_text=_("Globs, one a line. If the checks pass only because other tests changed, you are asked first."),
    )

    def __init__(
        self, data: Any = None, files: Any = None, hidden: Sequence[HiddenCheckJson] = (), **options: Any
    ) -> None:
        super().__init__(data, files, **options)
        self.hidden_checks = [
            HiddenCheckForm(stored, data, files, prefix=f"hidden-{index}")
            for index, stored in enumerate([*hidden, None])
        ]

    def _offer_agents(self, preselected: str, label: Any) -> None:
        """`preselected` comes first, with that label, unless it is among the agents."""
        agents = {BUILT_IN: _("Built-in"), **{name: name for name in OutsideAgent.names()}}
        if len(agents) > 1 or preselected not in ("", BUILT_IN):
            choices = agents if preselected in agents else {preselected: label, **agents}
            self.fields["agent"].widget = forms.Select(choices=list(choices.items()))
        elif not self.is_bound:
            del self.fields["agent"]

    def given(self) -> GoalInput:
        values = {name: value for name, value in self.changes().items() if value != "" or name in self.data}
        if any(form.is_changed for form in self.hidden_checks):
            values["hidden_checks"] = [check for form in self.hidden_checks if (check := form.given())]
        budget = {unit: values.pop(unit) for unit in Budget.model_fields if unit in values}
        given = _parsed(GoalInput, {**values, "budget": budget or None})
        return given.model_copy(update={"agent": ""}) if given.agent == BUILT_IN else given


class NewGoalForm(GoalForm, BudgetForm):
    isolated = YesNo(label=_("Lands"), neither=_("As the board says"), yes=_("When confirmed"), no=_("When met"))

    def __init__(self, data: Any = None, files: Any = None, *, task_agent: str = "") -> None:
        super().__init__(data, files)
        self._offer_agents("", _("Default: %(agent)s") % {"agent": task_agent or _("Built-in")})


class RevisionForm(GoalForm):
    """Starts from the goal's values and passes on only what was changed, so that the rest is inherited."""

    reason = Text(label=_("Reason"), required=True, help_text=_("Why the goal changes. It stays in the lineage."))
    abort_previous = YesNo(
        label=_("The open round"),
        neither=_("As proposed"),
        yes=_("Abort it"),
        no=_("Let it finish"),
        widget=forms.RadioSelect,
    )

    def __init__(self, goal: Goal, hidden: Sequence[HiddenCheckJson], data: Any = None, files: Any = None) -> None:
        shown = ("objective", "brief", "depth", "executor", "role", "checks", "protect", "may_change")
        initial = {name: getattr(goal, name) for name in shown} | {"title": " ".join(goal.title.splitlines())}
        super().__init__(
            data, files, hidden, initial={**initial, "agent": goal.agent or BUILT_IN, "abort_previous": ""}
        )
        self._offer_agents(goal.agent or BUILT_IN, _("%(agent)s (removed: choose another)") % {"agent": goal.agent})
        for name in ("depth", "executor"):  # a blank would inherit, and is no default
            cast(forms.ChoiceField, self.fields[name]).choices = list(CHOICES[name].items())
        self.fields["objective"].required = "objective" in self.data


def line_notes_in(posted: QueryDict) -> list[LineNote]:
    """Returns those that are not blank. Each is a field such as `note:+12:calc.py`, or with - for a removed line."""
    notes = []
    for name, text in posted.items():
        if (place := re.fullmatch(r"note:([-+])(\d+):(.+)", name, re.DOTALL)) and str(text).strip():
            given = {"removed": place[1] == "-", "line": place[2], "path": place[3]}
            notes.append(_parsed(LineNote, given | {"text": str(text).replace("\r\n", "\n")}))
    return notes


def _text_of(upload: "UploadedFile[bytes]") -> str:
    limits.within(upload.name or "", upload, limits.HIDDEN_TEXT)
    try:
        return str(upload.read(), "utf-8")
    except UnicodeDecodeError:
        raise Invalid(_("%(name)s is not UTF-8 text, as a hidden file must be.") % {"name": upload.name}) from None


def _parsed(shape: type[Input], values: dict[str, Any]) -> Input:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        raise Invalid(describe(error.errors())) from None
