"""Who gets to run a queued round. A second delivery of the same message finds nothing to claim."""

from contextlib import ExitStack

from django.db.models import Q, QuerySet
from django.utils import timezone

from cybernetics.access import CONTROLLER
from cybernetics.audit import locked, record
from cybernetics.config import settings_of
from cybernetics.jobs.leases import Lease, draining
from cybernetics.jobs.prepared import prepared
from goals.actions.state import move
from goals.models import Round, Status


def claim(round_id: int, *, in_terminal: bool) -> Lease[Round] | None:
    found = next(iter(_queued(round_id, in_terminal)), None)
    if found is None or draining.is_set():
        return None
    cap = settings_of(found.board.organisation_id).max_concurrent_rounds
    with ExitStack() as locks:
        if cap:
            locks.enter_context(locked(found.board.organisation))
        locks.enter_context(locked(found.board))
        round = next(iter(_queued(round_id, in_terminal)), None)
        if round is None:
            return None
        if cap and not round.stop_requested and round.pk not in _next_in_line(round.board.organisation_id, cap):
            waits_for = f"one of the organisation's {cap} places for rounds (maxConcurrentRounds)"
            Round.objects.filter(pk=round_id).update(waits_for=waits_for)
            return None
        return _start(round)


def ready_rounds(organisation_id: int) -> QuerySet[Round]:
    """Those that a worker could claim now, in order. One that was stopped only tidies up, so it goes first."""
    ready = Round.objects.filter(board__organisation_id=organisation_id, state=Round.State.QUEUED, in_terminal=False)
    if cap := settings_of(organisation_id).max_concurrent_rounds:
        ready = ready.filter(Q(pk__in=_next_in_line(organisation_id, cap)) | Q(stop_requested=True))
    return ready.order_by("-stop_requested", "pk")


@prepared
def _queued(round_id: int, in_terminal: bool) -> QuerySet[Round]:
    queued = Round.objects.filter(pk=round_id, state=Round.State.QUEUED, in_terminal=in_terminal)
    return queued.select_related("goal__lineage", "board__organisation")


def _next_in_line(organisation_id: int, cap: int) -> list[int]:
    rounds: QuerySet[Round] = Round.objects.filter(board__organisation_id=organisation_id)
    free = max(0, cap - rounds.filter(state=Round.State.RUNNING).count())
    return list(rounds.filter(state=Round.State.QUEUED).values_list("pk", flat=True)[:free])


def _start(round: Round) -> Lease[Round]:
    lease, goal = Lease(round, round.board), round.goal
    goal.board = round.board
    first_time = round.started_at is None
    lease.set(state=Round.State.RUNNING, waits_for="", started_at=round.started_at or timezone.now())
    if goal.status == Status.PENDING:
        move(goal, Status.RUNNING, "round.started", actor=CONTROLLER, round=round.number)
    else:
        event = "round.started" if first_time else "round.continued"
        record(round.board, event, {"round": round.number}, actor=CONTROLLER, goal_id=goal.pk)
    return lease
