"""Changes of a goal's status, and the preconditions that actions share. All under the lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from cybernetics.access import CONTROLLER, Actor, Right
from cybernetics.audit import changing, record
from cybernetics.errors import Conflict
from cybernetics.models import Event
from goals.models import Focus, Goal, Round, Status, WorkspaceChange

STARTS = ("round.opened", "round.resumed")
ENDS = ("goal.cancelled", "goal.confirmed", "goal.revised")


@dataclass(frozen=True)
class Seen:
    """The state of a goal on which a decision was made. What it leaves out may be anything."""

    round: int | None = None
    status: str = ""


ANY_STATE = Seen()


class Late(Conflict):
    """The goal is no longer as the person saw it."""


class Busy(Conflict):
    """Something else has the files just now. The same request can succeed later."""


@contextmanager
def changing_goal(goal: Goal, *, actor: Actor, right: Right, seen: Seen = ANY_STATE) -> Iterator[None]:
    """How an action on a goal begins. The goal is read again under the lock."""
    board = goal.board
    with changing(board, actor=actor, right=right):
        goal.refresh_from_db(from_queryset=Goal.objects.select_related("lineage"))
        goal.board = board
        if goal.changes.filter(kind=WorkspaceChange.Kind.MERGE, state=WorkspaceChange.State.PENDING).exists():
            raise Busy(_("This goal is being merged."))
        _refuse_if_late(goal, seen)
        yield


def _refuse_if_late(goal: Goal, seen: Seen) -> None:
    if seen.round is None or (seen.round, seen.status or goal.status) == (goal.round_number, goal.status):
        return
    decisions = Event.objects.filter(goal_id=goal.pk, type__in=STARTS + ENDS).exclude(actor_kind=CONTROLLER.kind)
    last = decisions.order_by("-id").first()
    overtaken = last is not None and (last.type in ENDS or last.data["round"] > seen.round)
    if seen.status in (Status.PENDING, Status.RUNNING) and not overtaken:
        return  # whoever saw it at work knew that it would go on
    first = _("%(who)s came first.") % {"who": last.actor_name} if last and overtaken else ""
    refuse_if_superseded(goal, preface=first)
    now = _("The goal's status is now: %(status)s.") % {"status": goal.get_status_display()}
    if goal.is_paused and goal.round_number > seen.round:
        now = _("The goal ran again meanwhile. Look at its new result first.")
    elif goal.round_number < seen.round:
        now = _("This goal has no round %(number)s.") % {"number": seen.round}
    raise Late(f"{first} {now}".lstrip())


def move(goal: Goal, status: Status, event: str, *, actor: Actor, **data: Any) -> None:
    """Saves the goal with a new status, and records that."""
    before, goal.status, goal.updated_at = goal.status, status, timezone.now()
    goal.left_to_people = ""
    if goal.is_running:
        goal.pause_reason = goal.pause_cause = goal.pause_note = ""
    goal.save()
    change = {"title": goal.title, **data, "before": {"status": before}, "after": {"status": status}}
    record(goal.board, event, change, actor=actor, goal_id=goal.pk)


def refuse_if_superseded(goal: Goal, preface: str = "") -> None:
    if goal.status == Status.SUPERSEDED:
        refusal = _("%(goal)s is already superseded by %(successor)s.")
        raise Conflict(f"{preface} {refusal % {'goal': goal.pk, 'successor': goal.superseded_by}}".lstrip())


def refuse_if_closed(goal: Goal) -> None:
    refuse_if_superseded(goal)
    if goal.status == Status.CONFIRMED:
        raise Conflict(_("%(goal)s is confirmed. Only revise applies to it.") % {"goal": goal.pk})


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
        Focus.objects.update_or_create(user=actor.user, lineage=goal.lineage, defaults={"driven_at": timezone.now()})
