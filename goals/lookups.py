"""Finds things for an actor. What is on a board that they do not see does not exist for them."""

from typing import TypeVar

from django.db.models import Case, Exists, Model, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Coalesce
from django.utils.translation import gettext as _

from cybernetics.access import Actor, boards_of
from cybernetics.errors import NotFound
from cybernetics.masking import storable
from cybernetics.models import Board, User
from goals.models import Focus, Goal, Round, Routine, Status
from goals.models.goals import FINISHED

Row = TypeVar("Row", bound=Model)
RECENT_FOCUSES = 50


def get_on_a_board(actor: Actor, rows: QuerySet[Row], key: int | str) -> Row:
    """For any model with a `board`."""
    key = storable(key) if isinstance(key, str) else key
    visible = rows.filter(board__in=boards_of(actor)).select_related("board__organisation")
    if row := visible.filter(pk=key).first():
        return row
    raise NotFound(_("There is no %(thing)s “%(id)s”.") % {"thing": rows.model._meta.verbose_name, "id": key})


def get_goal(actor: Actor, goal_id: str) -> Goal:
    return get_on_a_board(actor, Goal.objects.select_related("lineage", "successor"), goal_id)


def get_routine(actor: Actor, routine_id: str) -> Routine:
    return get_on_a_board(actor, Routine.objects.select_related("owner"), routine_id)


def get_round(goal: Goal, number: int) -> Round:
    if round := goal.rounds.filter(number=number).first():
        return round
    raise NotFound(_("This goal has no round %(number)s.") % {"number": number})


def focus_of(board: Board, user: User | None) -> Goal | None:
    """The unfinished goal that this person drove last."""
    if user is None:
        return None
    # Nearly always it is among their latest few, so the search through every unfinished goal is only a last resort.
    driven = Focus.objects.filter(user=user).order_by("-driven_at")
    unfinished = Goal.objects.filter(lineage=OuterRef("lineage"), board=board, finished=False).order_by().values("pk")
    latest = driven.filter(pk__in=driven.values("pk")[:RECENT_FOCUSES]).annotate(goal=Subquery(unfinished[:1]))
    among_latest = Subquery(latest.exclude(goal=None).values("goal")[:1])
    everything = board.goals.filter(status__in=set(Status) - set(FINISHED), lineage__focuses__user=user)
    among_all = Subquery(everything.order_by("-lineage__focuses__driven_at").values("pk")[:1])
    has_older = Exists(driven[RECENT_FOCUSES:])
    return Goal.objects.filter(pk=Coalesce(among_latest, Case(When(has_older, then=among_all)))).first()
