"""A board's own settings, with its environment."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.urls import reverse
from django.utils.html import escape
from django.utils.translation import gettext_lazy as _

from cybernetics import limits
from cybernetics.access import Actor
from cybernetics.models import Board
from cybernetics.web.admin_base import ActionAdmin, ActionForm, SecretField
from cybernetics.web.admin_rows import NamedRows, RowsInline
from cybernetics.web.forms import LinesField
from gate import actions
from gate.models import Variable
from gate.workspace import stored_environment, why_no_proxy

OF_THE_ENVIRONMENT = ("setup_command", "setup_network", "hosts", "read_paths", "network")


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
        max_length=limits.COMMAND,
        widget=forms.Textarea({"rows": 3, "class": "vLargeTextField"}),
        help_text=_("Runs in the sandbox before a full goal starts work, to install what the project needs."),
    )
    setup_network = forms.BooleanField(label=_("The set-up command may download from any public site"), required=False)
    hosts = LinesField(
        label=_("Sites it may reach"),
        help_text=_("One a line, such as example.com, *.example.com or example.com:8443."),
    )
    network = forms.BooleanField(
        label=_("Standing network access"),
        required=False,
        help_text=_("Commands can use the network without asking, the server's own network included."),
    )

    class Meta:
        help_texts = {
            "isolate_goals": _("A new goal’s work reaches the workspace when a person confirms it, not when it is met.")
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        environment = stored_environment(self.instance)
        self.initial = {**self.initial, **{name: getattr(environment, name) for name in OF_THE_ENVIRONMENT}}
        if problem := why_no_proxy(self.instance):
            self.fields["hosts"].help_text = escape(problem)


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
    history_filter = {"board": "pk"}

    def view_on_site(self, board: Board) -> str:  # type: ignore[override]
        return reverse("board", args=[board.pk])

    @admin.display(description=_("workspace"))
    def workspace_path(self, board: Board) -> str:
        return board.attached_folder or str(_("Managed by the server"))

    @transaction.atomic
    def update(self, board: Board, *, actor: Actor, **changes: Any) -> None:
        # First, so that a new secret is masked if it was pasted into a command too.
        if "variables" in changes:
            rows: NamedRows = changes.pop("variables")
            for name in rows.removed():
                actions.remove_variable(board, name, actor=actor)
            for was, edits in rows.edited():
                secret = "secret_value" in edits
                value = edits.get("secret_value" if secret else "plain_value")
                actions.set_variable(board, edits.get("name", was), value, secret=secret, was=was, actor=actor)
        actions.configure_board(board, actor=actor, **changes)
