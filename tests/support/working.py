"""The short way to run queued work."""

from goals import auto_confirm
from goals.conversation.turns import take_turn
from goals.models import Conversation, Round
from goals.repositories import polling, proving
from goals.rounds.runner import work_on_round
from goals.routines import watching


def work_until_quiet():
    """Does on this thread what the workers would."""
    for _ in range(500):
        if round := Round.objects.filter(state="queued", in_terminal=False).first():
            work_on_round(round.pk)
        elif conversation := Conversation.objects.filter(state="queued").first():
            take_turn(conversation.pk)
        elif boards := auto_confirm.boards_due(1):
            auto_confirm.confirm_next(boards[0])
        elif repository := polling.due().first():
            polling.poll_repository(repository.pk)
        elif run := watching.ready().first():
            watching.watch(run.pk)
        elif proof := proving.ready().first():
            proving.prove_pull(proof.pk)
        else:
            return
    raise AssertionError("The work never ended.")
