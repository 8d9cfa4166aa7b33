from typing import Any

from django.http import HttpResponse
from pydantic import Field

from cybernetics.access import get_board
from cybernetics.web.files import download
from goals.actions import allow, budgets, confirm, start, undo
from goals.api.base import CountedPage, Limit, Number, OnRound, Page, Request, counted, new_router, replies
from goals.inputs import Budget, Input, LineNote
from goals.lookups import get_goal, get_round
from goals.models import Status
from goals.projections import downloads
from goals.projections.goals import GoalDetail, GoalJson, listed
from goals.projections.hidden import HiddenCheckJson, hidden_checks_for

router = new_router("goals")

A_FILE = {"responses": {200: {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}}}
A_PICTURE = {"responses": {200: {"content": {"image/*": {"schema": {"type": "string"}}}}}}


class Confirmation(OnRound):
    accept_warnings: bool = Field(False, description="Confirm in spite of the `warnings` that a 409 would give.")


class Permission(OnRound):
    confirm: bool = Field(False, description="Also confirm the goal, once the same files are met with no warning.")


class Answer(Input, OnRound):
    text: str = Field("", description="It may be left out if there are `notes`.")
    notes: list[LineNote] = Field([], description="On single lines of the diff. The agent gets each with its line.")


class WarnedGoal(GoalDetail):
    warnings: list[str]


NO_BODY = OnRound(round=None)
PLAIN_PERMISSION = Permission(round=None, confirm=False)
PLAIN_CONFIRMATION = Confirmation(round=None, accept_warnings=False)


@router.get("/boards/{id}/goals", response=replies(CountedPage[GoalJson]))
def list_goals(request: Request, id: str, status: Status | None = None, offset: Number = 0, limit: Limit = 100) -> Any:
    goals = get_board(request.auth, id).goals.all()
    return counted(GoalJson, listed(goals.filter(status=status) if status else goals), offset, limit)


@router.get("/goals/{goalId}", response=replies(GoalDetail))
def read_goal(request: Request, goalId: str) -> GoalDetail:
    return GoalDetail.read(get_goal(request.auth, goalId).pk)


@router.get("/goals/{goalId}/hidden-checks", response=replies(Page[HiddenCheckJson]))
def list_hidden_checks(request: Request, goalId: str) -> Any:
    """People only."""
    return {"items": hidden_checks_for(get_goal(request.auth, goalId), request.auth)}


@router.post("/goals/{goalId}/confirm", response=replies(WarnedGoal))
def confirm_goal(request: Request, goalId: str, body: Confirmation = PLAIN_CONFIRMATION) -> WarnedGoal:
    """People only. Work that has not landed does. On a conflict, or `warnings` not accepted, the reply is 409."""
    goal = get_goal(request.auth, goalId)
    warnings = confirm.confirm_goal(goal, actor=request.auth, seen=body.seen, accepts=lambda _: body.accept_warnings)
    return WarnedGoal.read(goalId, warnings=warnings)


@router.post("/goals/{goalId}/answer", response=replies(GoalDetail))
def answer_goal(request: Request, goalId: str, body: Answer) -> GoalDetail:
    """People only. Answers a pause, or sends a met goal back."""
    start.answer_goal(get_goal(request.auth, goalId), body.text, notes=body.notes, actor=request.auth, seen=body.seen)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/allow-changes", response=replies(GoalDetail))
def allow_changes(request: Request, goalId: str, body: Permission = PLAIN_PERMISSION) -> GoalDetail:
    """People only. Allows the changes to the tests that the latest round recorded, and finishes measuring the goal."""
    allow.allow_changes(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen, confirm=body.confirm)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/accept-failures", response=replies(GoalDetail))
def accept_failures(request: Request, goalId: str, body: Permission = PLAIN_PERMISSION) -> GoalDetail:
    """People only. Accepts as known the tests that failed before the work too, if no others fail."""
    allow.accept_failures(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen, confirm=body.confirm)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/work-in-place", response=replies(GoalDetail))
def work_in_place(request: Request, goalId: str, body: OnRound = NO_BODY) -> GoalDetail:
    """People only. Lets a goal go on in a workspace that is too large to copy, with no undo and no proof."""
    allow.allow_work_in_place(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/budget", response=replies(GoalDetail))
def set_budget(request: Request, goalId: str, body: Budget) -> GoalDetail:
    """People only. A round that the budget suspended goes on from its last step."""
    budgets.set_budget(get_goal(request.auth, goalId), body, actor=request.auth)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/recheck", response=replies(GoalDetail))
def recheck_goal(request: Request, goalId: str, body: OnRound = NO_BODY) -> GoalDetail:
    """People only. Runs the checks and the verifier again on a met goal's files as they are now."""
    confirm.recheck_goal(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/resolve", response=replies(GoalDetail))
def resolve_conflict(request: Request, goalId: str, body: OnRound = NO_BODY) -> GoalDetail:
    """People only. Starts a round that reconciles a met goal that has not landed with the workspace."""
    confirm.resolve_conflict(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/discard", response=replies(GoalDetail))
def discard_copy(request: Request, goalId: str, body: OnRound = NO_BODY) -> GoalDetail:
    """People only. Deletes the unmerged copy of a cancelled goal."""
    confirm.discard_copy(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen)
    return GoalDetail.read(goalId)


@router.post("/goals/{goalId}/undo", response=replies(WarnedGoal))
def undo_goal(request: Request, goalId: str, body: OnRound = NO_BODY) -> WarnedGoal:
    """People only. Undoes all of the goal's patch, its lineage's rounds too. On a conflict, nothing changes."""
    warnings = undo.undo_goal(get_goal(request.auth, goalId), actor=request.auth, seen=body.seen)
    return WarnedGoal.read(goalId, warnings=warnings)


@router.post("/goals/{goalId}/rounds/{round}/undo", response=replies(WarnedGoal))
def undo_round(request: Request, goalId: str, round: Number) -> WarnedGoal:
    """People only. On a conflict with later edits the reply is 409, and nothing changes."""
    warnings = undo.undo_round(get_round(get_goal(request.auth, goalId), round), actor=request.auth)
    return WarnedGoal.read(goalId, warnings=warnings)


@router.post("/goals/{goalId}/rounds/{round}/deferred/{index}", response=replies(GoalDetail))
def start_deferred(request: Request, goalId: str, round: Number, index: Number) -> GoalDetail:
    """People only. Starts a new goal from a deferred item, and gives that goal."""
    source = get_round(get_goal(request.auth, goalId), round)
    return GoalDetail.read(start.start_deferred(source, index, actor=request.auth).goal_id)


@router.get("/goals/{goalId}/patch", response=replies(None), openapi_extra=A_FILE)
def download_patch(request: Request, goalId: str, round: Number | None = None) -> HttpResponse:
    """The goal's changes, or one round's, for `git apply`."""
    goal = get_goal(request.auth, goalId)
    patch = downloads.patch_bytes(goal, None if round is None else get_round(goal, round))
    return download(f"{goal.pk}.patch", patch)


@router.get("/goals/{goalId}/rounds/{round}/artifacts/{index}", response=replies(None), openapi_extra=A_FILE)
def download_artifact(request: Request, goalId: str, round: Number, index: Number) -> HttpResponse:
    """`index` counts the round's `artifacts` from 0."""
    return download(*downloads.artifact_bytes(get_round(get_goal(request.auth, goalId), round), index))


@router.get("/goals/{goalId}/rounds/{round}/screenshots/{name}", response=replies(None), openapi_extra=A_PICTURE)
def download_screenshot(request: Request, goalId: str, round: Number, name: str) -> HttpResponse:
    """`name` is one of the round's `screenshots`."""
    return HttpResponse(*downloads.screenshot_bytes(get_round(get_goal(request.auth, goalId), round), name))
