"""Mends what a dead worker left behind, and wakes what has waited long enough. Any number may do this at once."""

import logging
from collections.abc import Callable
from typing import Any

from django.core.cache import cache
from django.db.models import QuerySet
from django.utils import timezone

from cybernetics.access import CONTROLLER
from cybernetics.audit import locked, record
from cybernetics.errors import Conflict
from cybernetics.jobs.leases import claim_first, expired
from cybernetics.models import Board
from gate.snapshots import MergeConflict
from goals.actions import changes, landing, undo
from goals.actions.budgets import wake_affordable
from goals.actions.messages import queue_turn
from goals.actions.prune import free_disk
from goals.actions.scheduling import advance, queue
from goals.actions.terminals import cancel_orphans
from goals.models import Conversation, PauseCause, PullProof, Round, WorkspaceChange
from goals.repositories import pulls
from goals.rounds import places
from relay.models import Approval

logger = logging.getLogger(__name__)

TIDY_SECONDS = 3600


def sweep() -> None:
    cancel_orphans(Round.objects.all())
    _for_each(Round.objects.filter(expired(), state=Round.State.RUNNING), _take_back)
    _for_each(Conversation.objects.filter(expired(), state=Conversation.State.RUNNING), lambda it: queue_turn(it.board))
    _for_each(PullProof.objects.filter(expired(), state=PullProof.State.RUNNING), _queue_proof)
    wake_waiting(Round.objects.all())
    # A new month or a new price may have come. A terminal's goal does not go on in its folder unasked.
    wake_affordable(Round.objects.filter(in_terminal=False).exclude(goal__pause_cause=PauseCause.OWN_BUDGET))
    places.note_all_waits()
    finish_abandoned_changes(WorkspaceChange.objects.all())
    # A round that was about to land may have begun to wait for a person or a provider. Then the next one lands.
    blocked = Round.objects.filter(state=Round.State.BLOCKED, goal__awaited__isnull=True)
    for board in Board.objects.filter(pk__in=blocked.values("board")):
        with locked(board):
            advance(board)


def tidy() -> None:
    """Frees disk, once an hour."""
    if cache.add("tidied", True, TIDY_SECONDS):
        free_disk()


def wake_round(approval: Approval, **_signal: object) -> None:
    """Under the lock, in the transaction that decided the approval."""
    if round := Round.objects.filter(pk=approval.round_id, state=Round.State.WAITING, stop_requested=False).first():
        queue(round)


def wake_waiting(rounds: QuerySet[Round]) -> None:
    """Queues those of the rounds whose approval is decided, or whose provider is to be tried again."""
    asking = Approval.objects.filter(outcome="").values("round_id")
    decided = rounds.filter(state=Round.State.WAITING).exclude(pk__in=asking).exclude(resume_at__gt=timezone.now())
    _for_each(decided, queue)


def finish_abandoned_changes(among: QuerySet[WorkspaceChange]) -> None:
    """Carries out the merges and undos whose intent is stored, and frees the folders of the rest."""
    abandoned = among.filter(expired(), state=WorkspaceChange.State.PENDING).select_related("board")
    for found in abandoned:
        change = claim_first(abandoned.filter(pk=found.pk))
        if change is None:
            continue
        try:
            with changes.holding(change):
                if change.row.target:
                    (undo.finish if found.kind == WorkspaceChange.Kind.UNDO else landing.finish)(change)
        except (MergeConflict, Conflict) as error:
            logger.warning("An interrupted %s could not be finished: %s", found, error)


def _take_back(round: Round) -> None:
    Round.objects.filter(pk=round.pk).update(progress=round.progress | {"takeovers": round.so_far.takeovers + 1})
    record(round.board, "round.lease_expired", {"round": round.number}, actor=CONTROLLER, goal_id=round.goal_id)
    queue(round)


def _queue_proof(proof: PullProof) -> None:
    proof.state, proof.lease_until = PullProof.State.QUEUED, None
    proof.save(update_fields=["state", "lease_until"])
    pulls.record_state(proof)


def _for_each(rows: QuerySet[Any], act: Callable[[Any], None]) -> None:
    """Acts on each row that is still among `rows` once its board is locked."""
    for found in rows.select_related("board"):
        with locked(found.board):
            # The row is locked too, since a lease is renewed without the board's lock.
            if row := rows.filter(pk=found.pk).select_for_update(no_key=True, of=["self"]).first():
                act(row)
