from typing import Any

from pydantic import Field

from cybernetics.access import get_board
from goals.api.base import Page, Request, new_router, replies
from goals.inputs import Input
from goals.lookups import get_routine
from goals.routines import actions
from goals.routines.actions import RoutineInput
from goals.routines.showing import RoutineJson, RunJson, listed

router = new_router("routines")


class Call(Input):
    note: str | None = Field(None, description="The task agent gets it as quoted material. The verifier does not.")


NO_BODY = Call(note=None)


@router.post("/boards/{id}/routines", response=replies(RoutineJson))
def create_routine(request: Request, id: str, body: RoutineInput) -> RoutineJson:
    """People only. Its goals are started on the caller's word, for as long as they have access."""
    routine = actions.create_routine(get_board(request.auth, id), body, actor=request.auth)
    return RoutineJson.read(routine, request.auth)


@router.get("/boards/{id}/routines", response=replies(Page[RoutineJson]))
def list_routines(request: Request, id: str) -> Any:
    return {"items": [RoutineJson.read(routine) for routine in listed(get_board(request.auth, id).routines.all())]}


@router.post("/routines/{id}/run", response=replies(RunJson))
def run_routine(request: Request, id: str, body: Call = NO_BODY) -> RunJson:
    """Answers at once: a watch is then `checking`. An agent's token may call it."""
    return RunJson.of(actions.run_routine(get_routine(request.auth, id), body.note or "", actor=request.auth))


@router.get("/routines/{id}", response=replies(RoutineJson))
def read_routine(request: Request, id: str) -> RoutineJson:
    return RoutineJson.read(get_routine(request.auth, id), request.auth)


@router.patch("/routines/{id}", response=replies(RoutineJson))
def change_routine(request: Request, id: str, body: RoutineInput) -> RoutineJson:
    """People only. Whoever changes its goal, or resumes it after its owner lost access, becomes its owner."""
    routine = get_routine(request.auth, id)
    actions.update_routine(routine, body, actor=request.auth)
    return RoutineJson.read(routine, request.auth)


@router.delete("/routines/{id}", response=replies(RoutineJson))
def delete_routine(request: Request, id: str) -> RoutineJson:
    """People only. Its goals stay. The reply is the routine as it was."""
    routine = get_routine(request.auth, id)
    as_it_was = RoutineJson.read(routine)
    actions.remove_routine(routine, actor=request.auth)
    return as_it_was
