"""Mends what a dead worker left behind, and wakes what has waited long enough. Any number may do this at once."""

from django.db.models import QuerySet
from django.utils import timezone

from cybernetics.access import CONTROLLER
from cybernetics.audit import locked, record
from cybernetics.jobs.leases import expired
from goals import spending
from goals.actions import changes
from goals.actions.budgets import wake_affordable
from goals.actions.messages import queue_turn
from goals.actions.scheduling import queue
from goals.actions.terminals import cancel_orphans
from goals.models import Conversation, Round
from goals.rounds import places
from relay.models import Approval


def sweep() -> None:
    cancel_orphans(Round.objects.all())
    _take_back_rounds(Round.objects.filter(expired(), state=Round.State.RUNNING))
    _take_back_turns()
    wake_waiting(Round.objects.all())
    # A new month or a new price may have come. A terminal's goal does not go on in its folder unasked.
    wake_affordable(Round.objects.filter(in_terminal=False).exclude(goal__pause_note__startswith=spending.OWN))
    places.note_all_waits()
    changes.finish_abandoned()


def wake_round(approval: Approval, **_signal: object) -> None:
    """Under the lock, in the transaction that decided the approval."""
    if round := Round.objects.filter(pk=approval.round_id, state=Round.State.WAITING, stop_requested=False).first():
        queue(round)


def _take_back_rounds(abandoned: QuerySet[Round]) -> None:
    for found in abandoned.select_related("board"):
        with locked(found.board):
            if round := abandoned.filter(pk=found.pk).select_for_update(no_key=True).first():
                takeovers = round.so_far.takeovers + 1
                Round.objects.filter(pk=round.pk).update(progress=round.progress | {"takeovers": takeovers})
                data = {"round": round.number}
                record(found.board, "round.lease_expired", data, actor=CONTROLLER, goal_id=round.goal_id)
                queue(round)


def _take_back_turns() -> None:
    abandoned = Conversation.objects.filter(expired(), state=Conversation.State.RUNNING)
    for found in abandoned.select_related("board"):
        with locked(found.board):
            if abandoned.filter(pk=found.pk).select_for_update(no_key=True).first():
                queue_turn(found.board)


def wake_waiting(rounds: QuerySet[Round]) -> None:
    """Those whose approval is decided, or whose provider is to be tried again."""
    asking = Approval.objects.filter(outcome="").values("round_id")
    decided = rounds.filter(state=Round.State.WAITING).exclude(pk__in=asking).exclude(resume_at__gt=timezone.now())
    for found in decided.select_related("board"):
        with locked(found.board):
            if round := decided.filter(pk=found.pk).first():
                queue(round)
