from typing import Any

from django.conf import settings as server
from django.utils.translation import gettext as _
from ninja import File, Form, UploadedFile
from pydantic import RootModel

from cybernetics.access import boards_of, get_board, get_organisation, organisations_of
from cybernetics.actions import boards
from cybernetics.actions.config import update_settings
from cybernetics.config import Settings, settings_of
from cybernetics.errors import NotFound
from cybernetics.models import Event
from goals import tool
from goals.actions import uploads
from goals.api.base import Body, CountedPage, Limit, Number, Page, Request, new_router, replies
from goals.projections.records import BoardJson, EventJson, board_json, event_json
from goals.projections.shapes import Usage
from goals.projections.usage import summed_usage

router = new_router("boards")


class NewBoard(Body):
    title: str
    workspace: str | None = None


class BoardChanges(Body):
    title: str | None = None
    standing_checks: list[str] | None = None
    isolate_goals: bool | None = None


class Clone(Body):
    url: str


@router.post("/boards", response=replies(BoardJson))
def create_board(request: Request, body: NewBoard) -> BoardJson:
    """With no `workspace`, the board gets a managed folder. Only an admin can attach one under the roots."""
    organisation = organisations_of(request.auth).first()
    if organisation is None:
        raise NotFound(_("Not found."))
    return board_json(boards.create_board(organisation, body.title, actor=request.auth, workspace=body.workspace))


@router.get("/boards", response=replies(CountedPage[BoardJson]))
def list_boards(request: Request, offset: Number = 0, limit: Limit = 100) -> Any:
    found = boards_of(request.auth)
    count = found.count()
    return {"items": [board_json(board) for board in found[min(offset, count) :][:limit]], "count": count}


@router.get("/boards/{id}", response=replies(BoardJson))
def read_board(request: Request, id: str) -> BoardJson:
    return board_json(get_board(request.auth, id))


@router.patch("/boards/{id}", response=replies(BoardJson))
def change_board(request: Request, id: str, body: BoardChanges) -> BoardJson:
    board = get_board(request.auth, id)
    boards.update_board(board, actor=request.auth, **body.model_dump(by_alias=False))
    return board_json(board)


@router.post("/boards/{id}/tool", response=replies(dict[str, Any]), description=tool.DESCRIPTION)
def use_goal_tool(request: Request, id: str, body: tool.ToolArguments) -> dict[str, Any]:
    return tool.use_tool(get_board(request.auth, id), body, actor=request.auth)


@router.get("/boards/{id}/events", response=replies(Page[EventJson]))
def list_events(request: Request, id: str, after: Number = 0, limit: Limit = 500) -> Any:
    """The board's audit chain, in order. Ask again with the last `seq` until no items come."""
    events = Event.objects.filter(chain=get_board(request.auth, id).chain_id, seq__gt=after).order_by("seq")
    return {"items": [event_json(event) for event in events[:limit]]}


@router.get("/boards/{id}/usage", response=replies(Usage))
def read_usage(request: Request, id: str) -> Usage:
    return summed_usage(get_board(request.auth, id).runs.all())


@router.post("/boards/{id}/files", response=replies(Page[str]))
def upload_files(request: Request, id: str, files: File[list[UploadedFile]], folder: Form[str] = "") -> Any:
    """Into a managed workspace. The items are the files' paths in it."""
    return {"items": uploads.upload(get_board(request.auth, id), files, actor=request.auth, folder=folder)}


@router.post("/boards/{id}/clone", response=replies(BoardJson))
def clone_repository(request: Request, id: str, body: Clone) -> BoardJson:
    """Into an empty managed workspace. Admins only."""
    board = get_board(request.auth, id)
    uploads.clone(board, body.url, actor=request.auth)
    return board_json(board)


@router.get("/orgs/{slug}/config", response=replies(Settings), tags=["settings"])
def read_settings(request: Request, slug: str) -> Settings:
    return _shown(settings_of(get_organisation(request.auth, slug).pk))


class SettingsChanges(RootModel[dict[str, Any]]):
    """Any of the keys that GET gives. Null restores a key's default."""


@router.patch("/orgs/{slug}/config", response=replies(Settings), tags=["settings"])
def change_settings(request: Request, slug: str, body: SettingsChanges) -> Settings:
    return _shown(update_settings(get_organisation(request.auth, slug), body.root, actor=request.auth))


def _shown(settings: Settings) -> Settings:
    return settings.model_copy(update={"session_model": settings.session_model or server.DEFAULT_MODEL})
