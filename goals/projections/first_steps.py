"""The way from no model to a first met goal. It is read from what exists, so there is no progress to store."""

from django.db.models import QuerySet
from django.utils.functional import cached_property

from cybernetics.access import Right, roles_with
from cybernetics.models import Board, Organisation
from cybernetics.providers import Catalogue
from gate.workspace import repository_of
from goals.models import Goal, Status
from goals.projections.goals import listed

MODEL, BOARD, FILES, GOAL, MET = range(1, 6)
NAMED_ADMINS = 3


class FirstSteps:
    def __init__(self, organisation: Organisation, catalogue: Catalogue, boards: QuerySet[Board]) -> None:
        """`boards` are those that the reader sees. The demo's goal is not their first."""
        self.organisation, self.catalogue, self.boards = organisation, catalogue, boards.filter(is_demo=False)

    @cached_property
    def current(self) -> int | None:
        if self.catalogue.problem():
            return MODEL
        if self.has_arrived:
            return None
        if self.goal:
            return MET
        if self.board is None:
            return BOARD
        return FILES if lacks_files(self.board) else GOAL

    @cached_property
    def has_arrived(self) -> bool:
        beyond = [Status.MET, Status.CONFIRMED, Status.SUPERSEDED]
        return Goal.objects.filter(board__in=self.boards.values("pk"), status__in=beyond).exists()

    @cached_property
    def board(self) -> Board | None:
        return self.boards.filter(archived_at=None).order_by("-created_at").first()

    @cached_property
    def goal(self) -> Goal | None:
        open_boards = self.boards.filter(archived_at=None).values("pk")
        return listed(Goal.objects.filter(board__in=open_boards, finished=False)).first()

    @property
    def admins(self) -> list[str]:
        admins = self.organisation.memberships.filter(role__in=roles_with(Right.MANAGE), user__is_active=True)
        return list(admins.order_by("pk").values_list("user__username", flat=True)[:NAMED_ADMINS])


def lacks_files(board: Board) -> bool:
    """Whether it is empty, and people can add to it."""
    return board.is_managed and not repository_of(board) and not any(board.workspace.glob("*"))
