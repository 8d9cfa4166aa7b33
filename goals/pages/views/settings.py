"""What an admin sets for a board: what its project needs, who sees it, and whether it is archived."""

import re
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from cybernetics import limits
from cybernetics.access import SEE_PRIVATE_BOARDS, Actor, Right, get_board
from cybernetics.accounts.pages import refusal_as_message
from cybernetics.actions.boards import members_of, set_privacy
from cybernetics.audit import locked
from cybernetics.errors import Conflict, Refusal
from cybernetics.masking import MASK, storable
from cybernetics.models import Board
from cybernetics.web.forms import LinesField, focus_first_error, placed
from gate import actions
from gate.workspace import why_no_proxy
from goals.actions.archive import archive_board, open_work, restore_board
from goals.pages.forms import Text
from goals.pages.responses import stay, view
from goals.projections.board_view import still_to_suggest
from goals.projections.records import environment_json

FOLDED = ("title", "isolate_goals", "read_paths", "network")
PASSED_AS_THEY_ARE = {*FOLDED, "setup_network", "standing_checks", "auto_confirm", "hosts"}


@view("GET", "POST", needs=Right.MANAGE)
def board_access(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    if request.method == "POST":
        ticked, was_ticked = (set(request.POST.getlist(name)) for name in ("members", "listed"))
        private = "private" in request.POST
        # Only what this person changed, so that an old page puts back nobody whom a colleague took off.
        with locked(board):
            members = {*members_of(board), *(ticked - was_ticked)} - (was_ticked - ticked)
            is_changed = private != ("was_private" in request.POST)
            set_privacy(board, actor=actor, private=private if is_changed else None, members=sorted(members))
        messages.success(request, _("The board’s settings are saved."))
        return redirect("board", board.pk)
    people = board.organisation.memberships.select_related("user").order_by("user__username")
    context = {"board": board, "people": people, "listed": members_of(board), "always": SEE_PRIVATE_BOARDS}
    return render(request, "pages/board/access.html", context)


@view("GET", "POST", needs=Right.MANAGE)
def archive_or_restore(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    if request.method != "POST":
        context = {
            "board": board,
            "organisation": board.organisation,
            "open_work": open_work(board),
            "unmerged": board.lineages.exclude(copy="").count(),
        }
        return render(request, "audit/archive.html", context)
    with refusal_as_message(request):
        # The form says which, so that sending it twice does not undo it.
        if request.POST.get("do") == "restore":
            restore_board(board, actor=actor)
            messages.success(request, _("The board is restored."))
        else:
            archive_board(board, actor=actor)
            messages.success(request, _("The board is archived."))
        return redirect("board", board.pk)
    return redirect("board_archive", board.pk)


@view("POST", needs=Right.MANAGE)
def take_suggestions(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    suggested = still_to_suggest(board)
    if request.POST.get("shown") != suggested.digest:
        raise Conflict(_("The suggestions have changed meanwhile. Look at them again."))
    setup: dict[str, Any] = {"setup_command": suggested.setup, "setup_network": True} if suggested.setup else {}
    actions.configure_board(board, actor=actor, standing_checks=suggested.checks or None, **setup)
    return stay(request, "board", board.pk)


@view("POST")
def allow_host(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    actions.allow_host(board, request.POST.get("host", ""), actor=actor)
    goal = board.goals.filter(pk=storable(request.POST.get("goal", ""))).first()
    return stay(request, "goal", goal.pk) if goal else stay(request, "board", board.pk)


@view("GET", "POST", needs=Right.MANAGE)
def board_settings(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    form = SettingsForm(board, actor, request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            actions.configure_board(board, actor=actor, **form.changes())
        except Refusal as refusal:
            form.add_error(*placed(refusal, form.fields))
        else:
            messages.success(request, _("The board’s settings are saved."))
            return redirect("board", board.pk)
    focus_first_error(form)
    context = {"board": get_board(actor, board.pk), "form": form, "hosts_problem": why_no_proxy(board)}
    return render(request, "pages/board/settings.html", context, status=422 if form.errors else 200)


Lines = partial(LinesField, rows=2, style="mono")


class Box(Text):
    def __init__(self, *, rows: int = 2, **options: Any) -> None:
        super().__init__(rows=rows, style="mono", **options)
        self.widget.attrs |= {"spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class WriteOnly(Box):
    def prepare_value(self, value: Any) -> str:
        return ""


class SettingsForm(forms.Form):
    """Passes on only what this person changed, so it does not undo a colleague's save."""

    setup = Box(
        label=_("Install dependencies with"), rows=4, help_text=_("A shell command that runs before each goal.")
    )
    setup_network = forms.BooleanField(label=_("That command may download from any public site"), required=False)
    standing_checks = Lines(
        label=_("Checks"), help_text=_("Shell commands, one a line. No goal is met while one fails.")
    )
    auto_confirm = forms.ChoiceField(
        label=_("Confirm goals without a person"),
        required=False,
        choices=[
            ("", _("Never")),
            ("examined", _("When tests prove them, and they pass the exam")),
            ("tested", _("When your checks prove them")),
            ("held-out", _("When hidden checks prove them")),
        ],
        help_text=_(
            "In your name, for as long as you are an admin. Only checks that a person set or accepted count, "
            "and a goal with a warning waits. On a repository it delivers the branch, and never merges it."
        ),
    )
    hosts = Lines(
        label=_("Sites it may reach"),
        help_text=_("One a line, such as example.com, *.example.com or example.com:8443."),
    )
    variables = Box(label=_("Variables"), help_text=_("NAME=value, one a line. Every command gets them."))
    secret_name = forms.CharField(
        label=_("Add or replace a secret"), required=False, widget=forms.TextInput({"placeholder": "NAME"})
    )
    secrets = WriteOnly(
        label=_("Its value"),
        help_text=_("A variable that is stored encrypted, never shown again, and masked in output."),
    )
    title = forms.CharField(label=_("Title"), max_length=limits.TITLE)
    isolate_goals = forms.BooleanField(
        label=_("A goal’s work reaches the workspace only when a person confirms it"), required=False
    )
    read_paths = Lines(
        label=_("Other folders it may read"), help_text=_("Absolute paths within the organisation’s roots, one a line.")
    )
    network = forms.BooleanField(
        label=_("Commands may use the whole network without asking, this machine included"), required=False
    )

    def __init__(self, board: Board, actor: Actor, data: Any = None) -> None:
        shown = environment_json(board, actor)
        initial = {
            "setup": shown.setup,
            "setup_network": shown.setup_network or not (shown.setup or why_no_proxy(board)),
            "standing_checks": board.standing_checks,
            "auto_confirm": board.auto_confirm,
            "hosts": shown.hosts,
            "variables": "\n".join(f"{name}={_on_a_line(value)}" for name, value in shown.variables.items()),
            "title": board.title,
            "isolate_goals": board.isolate_goals,
            "read_paths": shown.read_paths,
            "network": shown.network,
        }
        super().__init__(data, initial=initial, label_suffix="")
        label = _("Remove the secret %(name)s")
        removals = {f"remove_{name}": label % {"name": name} for name in shown.secrets}
        names = list(self.fields)
        self.fields |= {key: forms.BooleanField(label=text, required=False) for key, text in removals.items()}
        self.order_fields([*names[: names.index("secret_name")], *removals])
        for name in self.initial.keys() & self.fields.keys():
            self.fields[name].show_hidden_initial = data is None or self.add_initial_prefix(name) in data
        if data and data.get("secrets"):
            self.fields["secrets"].widget.attrs["placeholder"] = _("Not saved. Enter it again.")

    def main(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in FOLDED]

    def folded(self) -> list[forms.BoundField]:
        return [self[name] for name in FOLDED]

    def clean_variables(self) -> dict[str, str]:
        text = self.cleaned_data["variables"]
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip()[:1] not in ("", "#") and "=" not in line:
                raise forms.ValidationError(_("Line %(number)s has no =. Write NAME=value.") % {"number": number})
        return _assignments(text)

    def clean(self) -> None:
        if self.cleaned_data.get("secrets") and not self.cleaned_data.get("secret_name"):
            self.add_error("secret_name", _("Give the secret a name."))

    def changes(self) -> dict[str, Any]:
        values, changed = self.cleaned_data, set(self.changed_data)
        changes = {name: values[name] for name in changed & PASSED_AS_THEY_ARE}
        if "setup" in changed:
            changes |= {"setup_command": values["setup"], "setup_network": values["setup_network"]}
        before = _assignments(self.data.get(self.add_initial_prefix("variables"), self.initial["variables"]))
        now = values["variables"]
        changes["variables"] = {name: now.get(name) for name in before | now if now.get(name) != before.get(name)}
        changes["secrets"] = {name.removeprefix("remove_"): None for name in changed if name.startswith("remove_")}
        if values["secret_name"]:
            changes["secrets"][values["secret_name"]] = values["secrets"]
        return changes


def _assignments(text: str) -> dict[str, str]:
    """Reads NAME=value lines. As in a .env file, a line may be a comment, or begin with `export`."""
    lines = (line.strip() for line in text.split("\n"))
    pairs = (line.removeprefix("export ").partition("=") for line in lines if line[:1] not in ("", "#"))
    return {name.strip(): value.strip() for name, _equals, value in pairs}


def _on_a_line(value: str) -> str:
    """Returns the value, or the mask if it has several lines. Sending the mask back keeps the value."""
    return MASK if re.search(r"[\r\n]", value) else value
