"""Turns posted fields into the actions' inputs. The actions hold the rules."""

from typing import Any, TypeVar

from django import forms
from django.utils.translation import gettext_lazy as _
from pydantic import BaseModel, ValidationError

from cybernetics import limits
from cybernetics.errors import Invalid, describe
from goals.inputs import Budget, GoalInput
from goals.models import Depth, Executor, Goal

Input = TypeVar("Input", bound=BaseModel)
DEFAULT = ("", _("Default"))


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
    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, label_suffix="", **options)

    def changes(self) -> dict[str, Any]:
        if not self.is_valid():
            raise Invalid(" ".join(f"{self[name].label}: {errors[0]}" for name, errors in self.errors.items()))
        return {name: self.cleaned_data[name] for name in self.changed_data}


class BudgetForm(InputForm):
    tokens = forms.IntegerField(label=_("Tokens"), required=False, min_value=1)
    usd = forms.FloatField(label=_("US dollars"), required=False, min_value=0)
    minutes = forms.FloatField(label=_("Minutes"), required=False, min_value=0)

    def budget(self) -> Budget:
        return _parsed(Budget, self.changes())


class GoalForm(InputForm):
    title = forms.CharField(label=_("Title"), max_length=limits.TITLE)
    objective = Text(
        label=_("Objective"), rows=3, help_text=_("What must be true in the end. This is what is verified.")
    )
    checks = Text(label=_("Checks"), style="mono", help_text=_("Shell commands that must pass, one a line."))
    protect = Text(label=_("Protected paths"), style="mono", help_text=_("Globs that must not change, one a line."))
    brief = Text(label=_("Brief"), help_text=_("What the task agent needs to know. It does not see the conversation."))
    depth = forms.ChoiceField(label=_("Depth"), choices=[DEFAULT, *Depth.choices], required=False)
    executor = forms.ChoiceField(label=_("Executor"), choices=[DEFAULT, *Executor.choices], required=False)
    role = forms.CharField(label=_("Role"), max_length=limits.NAME, required=False)

    def given(self) -> GoalInput:
        values = self.changes()
        for name in values.keys() & {"checks", "protect"}:
            values[name] = [line for line in values[name].split("\n") if line.strip()]
        budget = {unit: values.pop(unit) for unit in Budget.model_fields if unit in values}
        return _parsed(GoalInput, {**values, "budget": budget or None})


class NewGoalForm(GoalForm, BudgetForm):
    isolated = YesNo(label=_("Works in"), neither=_("Automatic"), yes=_("Its own copy"), no=_("The workspace"))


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

    def __init__(self, goal: Goal, data: Any = None) -> None:
        initial = {name: getattr(goal, name) for name in ("title", "objective", "brief", "depth", "executor", "role")}
        lists = {"checks": "\n".join(goal.checks), "protect": "\n".join(goal.protect)}
        super().__init__(data, initial={**initial, **lists, "abort_previous": ""})


def _parsed(shape: type[Input], values: dict[str, Any]) -> Input:
    try:
        return shape.model_validate({name: value for name, value in values.items() if value != ""})
    except ValidationError as error:
        raise Invalid(describe(error.errors())) from None
