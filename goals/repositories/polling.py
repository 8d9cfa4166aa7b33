"""Polls a board's repository. A poll is one leased job, which can be repeated from its start at any point."""

from contextlib import ExitStack
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from cybernetics.access import CONTROLLER, Actor, Right
from cybernetics.audit import changing, live, record
from cybernetics.errors import Conflict, Refusal
from cybernetics.jobs.leases import Lease, claim_first, unheld
from cybernetics.masking import Masker
from cybernetics.models import Board
from gate.models import Repository
from goals.actions.deliver import poll_soon
from goals.repositories import deliveries, issues, pulls, pushing, telling, upstream
from goals.repositories.context import Poll
from relay.forges.errors import RateLimited

POLL_SECONDS = 60
SHORTEST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 5, 300
SYNC_SECONDS = 60


def due() -> QuerySet[Repository]:
    free = Repository.objects.filter(unheld(), board__archived_at=None)
    return free.filter(poll_at__lte=timezone.now()).order_by("poll_at")


def poll_afresh(board: Board) -> bool:
    """Asks for a poll that answers nothing from memory. Returns False if the board follows no repository."""
    follows = Repository.objects.filter(board=board).update(asked_at=timezone.now())
    poll_soon(board)
    return bool(follows)


def sync(board: Board, *, actor: Actor) -> None:
    """Polls the repository in this process, or waits for the worker that is polling it."""
    with changing(board, actor=actor, right=Right.DECIDE):
        if not poll_afresh(board):
            raise Conflict(_("This board follows no repository."))
        asked = timezone.now()

    def has_polled() -> bool:
        poll_repository(board.pk)
        return Repository.objects.filter(board=board, poll_at__gt=asked, lease_until=None).exists()

    with translation.override(None):  # what a poll stores is for everyone
        live.wait_until(has_polled, SYNC_SECONDS)


def poll_repository(board_id: str) -> None:
    if lease := claim_first(due().filter(pk=board_id).select_related("board__organisation", "organisation")):
        lease.run(lambda lease: _schedule_next(lease, _poll(lease)))


def _poll(lease: Lease[Repository]) -> Refusal | None:
    """Fetches, reads the forge, pushes and tells the forge. Returns the first failure; the other steps still run."""
    poll, repository = Poll(lease), lease.row
    troubles = poll.troubles
    with ExitStack() as stack:
        with poll.noting():
            if repository.forge and repository.token:
                upstream.follow_rename(repository)
                poll.forge = stack.enter_context(upstream.forge_of(repository))
                if not repository.account_author:
                    lease.save(account=poll.forge.user, account_author=poll.forge.author)
        with poll.noting():  # git may answer while the API does not
            upstream.fetch(repository)
        if troubles:
            for delivery in pushing.owed(poll):
                pushing.note_failure(poll, delivery, troubles[0])
            return troubles[0]
        for delivery in deliveries.watched(poll):
            with poll.noting():
                deliveries.watch(poll, delivery)
        if poll.forge:
            with poll.noting():
                issues.follow(poll, poll.forge)
        for delivery in pushing.owed(poll):
            failures: list[Refusal] = []
            with poll.noting(failures):
                pushing.deliver(poll, delivery)
            for failure in failures:
                pushing.note_failure(poll, delivery, failure)
            troubles += filter(pushing.is_passing, failures)
        if poll.forge:
            with poll.noting():
                pulls.follow_open(poll, poll.forge)
            pulls.hear_for_goals(poll, poll.forge)
            telling.tell(poll, poll.forge)
    return troubles[0] if troubles else None


def _schedule_next(lease: Lease[Repository], trouble: Refusal | None) -> None:
    repository, now = lease.row, timezone.now()
    failures = repository.failures + 1 if trouble else 0
    backoff = min(SHORTEST_BACKOFF_SECONDS * 2 ** min(failures - 1, 10), LONGEST_BACKOFF_SECONDS)
    again = now + timedelta(seconds=backoff if trouble else POLL_SECONDS)
    if isinstance(trouble, RateLimited):
        again = max(again, trouble.until)
    problem = Masker.of(repository.organisation_id).clean(str(trouble or ""))[:1000]
    with lease.writing():
        if bool(problem) != bool(repository.problem):
            event = "repository.failing" if problem else "repository.recovered"
            record(lease.board, event, {"problem": problem or repository.problem}, actor=CONTROLLER)
        # Unless somebody has asked for another poll meanwhile.
        Repository.objects.filter(pk=repository.pk, poll_at=repository.poll_at).update(poll_at=again)
        lease.save(problem=problem, failures=failures, lease_until=None)
