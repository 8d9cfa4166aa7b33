"""Making a board from a repository, its settings, and the two ways to have it polled now."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from cybernetics import limits
from cybernetics.access import Actor, Right, authorise, get_organisation
from cybernetics.actions.boards import create_board
from cybernetics.models import Board
from gate.models import Repository
from gate.workspace import repository_of
from goals.actions.start import title_from
from goals.pages.forms import InputForm
from goals.pages.responses import go, show_in, stay, view
from goals.repositories import polling, upstream
from goals.repositories.upstream import Connection, RepositoryInput
from relay.forges.base import is_signed

FORGES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea / Forgejo"}


class RepositoryForm(InputForm):
    """Passes on only what was changed."""

    url = forms.CharField(
        label=_("Repository address"),
        max_length=limits.PATH,
        widget=forms.TextInput({"placeholder": "https://github.com/owner/name", "spellcheck": "false"}),
    )
    token = forms.CharField(
        label=_("Access token"),
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_(
            "GitHub: write Contents, Pull requests, Commit statuses and Issues, and read Actions. "
            "GitLab: api, as a Developer. "
            "Gitea: write:repository, write:issue and read:user, as an administrator of the repository. "
            "No agent ever sees it."
        ),
    )
    branch = forms.CharField(label=_("Branch"), required=False, help_text=_("Empty means the default branch."))
    deliver_on = forms.ChoiceField(
        label=_("Push the work"),
        choices=[(Repository.DeliverOn.CONFIRM, _("Once confirmed")), (Repository.DeliverOn.MET, _("Once met"))],
        initial=Repository.DeliverOn.CONFIRM,
        required=False,
        help_text=_("Work that is pushed once met is confirmed by merging its pull request."),
    )
    label = forms.CharField(
        label=_("Issue label"), initial="cybernetics", required=False, help_text=_("An issue with it becomes a goal.")
    )
    prove_pull_requests = forms.BooleanField(
        label=_("Prove every open pull request"),
        required=False,
        help_text=_("Whoever wrote it. The board’s checks run on its code in the sandbox, and no model is called."),
    )
    author = forms.CharField(
        label=_("Author of commits"),
        required=False,
        widget=forms.TextInput({"placeholder": "Release Bot <bot@example.com>"}),
        help_text=_("Empty means the token’s account."),
    )
    sign_off = forms.BooleanField(label=_("Add the author’s Signed-off-by line to commits"), required=False)
    forge = forms.ChoiceField(
        label=_("Hosted on"),
        choices=[("", _("Find out")), *FORGES.items(), ("none", _("Plain git: only push a branch"))],
        required=False,
    )
    api_url = forms.CharField(label=_("API address"), required=False, help_text=_("Only if it is not the usual one."))

    def __init__(self, data: object = None, repository: Repository | None = None) -> None:
        initial = {name: getattr(repository, name) for name in upstream.CHOSEN} if repository else {}
        if repository:
            initial["forge"] = repository.forge or "none"
        super().__init__(data, initial=initial, auto_id="repository-%s")
        if repository and repository.token:
            self.fields["token"].widget.attrs["placeholder"] = _("Stored. Paste another to replace it.")

    def given(self) -> RepositoryInput:
        values = {name: value for name, value in self.changes().items() if value != "" or name in ("branch", "author")}
        return RepositoryInput.model_validate(values | ({"forge": None} if values.get("forge") == "none" else {}))


@view("POST")
def new_board(request: HttpRequest, actor: Actor) -> HttpResponse:
    organisation = get_organisation(actor, request.POST.get("organisation", ""))
    authorise(actor, organisation.pk, Right.MANAGE)
    connection = upstream.try_connection(organisation, RepositoryForm(request.POST).given(), actor=actor)
    if "test" in request.POST:
        return _tested(request, connection)
    title = title_from(connection.repository.url.removesuffix(".git").rstrip("/").rpartition("/")[2])
    board = create_board(
        organisation,
        title,
        actor=actor,
        configure=lambda board: upstream.follow_repository(board, connection, actor=actor),
    )
    for lack in connection.lacks:
        messages.warning(request, lack)
    return go(request, "board", board.pk)


@view("POST", needs=Right.MANAGE)
def change(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    given = RepositoryForm(request.POST, repository_of(board)).given()
    connection = upstream.try_connection(board.organisation, given, actor=actor, board=board)
    if "test" in request.POST:
        return _tested(request, Connection(connection.repository, upstream.test(connection.repository)))
    upstream.follow_repository(board, connection, actor=actor)
    messages.success(request, _("The board’s settings are saved."))
    return go(request, "board", board.pk)


@view("POST")
def sync(request: HttpRequest, actor: Actor, board: Board) -> HttpResponse:
    polling.sync(board, actor=actor)
    return stay(request, "board", board.pk)


@csrf_exempt
@require_POST
def webhook(request: HttpRequest, board_id: str) -> HttpResponse:
    """Nothing in the body is believed, or read."""
    body = b"" if request.content_type == "multipart/form-data" else request.body  # no forge sends that
    if not is_signed(request.headers, body, upstream.webhook_secret(board_id)):
        return HttpResponse("The signature is not that of this board's webhook secret.\n", "text/plain", status=403)
    if board := Board.objects.filter(pk=board_id).first():
        polling.poll_afresh(board)
    return HttpResponse(status=204)


def _tested(request: HttpRequest, connection: Connection) -> HttpResponse:
    context = {"tested": connection.repository, "lacks": connection.lacks}
    return show_in(request, "#repository-tested", "pages/repository/tested", context)
