"""What workers do for goals: rounds and conversation turns, each in a lane of its own."""

from cybernetics.jobs.fairness import FairLine
from cybernetics.jobs.lanes import Lane
from cybernetics.jobs.queue import task
from goals.actions.messages import TURN_TASK
from goals.actions.scheduling import ROUND_TASK
from goals.conversation.turns import take_turn
from goals.models import Conversation, Round
from goals.rounds.runner import ready_rounds, work_on_round

TURNS_AT_ONCE = 64


def round_lane() -> Lane:
    line = FairLine(Round.objects.filter(in_terminal=False), ready_rounds)
    return Lane(work_on_round, line.waiting, share=line.share)


def turn_lane() -> Lane:
    queued = Conversation.objects.filter(state=Conversation.State.QUEUED).order_by("queued_at")
    line = FairLine(Conversation.objects.all(), lambda key: queued.filter(board__organisation_id=key))
    return Lane(take_turn, line.waiting, places=TURNS_AT_ONCE, share=line.share)


task(ROUND_TASK, round_lane())
task(TURN_TASK, turn_lane())
