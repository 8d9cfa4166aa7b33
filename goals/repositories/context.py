"""What the steps of one poll share: the worker's lease, the repository, its mirror and its forge."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import QuerySet
from django.utils.functional import cached_property

from cybernetics.errors import Invalid, Refusal
from cybernetics.jobs.connections import DATABASE_AWAY
from cybernetics.jobs.leases import Lease, LeaseLost
from cybernetics.masking import Masker
from gate.models import Repository
from gate.workspace import mirror_of
from goals.models import Delivery, Goal
from relay.forges.base import Forge, Job, PullRequest

FEW_PULLS = 3

logger = logging.getLogger(__name__)


class Poll:
    def __init__(self, lease: Lease[Repository]) -> None:
        self.lease, self.repository, self.board = lease, lease.row, lease.board
        self.mirror, self.masker = mirror_of(self.board), Masker.of(self.board.organisation_id)
        self.forge: Forge | None = None
        self.troubles: list[Refusal] = []
        self._writers: dict[str, bool] = {}

    @property
    def deliveries(self) -> QuerySet[Delivery]:
        return Delivery.objects.filter(board=self.board).order_by("pk")

    @cached_property
    def open_pulls(self) -> dict[int, PullRequest]:
        """Those into the followed branch, by number, as they were when this poll first asked."""
        return {pull.number: pull for pull in self.forge.open_pulls(self.repository.branch)} if self.forge else {}

    def pull(self, number: int) -> PullRequest:
        """From the list of open ones, unless so few are watched that asking for each costs less."""
        assert self.forge
        is_listed = (
            self.repository.prove_pull_requests or self.deliveries.filter(state=Delivery.State.OPEN).count() > FEW_PULLS
        )
        return self.open_pulls[number] if is_listed and number in self.open_pulls else self.forge.pull(number)

    @cached_property
    def jobs_on_head(self) -> list[Job]:
        return self.forge.ci(self.repository.head) if self.forge else []

    @cached_property
    def required_jobs(self) -> list[str]:
        return self.forge.required_jobs(self.repository.branch) if self.forge else []

    def can_write(self, user: str) -> bool:
        if user not in self._writers:
            self._writers[user] = bool(self.forge and self.forge.can_write(user))
        return self._writers[user]

    def newest_goal(self, delivery: Delivery) -> Goal:
        return self.board.goals.select_related("lineage").get(lineage=delivery.lineage_id, successor=None)

    @contextmanager
    def changing(self, delivery: Delivery) -> Iterator[bool]:
        """Locks the board and reloads the delivery. Yields False if it is now about another round."""
        round_id = delivery.round_id
        with self.lease.writing():
            delivery.refresh_from_db()
            yield delivery.round_id == round_id

    @contextmanager
    def noting(self, troubles: list[Refusal] | None = None) -> Iterator[None]:
        """Adds a step's failure to the poll's troubles, or to those given, so that the other steps still run."""
        troubles = self.troubles if troubles is None else troubles
        try:
            yield
        except Refusal as refusal:
            troubles.append(refusal)
        except (LeaseLost, *DATABASE_AWAY):
            raise
        except Exception as error:
            logger.exception("A poll of a repository failed")
            troubles.append(Invalid(f"{type(error).__name__}: {error}"))
