"""What people and tokens do with routines."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _
from pydantic import Field
from pydantic.alias_generators import to_camel

from cybernetics import limits
from cybernetics.access import Actor, Right
from cybernetics.audit import changing, locked, read_again, record
from cybernetics.errors import Conflict, Forbidden, Invalid
from cybernetics.models import Board, OutsideAgent
from gate.workspace import masker_of, repository_of
from goals.actions.start import refuse_quick
from goals.inputs import GoalInput
from goals.models import Goal, Routine, RoutineRun
from goals.routines import firing, schedule

MOST_ROUTINES = 50
LONGEST_NOTE = 20_000
NOT_FOR_ROUTINES = ("reason", "abort_previous", "after")


class RoutineInput(GoalInput):
    """The goal that it starts, and when. In a change, what is left out stays, and null clears."""

    cron: str | None = Field(None, description="Five fields. Without it, the routine runs only when called.")
    timezone: str | None = Field(None, description="Such as Asia/Shanghai. At first, UTC.")
    watch: bool | None = Field(None, description="Run the checks first, and start the goal only if one fails.")
    enabled: bool | None = None


def create_routine(board: Board, given: RoutineInput, *, actor: Actor) -> Routine:
    with changing(board, actor=actor, right=Right.DECIDE):
        if board.routines.count() >= MOST_ROUTINES:
            raise Conflict(_("A board can have %(count)s routines.") % {"count": MOST_ROUTINES})
        routine = Routine(board=board, arguments={})
        _apply(routine, given, actor)
        routine.next_at = firing.next_time(routine, timezone.now())
        routine.save(force_insert=True)
        record(board, "routine.created", {"routineId": routine.pk, "after": _described(routine)}, actor=actor)
    return routine


def update_routine(routine: Routine, given: RoutineInput, *, actor: Actor) -> None:
    with _changing(routine, actor, Right.DECIDE):
        before, hidden = _described(routine), routine.hidden_checks
        _apply(routine, given, actor)
        if (after := _described(routine)) == before and hidden == routine.hidden_checks:
            return
        if any(before[key] != after[key] for key in ("cron", "timezone", "enabled")):
            routine.next_at = firing.next_time(routine, timezone.now())
        routine.save()
        change = {"before": before, "after": after, "hiddenChecksChanged": hidden != routine.hidden_checks}
        record(routine.board, "routine.changed", {"routineId": routine.pk, **change}, actor=actor)
        if not routine.enabled or before.get("checks") != after.get("checks"):
            firing.end_watch(routine)


def remove_routine(routine: Routine, *, actor: Actor) -> None:
    """Deletes it. Its goals stay, and so do its runs in the audit history."""
    with _changing(routine, actor, Right.DECIDE):
        firing.end_watch(routine)
        record(routine.board, "routine.removed", {"routineId": routine.pk, "before": _described(routine)}, actor=actor)
        Routine.objects.filter(pk=routine.pk).delete()


def run_routine(routine: Routine, note: str = "", *, actor: Actor) -> RoutineRun:
    with _changing(routine, actor, Right.INITIATE):
        limits.within("note", note, LONGEST_NOTE)
        if not routine.enabled:
            raise Conflict(_("This routine is paused. A person can resume it."))
        note = masker_of(routine.board).clean(note).strip()
        return firing.fire(RoutineRun(routine=routine, called_by=actor.name, note=note), actor=actor)


def stop_after_access_change(boards: QuerySet[Board], actor: Actor, **_signal: object) -> None:
    """Stops the routines that may no longer run. It does so at once, so that giving access back starts nothing."""
    for board in boards.filter(routines__enabled=True).distinct():
        with locked(board):
            for routine in board.routines.filter(enabled=True).select_related("owner"):
                firing.stop_if_it_must(routine, actor=actor)


@contextmanager
def _changing(routine: Routine, actor: Actor, right: Right) -> Iterator[None]:
    board = routine.board
    with changing(board, actor=actor, right=right):
        read_again(routine, _("This routine has been deleted."), Routine.objects.select_related("owner"))
        routine.board = board
        yield


def _apply(routine: Routine, given: RoutineInput, actor: Actor) -> None:
    """Sets what is given, without saving. Whoever changes the goal becomes the owner: it starts on their word."""
    if actor.user is None:
        raise Forbidden(_("A routine needs a person to own it."))
    said = given.model_fields_set
    if said & GoalInput.model_fields.keys():
        goal = _valid_goal(routine, given).model_dump(mode="json", by_alias=False, exclude_none=True)
        hidden = goal.pop("hidden_checks", [])
        if (goal, hidden) != (routine.arguments, routine.hidden_checks):
            routine.arguments, routine.hidden_checks, routine.owner = goal, hidden, actor.user
    if "cron" in said:
        routine.cron = schedule.valid_cron(given.cron or "")
    if "timezone" in said:
        routine.zone = schedule.valid_zone(given.timezone or "UTC")
    if given.watch is not None:
        routine.watch = given.watch
    limits.required("title", routine.arguments.get("title"), limits.TITLE)
    if routine.watch and not routine.arguments.get("checks"):
        raise Invalid(_("checks: a watch needs at least one, since it starts its goal only when one fails."))
    if given.enabled is not None:
        routine.enabled = given.enabled
    if given.enabled:
        routine.stopped_because = ""
        if not firing.owner_has_access(routine):
            routine.owner = actor.user


def _valid_goal(routine: Routine, given: RoutineInput) -> GoalInput:
    """The routine's goal with the changes, checked. Its model and budgets are tested each time that it starts."""
    changes = given.model_dump(by_alias=False, include=given.model_fields_set & GoalInput.model_fields.keys())
    for name in NOT_FOR_ROUTINES:
        if changes.pop(name, None):
            raise Invalid(_("%(field)s does not apply to a routine. Leave it out.") % {"field": to_camel(name)})
    if changes.get("budget"):
        changes["budget"] = routine.arguments.get("budget", {}) | given.model_dump(exclude_unset=True)["budget"]
    goal = GoalInput(**routine.arguments | {"hidden_checks": routine.hidden_checks} | changes)
    goal = goal.checked(masker_of(routine.board))
    if goal.depth == "quick":
        refuse_quick(Goal(), goal.hidden_checks or [])
    if goal.isolated is False and repository_of(routine.board):
        raise Invalid(_("isolated: this board follows a repository, so no goal lands in its workspace."))
    if changes.get("agent"):
        OutsideAgent.named(changes["agent"])
    return goal


def _described(routine: Routine) -> dict[str, Any]:
    """Returns the routine as its audit events show it. Tokens read those, so hidden checks are only counted."""
    return {to_camel(name): value for name, value in routine.arguments.items()} | {
        "hiddenChecks": len(routine.hidden_checks),
        "cron": routine.cron or None,
        "timezone": routine.zone,
        "watch": routine.watch,
        "enabled": routine.enabled,
        "owner": routine.owner.username,
    }
