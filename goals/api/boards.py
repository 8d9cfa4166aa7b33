from typing import Any, Literal

from django.conf import settings as server
from django.utils.translation import gettext as _
from ninja import File, Form, UploadedFile
from pydantic import Field, RootModel

from cybernetics.access import boards_of, get_board, get_organisation, organisations_of
from cybernetics.actions import boards
from cybernetics.actions.config import update_settings
from cybernetics.audit import locked
from cybernetics.audit.context import InContext
from cybernetics.config import CamelModel, Settings, settings_of
from cybernetics.errors import Invalid, NotFound, naming
from cybernetics.models import Board, Event, Organisation
from gate.actions import configure_board
from gate.suggestions import Suggestions
from gate.unknown_names import settings_warnings
from gate.workspace import suggestions_for
from goals import tool
from goals.actions import uploads
from goals.api.base import CountedPage, Limit, Number, Page, Request, counted, new_router, replies
from goals.inputs import Input
from goals.models import PullProof
from goals.projections.records import BoardDetail, BoardJson, EventJson, board_detail
from goals.projections.shapes import IfAny, Shape, source
from goals.projections.usage import Usage, summed_usage
from goals.repositories.polling import sync
from goals.repositories.upstream import Connection, RepositoryInput, follow_repository, try_connection

router = new_router("boards")


class EnvironmentChanges(Input):
    """Keys and names that are left out stay as they are. Null removes a variable or secret; `[masked]` keeps it."""

    setup: str | None = None
    setup_network: bool | None = None
    variables: dict[str, str | None] | None = None
    secrets: dict[str, str | None] | None = None
    read_paths: list[str] | None = None
    network: bool | None = None
    hosts: list[str] | None = None


class BoardSettings(Input):
    standing_checks: list[str] | None = None
    isolate_goals: bool | None = None
    auto_confirm: Literal["examined", "tested", "held-out"] | None = None
    environment: EnvironmentChanges | None = None
    repository: RepositoryInput | None = None
    private: bool | None = None
    members: list[str] | None = Field(None, description="Who sees a private board, besides admins and reviewers.")

    def given(self, *, exclude: set[str] | None = None) -> dict[str, Any]:
        values = self.model_dump(by_alias=False, exclude={"repository", *(exclude or ())})
        values |= values.pop("environment") or {}
        values["setup_command"] = values.pop("setup", None)
        if "auto_confirm" in self.model_fields_set:
            values["auto_confirm"] = self.auto_confirm or ""  # here null is a value: it turns it off
        return {name: value for name, value in values.items() if value is not None}


class NewBoard(BoardSettings):
    title: str
    workspace: str | None = None
    scripted: bool = Field(False, description="With a repository: the demo's model plays the tutorial's goal there.")


class BoardChanges(BoardSettings):
    title: str | None = None


class Clone(Input):
    url: str


@router.post("/boards", response=replies(BoardDetail))
def create_board(request: Request, body: NewBoard) -> BoardDetail:
    """With no `workspace`, the board gets a managed folder. Only an admin can give more than a title."""
    organisation = organisations_of(request.auth).first()
    if organisation is None:
        raise NotFound(_("Not found."))
    if body.scripted and not body.repository:
        raise Invalid(_("scripted: give a repository too, or run the demo from the home page."))

    connection = _connection(organisation, body.repository, request)

    def configure(board: Board) -> None:
        if connection:
            follow_repository(board, connection, actor=request.auth)
        if given := body.given(exclude={"title", "workspace", "scripted"}):
            configure_board(board, actor=request.auth, **given)

    board = boards.create_board(
        organisation,
        body.title,
        actor=request.auth,
        workspace=body.workspace,
        is_demo=body.scripted,
        configure=configure,
    )
    return board_detail(board, request.auth, connection.lacks if connection else None)


def _connection(
    organisation: Organisation, given: RepositoryInput | None, request: Request, board: Board | None = None
) -> Connection | None:
    with naming("repository"):
        return try_connection(organisation, given, actor=request.auth, board=board) if given else None


@router.get("/boards", response=replies(CountedPage[BoardJson]))
def list_boards(request: Request, offset: Number = 0, limit: Limit = 100) -> Any:
    return counted(BoardJson, boards_of(request.auth).prefetch_related("members__user"), offset, limit)


@router.get("/boards/{id}", response=replies(BoardDetail))
def read_board(request: Request, id: str) -> BoardDetail:
    return board_detail(get_board(request.auth, id), request.auth)


@router.patch("/boards/{id}", response=replies(BoardDetail))
def change_board(request: Request, id: str, body: BoardChanges) -> BoardDetail:
    """All of it applies, or none."""
    board = get_board(request.auth, id)
    connection = _connection(board.organisation, body.repository, request, board)
    with locked(board):
        if connection:
            follow_repository(board, connection, actor=request.auth)
        configure_board(board, actor=request.auth, **body.given())
    return board_detail(board, request.auth, connection.lacks if connection else None)


@router.post("/boards/{id}/sync", response=replies(BoardDetail))
def sync_repository(request: Request, id: str) -> BoardDetail:
    """Looks at the repository and its forge now, and delivers what is owed. A failure is in `repository.problem`."""
    board = get_board(request.auth, id)
    sync(board, actor=request.auth)
    return board_detail(board, request.auth)


class PullJson(Shape):
    number: int
    url: str
    title: str
    author: str
    head: str
    state: PullProof.State
    summary: str
    report: str = Field(description="The result as Markdown, once there is one.")


@router.get("/boards/{id}/pulls", response=replies(CountedPage[PullJson]))
def list_pulls(request: Request, id: str, offset: Number = 0, limit: Limit = 100) -> Any:
    """Other people's open pull requests with their proofs, the newest first. Empty without `provePullRequests`."""
    return counted(PullJson, PullProof.objects.wanted().filter(board=get_board(request.auth, id)), offset, limit)


@router.get("/boards/{id}/suggestions", response=replies(Suggestions))
def read_suggestions(request: Request, id: str) -> Suggestions:
    """A set-up command and checks, from the project's own files. The set-up needs `setupNetwork`."""
    return suggestions_for(get_board(request.auth, id))


@router.post("/boards/{id}/tool", response=replies(dict[str, Any]), description=tool.DESCRIPTION)
def use_goal_tool(request: Request, id: str, body: tool.ToolArguments) -> dict[str, Any]:
    board = get_board(request.auth, id)
    reply = tool.use_tool(board, body, actor=request.auth)
    if board.private and body.patience:
        get_board(request.auth, id)  # they may have been taken off it while they waited
    return reply


@router.get("/boards/{id}/events", response=replies(Page[EventJson]))
def list_events(request: Request, id: str, after: Number = 0, limit: Limit = 500) -> Any:
    """The board's audit chain, in order. Ask again with the last `seq` until no items come."""
    events = Event.objects.filter(chain=get_board(request.auth, id).chain_id, seq__gt=after).order_by("seq")
    return {"items": [EventJson.of(InContext(event)) for event in events[:limit]]}


@router.get("/boards/{id}/usage", response=replies(Usage))
def read_usage(request: Request, id: str) -> Usage:
    return summed_usage(get_board(request.auth, id).runs.all())


class Upload(CamelModel):
    folder: str = ""
    keep_top: bool = Field(False, description="Keeps the one folder that holds all of an archive.")
    replace: bool | None = Field(
        None, description="If false, replacing is a 409 that names the files. Default: true, but false with `archives`."
    )


class Uploaded(Shape):
    items: list[str] = source("paths")
    replaced: IfAny[list[str]]
    made_executable: IfAny[list[str]]
    left_out: IfAny[list[str]]
    top_folders: IfAny[list[str]]


@router.post("/boards/{id}/files", response=replies(Uploaded))
def upload_files(
    request: Request,
    id: str,
    options: Form[Upload],
    files: File[list[UploadedFile]] = (),  # type: ignore[assignment]
    archives: File[list[UploadedFile]] = (),  # type: ignore[assignment]
) -> Any:
    """Into a managed workspace, all or none. `archives` (zip, tar, tar.gz) are unpacked. The items are the paths."""
    return uploads.upload(
        get_board(request.auth, id),
        files,
        actor=request.auth,
        archives=archives,
        folder=options.folder,
        keep_top=options.keep_top,
        replace=not archives if options.replace is None else options.replace,
    )


@router.post("/boards/{id}/clone", response=replies(BoardJson))
def clone_repository(request: Request, id: str, body: Clone) -> BoardJson:
    """Into an empty managed workspace. Admins only."""
    board = get_board(request.auth, id)
    uploads.clone(board, body.url, actor=request.auth)
    return BoardJson.of(board)


class SettingsJson(Settings):
    warnings: list[str] = []


@router.get("/orgs/{slug}/config", response=replies(SettingsJson), tags=["settings"])
def read_settings(request: Request, slug: str) -> SettingsJson:
    organisation = get_organisation(request.auth, slug)
    return _shown(organisation.pk, settings_of(organisation.pk))


class SettingsChanges(RootModel[dict[str, Any]]):
    """Any of the keys that GET gives. Null restores a key's default."""


@router.patch("/orgs/{slug}/config", response=replies(SettingsJson), tags=["settings"])
def change_settings(request: Request, slug: str, body: SettingsChanges) -> SettingsJson:
    organisation, changes = get_organisation(request.auth, slug), body.root
    if "warnings" in changes:
        # It is a reply, sent back. A default that it showed must not become a choice.
        shown = read_settings(request, slug).model_dump()
        del changes["warnings"]
        changes = {key: value for key, value in changes.items() if (key, value) not in shown.items()}
    return _shown(organisation.pk, update_settings(organisation, changes, actor=request.auth))


def _shown(organisation_id: int, settings: Settings) -> SettingsJson:
    values = dict(settings) | {"session_model": settings.session_model or server.DEFAULT_MODEL}
    return SettingsJson.model_validate(values | {"warnings": settings_warnings(organisation_id, settings)})
