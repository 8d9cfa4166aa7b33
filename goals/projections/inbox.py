"""All that waits for a person: approvals, questions, proposals, and goals that are met or paused."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from cybernetics.access import Actor, Right, boards_of
from cybernetics.models import Board, User
from goals.models import Goal, Message, PauseReason, Proposal, Round, Status
from goals.projections.paging import Page, page_of
from goals.reverting import UNDONE_SINCE
from relay.models import Approval

PAGE = 20
MOST_COUNTED = 99


@dataclass(frozen=True)
class Inbox:
    approvals: Page[Approval]
    questions: Page[Message]
    proposals: Page[Proposal]
    met: Page[Goal]
    paused: Page[Goal]

    @property
    def is_empty(self) -> bool:
        return not any(page.items for page in vars(self).values())

    @property
    def has_next(self) -> bool:
        return any(page.has_next for page in vars(self).values())

    @property
    def number(self) -> int:
        return self.approvals.number


def boards_deciding(user: User) -> QuerySet[Board]:
    """Nothing waits for a reviewer."""
    return boards_of(Actor.person(user), Right.DECIDE).filter(archived_at=None)


def inbox_of(boards: QuerySet[Board], number: int) -> Inbox:
    latest = Round.objects.filter(goal=OuterRef("pk"), number=OuterRef("round_number"))
    met = _met_goals(boards).annotate(
        verdict=Subquery(latest.values("verdict")), proof=Subquery(latest.values("proof")), undone_since=UNDONE_SINCE
    )
    asking = latest.filter(harness__asks=True, decision__reason=PauseReason.HUMAN_INPUT.value)
    paused = _paused_goals(boards).annotate(asks=Exists(asking))
    return Inbox(
        approvals=page_of(with_goal_title(waiting_approvals(boards)).select_related("board"), number, PAGE),
        questions=page_of(open_questions(boards).select_related("board"), number, PAGE),
        proposals=page_of(waiting_proposals(boards).select_related("board", "goal"), number, PAGE),
        met=page_of(met.select_related("board"), number, PAGE),
        paused=page_of(paused.select_related("board"), number, PAGE),
    )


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
