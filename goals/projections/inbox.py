"""All that waits for a person, with the most urgent kind first."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast

from cybernetics.access import Actor, Right, boards_of
from cybernetics.models import Board, User
from gate.models import Repository
from goals.models import Goal, Message, Proposal, Routine, RoutineRun, Status
from goals.projections import standing
from goals.projections.goals import as_rows
from goals.projections.paging import page_of
from goals.projections.shapes import Json
from relay.models import Approval

PAGE = 20
MOST_COUNTED = 99

_HELD_BACK = Goal.objects.filter(board=OuterRef("board"), status=Status.PENDING).alias(ids=Cast("awaited", TextField()))
_AWAITED = Goal.objects.filter(Exists(_HELD_BACK.filter(ids__contains=OuterRef("pk"))), lineage=OuterRef("lineage"))


def boards_deciding(user: User) -> QuerySet[Board]:
    """Returns the open boards where this person may decide, which for a reviewer is none."""
    return boards_of(Actor.person(user), Right.DECIDE).filter(archived_at=None)


def inbox_of(boards: QuerySet[Board], number: int, size: int = PAGE) -> Json:
    """Returns that page of each kind of thing that waits, and what the pager needs."""
    pages = {}
    for kind, rows in _waiting(boards).items():
        shown: QuerySet[Any] = as_rows(_in_order(rows)) if rows.model is Goal else rows.select_related("board")
        pages[kind] = page_of(shown, number, size)
    is_empty = not any(page.items for page in pages.values())
    has_next = any(page.has_next for page in pages.values())
    return {**pages, "number": max(number, 1), "is_empty": is_empty, "has_next": has_next}


def results_to_review(user: User) -> QuerySet[Goal]:
    """Returns the met goals that this person can confirm, in the inbox's order."""
    return _in_order(_waiting(boards_deciding(user))["met"])


def _waiting(selected: QuerySet[Board]) -> dict[str, QuerySet[Any]]:
    boards = list(selected.select_related(None).only("pk"))  # read once, instead of within each kind's query
    goals = Goal.objects.filter(board__in=boards)
    return {
        "approvals": with_goal_title(waiting_approvals(boards)),
        "questions": open_questions(boards),
        "repositories": Repository.objects.filter(board__in=boards).exclude(problem="").order_by("pk"),
        "routines": broken_routines(boards),
        "turned_away": goals.filter(standing.TURNED_AWAY),
        "proposals": waiting_proposals(boards).select_related("goal"),
        "paused": goals.filter(standing.PAUSED),
        "to_merge": goals.filter(standing.TO_MERGE),
        "met": goals.filter(standing.TO_REVIEW),
    }


def _in_order(goals: QuerySet[Goal]) -> QuerySet[Goal]:
    """Puts first those that other goals wait for, and then those that have waited longest."""
    return goals.annotate(is_awaited=Exists(_AWAITED)).order_by("-is_awaited", "updated_at", "id")


def ended(actor: Actor, cards: list[tuple[str, int]]) -> dict[str, QuerySet[Any]]:
    """Of the cards that an open page shows, those that no longer wait. Each keeps its place, and says how it ended."""

    def among(kind: str, rows: QuerySet[Any]) -> QuerySet[Any]:
        keys = [key for its_kind, key in cards if its_kind == kind]
        return rows.filter(pk__in=keys, board__in=boards_of(actor)).select_related("board")

    return {
        "approvals": among("approval", with_goal_title(Approval.objects.exclude(outcome=""))),
        "proposals": among("proposal", Proposal.objects.exclude(state=Proposal.State.WAITING).select_related("goal")),
        "questions": among("question", Message.objects.filter(kind=Message.Kind.QUESTION, waiting=False)),
    }


def waiting_count(boards: QuerySet[Board]) -> int:
    """Stops counting just past MOST_COUNTED, because every page shows it."""
    first, *others = (rows.order_by().values("board_id") for rows in _waiting(boards).values())
    return len(first.union(*others, all=True)[: MOST_COUNTED + 1])


def count_label(count: int) -> str:
    return f"{MOST_COUNTED}+" if count > MOST_COUNTED else str(count or "")


def with_goal_title(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    return approvals.annotate(goal_title=Subquery(Goal.objects.filter(pk=OuterRef("goal_id")).values("title")))


def waiting_approvals(boards: Iterable[Board]) -> QuerySet[Approval]:
    return Approval.objects.filter(board__in=boards, outcome="")


def open_questions(boards: Iterable[Board]) -> QuerySet[Message]:
    return Message.objects.filter(board__in=boards, kind=Message.Kind.QUESTION, waiting=True)


def waiting_proposals(boards: Iterable[Board]) -> QuerySet[Proposal]:
    return Proposal.objects.filter(board__in=boards, state=Proposal.State.WAITING)


def broken_routines(boards: Iterable[Board]) -> QuerySet[Routine]:
    """Returns the routines that do nothing though nobody paused them: they were stopped, or their last run failed."""
    last = RoutineRun.objects.filter(routine=OuterRef("pk")).exclude(outcome=RoutineRun.Outcome.CHECKING)[:1]
    routines = Routine.objects.filter(board__in=boards).alias(outcome=Subquery(last.values("outcome")))
    broken = routines.filter(Q(enabled=True, outcome=RoutineRun.Outcome.FAILED) | ~Q(stopped_because=""))
    return broken.annotate(detail=Subquery(last.values("detail")))
