"""Changes of a goal's status, and the preconditions that actions share. All under the lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict
from goals.models import Focus, Goal, Round, Status, WorkspaceChange


@contextmanager
def changing_goal(goal: Goal, *, actor: Actor, right: Right) -> Iterator[None]:
    """How an action on a goal begins. The goal is read again under the lock."""
    board = goal.board
    with changing(board, actor=actor, right=right):
        goal.refresh_from_db(from_queryset=Goal.objects.select_related("lineage"))
        goal.board = board
        if goal.changes.filter(kind=WorkspaceChange.Kind.MERGE, state=WorkspaceChange.State.PENDING).exists():
            raise Conflict(_("This goal is being merged."))
        yield


def move(goal: Goal, status: Status, event: str, *, actor: Actor, **data: Any) -> None:
    """Saves the goal with a new status, and records that."""
    before, goal.status, goal.updated_at = goal.status, status, timezone.now()
    if goal.is_running:
        goal.pause_reason = goal.pause_note = ""
    goal.save()
    change = {"title": goal.title, **data, "before": {"status": before}, "after": {"status": status}}
    record(goal.board, event, change, actor=actor, goal_id=goal.pk)


def refuse_if_superseded(goal: Goal) -> None:
    if goal.status == Status.SUPERSEDED:
        raise Conflict(
            _("%(goal)s is already superseded by %(successor)s.") % {"goal": goal.pk, "successor": goal.superseded_by}
        )


def require_status(goal: Goal, *allowed: Status) -> None:
    if goal.status not in allowed:
        refuse_if_superseded(goal)
        raise Conflict(
            _("%(goal)s is %(status)s. This only works on a goal that is %(allowed)s.")
            % {"goal": goal.pk, "status": goal.status, "allowed": get_text_list(list(allowed))}
        )


def open_rounds_of(lineage_id: int) -> QuerySet[Round]:
    return Round.objects.filter(goal__lineage_id=lineage_id, state__in=Round.OPEN)


def focus_on(goal: Goal, actor: Actor) -> None:
    if actor.user:
        focus = Focus(user=actor.user, lineage_id=goal.lineage_id, driven_at=timezone.now())
        Focus.objects.bulk_create(
            [focus], update_conflicts=True, unique_fields=["user", "lineage"], update_fields=["driven_at"]
        )
