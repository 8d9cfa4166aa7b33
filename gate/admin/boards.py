"""A board's own settings, with its environment."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from cybernetics.access import Actor
from cybernetics.actions.boards import update_board, valid_checks
from cybernetics.errors import naming
from cybernetics.models import Board
from cybernetics.web.admin_base import ActionAdmin, ActionForm, LinesField, SecretField
from cybernetics.web.admin_rows import NamedRows, RowsInline
from gate import actions
from gate.models import Environment, Variable

OF_THE_BOARD = ("title", "standing_checks", "isolate_goals")
OF_THE_ENVIRONMENT = ("read_paths", "setup_command", "network")


class BoardForm(ActionForm):
    standing_checks = LinesField(
        label=_("Standing checks"),
        help_text=_("Shell commands, one a line. No full goal on this board is met while one of them fails."),
    )
    read_paths = LinesField(
        label=_("Read-only paths"),
        help_text=_("Absolute paths within the organisation's roots, one a line, such as a data set or a toolchain."),
    )
    setup_command = forms.CharField(
        label=_("Set-up command"),
        required=False,
        widget=forms.Textarea({"rows": 3, "class": "vLargeTextField"}),
        help_text=_("Runs in the sandbox before a full goal starts work, to install what the project needs."),
    )
    network = forms.BooleanField(
        label=_("Standing network access"),
        required=False,
        help_text=_("Commands can use the network without asking, the server's own network included."),
    )

    class Meta:
        help_texts = {
            "isolate_goals": _("Each new full goal works in its own copy, which is merged when a person confirms it.")
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        environment = Environment.objects.filter(board=self.instance).first() or Environment()
        self.initial = {**self.initial, **{name: getattr(environment, name) for name in OF_THE_ENVIRONMENT}}


class VariableForm(ActionForm):
    plain_value = forms.CharField(label=_("Plain value"), required=False, strip=False)
    secret_value = SecretField(label=_("Or a secret value"))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.encrypted_key:
            self.fields["secret_value"].widget.attrs.setdefault("placeholder", _("Set. Type to replace it."))

    def clean(self) -> dict[str, Any]:
        if self.changes.get("plain_value") and self.changes.get("secret_value"):
            self.add_error("secret_value", _("Give a plain value or a secret one, not both."))
        return super().clean()


class VariableInline(RowsInline):
    model = Variable
    form = VariableForm
    fields = ["name", "plain_value", "secret_value"]


@admin.register(Board)
class BoardAdmin(ActionAdmin):
    form = BoardForm
    inlines = [VariableInline]
    fieldsets = [
        (None, {"fields": ["title", "organisation", "workspace_path"]}),
        (_("Goals"), {"fields": ["standing_checks", "isolate_goals"]}),
        (
            _("Environment"),
            {
                "fields": OF_THE_ENVIRONMENT,
                "description": _(
                    "What the task agent, the checks and the verifier get in the sandbox, with the variables below. "
                    "A secret value is stored encrypted, never shown again, and masked in output."
                ),
            },
        ),
    ]
    readonly_fields = ["workspace_path"]
    list_display = ["title", "organisation", "workspace_path", "isolate_goals", "archived_at"]
    search_fields = ["title", "id"]

    def view_on_site(self, board: Board) -> str:  # type: ignore[override]
        return reverse("board", args=[board.pk])

    def history_url(self, row: Board) -> str:
        return f"{super().history_url(row)}?board={row.pk}"

    @admin.display(description=_("workspace"))
    def workspace_path(self, board: Board) -> str:
        return board.attached_folder or str(_("Managed by the server"))

    @transaction.atomic
    def update(self, board: Board, changes: dict[str, Any], *, actor: Actor) -> None:
        # First, so that a new secret is masked if it was pasted into a command too.
        if "variables" in changes:
            _save_variables(board, changes["variables"], actor)
        with naming("standingChecks"):
            valid_checks(changes.get("standing_checks", []))
        update_board(board, actor=actor, **_among(changes, OF_THE_BOARD))
        actions.update_environment(board, actor=actor, **_among(changes, OF_THE_ENVIRONMENT))


def _among(changes: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: changes[name] for name in names if name in changes}


def _save_variables(board: Board, rows: NamedRows, actor: Actor) -> None:
    for name in rows.removed():
        actions.remove_variable(board, name, actor=actor)
    for edit in rows.edited():
        new_name, secret = edit.changes.get("name"), "secret_value" in edit.changes
        value = edit.changes.get("secret_value" if secret else "plain_value")
        if edit.name:
            actions.update_variable(board, edit.name, new_name=new_name, value=value, secret=secret, actor=actor)
        else:
            actions.add_variable(board, new_name or "", value or "", secret=secret, actor=actor)
