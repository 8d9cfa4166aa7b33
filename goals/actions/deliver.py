"""The intent to deliver a met round's commit. A worker carries it out: see `goals.repositories`. All under the lock."""

from django.utils import timezone

from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.jobs.queue import enqueue
from cybernetics.models import Board
from gate.models import Repository
from goals.models import Delivery, Goal, Status

POLL_TASK = "goals.look_at_repository"  # messages that wait in a broker carry this name
UNDONE = "The work was undone before it was pushed."


def poll_soon(board: Board) -> None:
    if Repository.objects.filter(board=board).update(poll_at=timezone.now()):
        enqueue(POLL_TASK, board.pk)


def deliverable(goal: Goal) -> Delivery | None:
    """Returns the goal's delivery if its latest round made a commit for the board's repository, and else None."""
    made = Delivery.objects.filter(result_round__goal=goal, result_round__number=goal.round_number).exclude(result="")
    return made.filter(lineage=goal.lineage_id, board__repository__isnull=False).first()


def deliver(goal: Goal, *, actor: Actor) -> None:
    delivery = deliverable(goal)
    if delivery is None or (delivery.round_id == delivery.result_round_id and delivery.state != Delivery.State.CLOSED):
        return
    commit = delivery.result
    delivery.change(commit=commit, tip=commit, round_id=delivery.result_round_id, jobs=[], foreign="")
    if delivery.state == Delivery.State.CLOSED:
        delivery.change(number=None)  # so that only a new closing holds it back
    set_state(delivery, Delivery.State.PENDING, actor=actor)
    poll_soon(goal.board)


def deliver_if_unasked(goal: Goal) -> None:
    """Delivers a goal that has just been met, if its repository takes work then.

    It waits for a person if it changes CI definitions, holds a secret or an outsider's code, or its branch was closed
    since it began.
    """
    if not (delivery := deliverable(goal)):
        return
    closed_since = delivery.state == Delivery.State.CLOSED and delivery.changed_at > goal.created_at
    held = closed_since or delivery.ci_files or delivery.secret_files or pushes_outside_code(delivery)
    if delivery.board.repository.deliver_on == Repository.DeliverOn.MET and not held:
        deliver(goal, actor=CONTROLLER)
    elif delivery.issue or delivery.number:
        poll_soon(goal.board)  # to say so there


def pushes_outside_code(delivery: Delivery) -> bool:
    """Whether it began from an outsider's pull request, whose commits no branch of ours has yet."""
    return delivery.lineage.from_outside and not delivery.pushed


def withdraw(lineage_id: int, *, actor: Actor) -> None:
    """After an undo, the lineage has nothing to deliver. A commit that has not been pushed yet never will be."""
    if not (delivery := Delivery.objects.filter(lineage=lineage_id).first()):
        return
    delivery.change(result="")
    if delivery.state in (Delivery.State.PENDING, Delivery.State.FAILED) and delivery.commit != delivery.pushed:
        delivery.change(tip=delivery.pushed)
        set_state(delivery, Delivery.State.FAILED, actor=actor, error=UNDONE)


def awaits_confirmation(goal: Goal) -> bool:
    """Whether it is met, and its work goes nowhere until a person confirms it."""
    delivered = Delivery.objects.filter(round__goal=goal, round__number=goal.round_number)
    return goal.status == Status.MET and not delivered.exclude(state=Delivery.State.CLOSED).exists()


def set_state(
    delivery: Delivery, state: Delivery.State, *, actor: Actor = CONTROLLER, error: str = "", **data: object
) -> None:
    """Saves the new state, and records it. A failure that repeats is recorded once."""
    if error and (state, error) == (delivery.state, delivery.error):
        return
    before, had_error = delivery.state, bool(delivery.error)
    delivery.change(state=state, error=error, changed_at=timezone.now())
    if not (before == state and error and had_error):
        data |= {"branch": delivery.branch, "commit": delivery.commit, "url": delivery.url, "error": error}
        data |= {"before": {"state": before}, "after": {"state": state}}
        goal_id = delivery.round.goal_id if delivery.round else ""
        record(delivery.board, f"delivery.{state}", data, actor=actor, goal_id=goal_id)
