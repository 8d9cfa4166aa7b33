"""Finds things for an actor. What is on a board that they do not see does not exist for them."""

from typing import TypeVar

from django.db.models import Model, QuerySet, Subquery
from django.utils.translation import gettext as _

from cybernetics.access import Actor, boards_of
from cybernetics.errors import NotFound
from cybernetics.masking import storable
from cybernetics.models import Board, User
from goals.models import Focus, Goal, Round, Routine

Row = TypeVar("Row", bound=Model)


def get_on_a_board(actor: Actor, rows: QuerySet[Row], key: int | str) -> Row:
    """Returns the row with this key, of any model with a `board`. Raises NotFound unless the actor sees that board."""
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
    """Returns the unfinished goal that this person drove last, if there is one."""
    driven = Focus.objects.filter(user=user, lineage__goals__board=board, lineage__goals__finished=False)
    return board.goals.filter(pk=Subquery(driven.order_by("-driven_at").values("lineage__goals")[:1])).first()
