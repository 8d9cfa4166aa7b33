"""Goals that come after others: which order is possible, and what one still waits for. All under the lock."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Self

from django.db.models import F
from django.utils.translation import gettext as _

from cybernetics.errors import Invalid
from cybernetics.masking import shortened
from cybernetics.models import Board
from gate.workspace import repository_of
from goals.models import Delivery, Goal, Status


def newest_of(board: Board, goal_ids: Iterable[str]) -> dict[str, Goal]:
    """Maps each of these ids to the newest goal of its lineage: that goal, or the successor that replaced it."""
    named = board.goals.filter(lineage__goals__in=set(goal_ids)).annotate(named=F("lineage__goals"))
    newest = named.exclude(status=Status.SUPERSEDED).select_related("lineage__delivery")
    return {goal.named: goal for goal in newest.defer("baseline", "conventions").order_by()}


@dataclass(frozen=True)
class Predecessor:
    goal: Goal
    """The newest of its lineage."""
    delivery: str
    """The state of its branch, if it has work for the board's repository."""

    @classmethod
    def by_id(cls, board: Board, goal_ids: Collection[str]) -> dict[str, Self]:
        if not goal_ids:
            return {}
        follows = bool(repository_of(board))
        return {
            key: cls(goal, goal.lineage.delivery.state if follows and hasattr(goal.lineage, "delivery") else "")
            for key, goal in newest_of(board, goal_ids).items()
        }

    @property
    def is_done(self) -> bool:
        return self.goal.status == Status.CONFIRMED and self.delivery in ("", Delivery.State.MERGED)

    @property
    def is_given_up(self) -> bool:
        is_closed = (self.goal.status, self.delivery) == (Status.CONFIRMED, Delivery.State.CLOSED)
        return is_closed or self.goal.status == Status.CANCELLED

    @property
    def fate(self) -> str:
        return "whose branch was closed" if self.goal.confirmed_at else "which was cancelled"

    def __str__(self) -> str:
        return f"“{shortened(self.goal.title, 60)}” ({self.goal.pk})"


def waits_for(predecessors: Iterable[Predecessor]) -> str:
    """Says which of them a goal still waits for. Returns nothing once all are done."""
    if not (owed := [each for each in predecessors if not each.is_done]):
        return ""
    names = ", ".join(map(str, owed[:3])) + (f" and {len(owed) - 3} more" if owed[3:] else "")
    return f"{names} to be {'merged' if all(each.goal.confirmed_at for each in owed) else 'confirmed'}"


def put_after(goal: Goal, after: list[str], previous: Goal | None = None) -> None:
    """Sets an unsaved goal's order. A successor waits for the new entries, and those that `previous` still awaited."""
    before, awaited = (previous.after, previous.awaited or []) if previous else ([], [])
    if added := [each for each in after if each not in before]:
        require_possible(goal, added)
    goal.after = after
    goal.awaited = [each for each in after if each in awaited or each in added] if awaited or added else None


def require_possible(goal: Goal, after: list[str]) -> None:
    found = set(goal.board.goals.filter(pk__in=after).values_list("pk", flat=True))
    if unknown := [each for each in after if each not in found]:
        raise Invalid(_("after: this board has no goal “%(id)s”.") % {"id": unknown[0]})
    if not (goal.parent_id or goal.imported):
        return  # nothing can come after a goal that is only now being made
    ordered = dict(goal.board.goals.exclude(status=Status.SUPERSEDED).exclude(after=[]).values_list("pk", "after"))
    own = goal.parent_id if goal._state.adding and goal.parent_id else goal.pk
    ordered[own] = after
    newest = newest_of(goal.board, (each for earlier in ordered.values() for each in earlier))
    in_order({key: [newest[each].pk for each in earlier] for key, earlier in ordered.items()})


def in_order(earlier: Mapping[str, Iterable[str]], name: Callable[[str], str] = str) -> list[str]:
    try:
        return list(TopologicalSorter(earlier).static_order())
    except CycleError as error:
        cycle = " → ".join(map(name, error.args[1]))
        raise Invalid(_("after: these goals would wait for each other: %(cycle)s.") % {"cycle": cycle}) from None


def go_without_the_given_up(goal: Goal) -> None:
    """Stops waiting for the predecessors that were given up, as a person has asked. It still waits for the others."""
    predecessors = Predecessor.by_id(goal.board, goal.awaited or [])
    goal.awaited = [each for each in goal.awaited or [] if not predecessors[each].is_given_up]
