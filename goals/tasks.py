"""The Celery tasks. Each only passes on the hint to look at a row."""

from cybernetics.jobs.queue import task
from goals.actions.messages import TURN_TASK
from goals.actions.scheduling import ROUND_TASK
from goals.conversation.turns import take_turn
from goals.rounds.runner import work_on_round

task(ROUND_TASK, work_on_round)
task(TURN_TASK, take_turn)
