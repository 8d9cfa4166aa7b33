"""What workers do for goals: rounds, turns, polls, proofs of pull requests, watches and confirming, each in a lane."""

from cybernetics.jobs.fairness import FairLine
from cybernetics.jobs.lanes import Lane
from cybernetics.jobs.queue import task
from goals import auto_confirm
from goals.actions.deliver import POLL_TASK
from goals.actions.end_round import AUTO_CONFIRM_TASK
from goals.actions.messages import TURN_TASK
from goals.actions.scheduling import ROUND_TASK
from goals.conversation.turns import take_turn
from goals.models import Conversation, PullProof, Round
from goals.repositories import polling, proving
from goals.rounds.places import ready_rounds
from goals.rounds.runner import work_on_round
from goals.routines import watching
from goals.routines.firing import WATCH_TASK

TURNS_AT_ONCE = 64
POLLS_AT_ONCE = 16
PROOFS_AT_ONCE = 4
WATCHES_AT_ONCE = 16
CONFIRMATIONS_AT_ONCE = 8


def round_lane() -> Lane:
    line = FairLine(Round.objects.filter(in_terminal=False), ready_rounds)
    return Lane(work_on_round, line.waiting, share=line.share)


def turn_lane() -> Lane:
    queued = Conversation.objects.filter(state=Conversation.State.QUEUED).order_by("queued_at")
    line = FairLine(Conversation.objects.all(), lambda key: queued.filter(board__organisation_id=key))
    return Lane(take_turn, line.waiting, places=TURNS_AT_ONCE, share=line.share)


def proof_lane() -> Lane:
    line = FairLine(PullProof.objects.all(), lambda key: proving.ready().filter(board__organisation_id=key))
    return Lane(proving.prove_pull, line.waiting, places=PROOFS_AT_ONCE)


def polls_due(most: int) -> list[str]:
    return list(polling.due().values_list("pk", flat=True)[:most])


def watches_ready(most: int) -> list[int]:
    return list(watching.ready().values_list("pk", flat=True)[:most])


task(AUTO_CONFIRM_TASK, Lane(auto_confirm.confirm_next, auto_confirm.boards_due, places=CONFIRMATIONS_AT_ONCE))
task(POLL_TASK, Lane(polling.poll_repository, polls_due, places=POLLS_AT_ONCE))
task("goals.prove_pull", proof_lane())
task(ROUND_TASK, round_lane())
task(TURN_TASK, turn_lane())
task(WATCH_TASK, Lane(watching.watch, watches_ready, places=WATCHES_AT_ONCE))
