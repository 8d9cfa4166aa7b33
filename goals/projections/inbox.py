"""All that waits for a person: approvals, questions, proposals, and goals that are met or paused."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from cybernetics.access import Actor, Right, boards_of
from cybernetics.models import Board, User
from goals.models import Goal, Message, PauseReason, Proposal, Status
from goals.projections.paging import page_of
from goals.projections.shapes import Json
from goals.projections.standing import LATEST_ROUND
from goals.reverting import UNDONE_SINCE
from relay.models import Approval

PAGE = 20
MOST_COUNTED = 99


def boards_deciding(user: User) -> QuerySet[Board]:
    """Returns the open boards where this person may decide, which for a reviewer is none."""
    return boards_of(Actor.person(user), Right.DECIDE).filter(archived_at=None)


def inbox_of(boards: QuerySet[Board], number: int) -> Json:
    """Returns that page of each kind of thing that waits, and what the pager needs."""
    report, verdict, proof = (Subquery(LATEST_ROUND.values(name)) for name in ("report", "verdict", "proof"))
    asking = LATEST_ROUND.filter(harness__asks=True, decision__reason=PauseReason.HUMAN_INPUT.value)
    kinds: dict[str, QuerySet[Any]] = {
        "approvals": with_goal_title(waiting_approvals(boards)),
        "questions": open_questions(boards),
        "proposals": waiting_proposals(boards).select_related("goal"),
        "met": _met_goals(boards).annotate(verdict=verdict, proof=proof, undone_since=UNDONE_SINCE),
        "paused": _paused_goals(boards).annotate(asks=Exists(asking), report=report),
    }
    pages = {kind: page_of(rows.select_related("board"), number, PAGE) for kind, rows in kinds.items()}
    is_empty = not any(page.items for page in pages.values())
    has_next = any(page.has_next for page in pages.values())
    return {**pages, "number": max(number, 1), "is_empty": is_empty, "has_next": has_next}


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
    first, *others = (
        kind(boards).order_by().values("board_id")
        for kind in (waiting_approvals, open_questions, waiting_proposals, _met_goals, _paused_goals)
    )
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


def _met_goals(boards: Iterable[Board]) -> QuerySet[Goal]:
    return Goal.objects.filter(board__in=boards, status=Status.MET)


def _paused_goals(boards: Iterable[Board]) -> QuerySet[Goal]:
    """A goal that ran its one round waits for whoever is stepping it, which may be an agent."""
    paused = Goal.objects.filter(board__in=boards, status__in=[Status.PAUSED, Status.FAILED])
    return paused.exclude(pause_reason=PauseReason.STEPPED)
