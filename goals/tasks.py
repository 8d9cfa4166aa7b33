"""What workers do for goals: rounds and conversation turns, each in a lane of its own."""

from cybernetics.jobs.fairness import FairLine
from cybernetics.jobs.lanes import Lane
from cybernetics.jobs.queue import task
from goals.actions.messages import TURN_TASK
from goals.actions.scheduling import ROUND_TASK
from goals.conversation.turns import take_turn
from goals.models import Conversation, Round
from goals.rounds.claiming import ready_rounds
from goals.rounds.runner import work_on_round

TURNS_AT_ONCE = 64

queued_turns = Conversation.objects.filter(state=Conversation.State.QUEUED).order_by("queued_at")
turns = FairLine(Conversation.objects.all(), lambda key: queued_turns.filter(board__organisation_id=key))
rounds = FairLine(Round.objects.filter(in_terminal=False), ready_rounds)

task(ROUND_TASK, Lane(work_on_round, rounds.waiting, share=rounds.share))
task(TURN_TASK, Lane(take_turn, turns.waiting, places=TURNS_AT_ONCE, share=turns.share))
