"""Feedback from a repository answers or revises its goal, once for each piece."""

from collections.abc import Sequence
from dataclasses import dataclass

from cybernetics import limits
from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.config import settings_of
from cybernetics.models import Event
from goals.actions.deliver import set_state
from goals.actions.revise import revise_goal
from goals.actions.start import answer_goal
from goals.inputs import GoalInput
from goals.models import Amendment, Delivery, Goal, Lineage, PauseReason, Status
from goals.repositories.commands import Command
from goals.repositories.context import Poll
from goals.repositories.standing import standing_of

State = Delivery.State

LONGEST_PIECE = 20_000
GAVE_UP = "{reason} It was tried {tries} times, and now waits for a person."
REJECTED = "People closed the pull request with the earlier work. Meet the objective in the light of what they said."


@dataclass(frozen=True)
class Piece:
    key: str
    kind: str
    """`review`, `comment`, `ci` or `conflict`, which revise the goal. Or else a `command`, or a `remark`."""
    reason: str
    text: str
    author: str = ""
    """Empty where no person is behind it."""
    follows: tuple[str, ...] = ()
    """The markers of our comments above it, which its author could see."""
    command: Command | None = None


def act_on(poll: Poll, delivery: Delivery, pieces: Sequence[Piece]) -> None:
    """Answers or revises the goal once for all new pieces. If the goal is busy, a later poll finds them again."""
    if all(piece.key in delivery.handled for piece in pieces):
        return
    with poll.changing(delivery) as current:
        goal = poll.newest_goal(delivery)
        pieces = [piece for piece in pieces if piece.key not in delivery.handled]
        if goal.is_running or goal.status == Status.CANCELLED or not (current and pieces):
            return
        people = [piece for piece in pieces if piece.author]
        if people and _is_answer(delivery, goal, people[-1]):
            for piece in people[:-1]:
                amend(poll, delivery, goal, piece)
            answer_goal(goal, _text_of(poll, people[-1]), actor=Actor("forge", people[-1].author))
            delivery.mark_handled(people[-1].key)
        elif people or _may_try_unasked(delivery, goal, pieces[0]):
            for piece in pieces:
                amend(poll, delivery, goal, piece)
            actor = Actor("forge", people[-1].author) if people else CONTROLLER
            subgoal = "\n\n".join(f"{piece.reason}\n{_text_of(poll, piece)}" for piece in pieces)[: limits.TEXT // 2]
            reason = " ".join(piece.reason for piece in pieces[: limits.LIST_ITEMS])
            revise_goal(goal, GoalInput(reason=reason, subgoal=subgoal, depth="full"), actor=actor)
            delivery.change(error="")


def amend(poll: Poll, delivery: Delivery, goal: Goal, piece: Piece) -> None:
    """Under the lock. Records the piece as handled. A person's becomes an amendment, which the verifier is held to."""
    text = _text_of(poll, piece)
    if piece.author:
        Amendment.objects.create(lineage=goal.lineage, goal=goal, author=piece.author, text=text)
        Lineage.objects.filter(pk=goal.lineage_id).update(rounds_counted=0)
    data = {"kind": piece.kind, "text": text, "url": delivery.url or delivery.issue_url}
    actor = Actor("forge", piece.author) if piece.author else CONTROLLER
    record(poll.board, "feedback.received", data, actor=actor, goal_id=goal.pk)
    delivery.mark_handled(piece.key)


def hand_over_again(delivery: Delivery, goal: Goal, given: GoalInput, actor: Actor) -> None:
    """Under the lock. It is a revision, so the goal keeps its checks and its budget."""
    given.reason = f"{actor.name} handed it over again."
    if delivery.state == State.CLOSED and delivery.number:
        given.subgoal = REJECTED
    Lineage.objects.filter(pk=goal.lineage_id).update(rounds_counted=0)
    revise_goal(goal, given, actor=actor)


def _text_of(poll: Poll, piece: Piece) -> str:
    text = poll.masker.clean(piece.text)
    return text if len(text) <= LONGEST_PIECE else f"{text[:LONGEST_PIECE]}\n[The rest is too long, and is left out.]"


def _is_answer(delivery: Delivery, goal: Goal, piece: Piece) -> bool:
    """Whether it was written below the question that the goal still waits on."""
    is_asking = goal.status in (Status.PAUSED, Status.FAILED) and goal.pause_reason != PauseReason.BUDGET
    return is_asking and standing_of(delivery, goal).request in piece.follows


def _may_try_unasked(delivery: Delivery, goal: Goal, piece: Piece) -> bool:
    """Whether CI or a conflict may revise the goal with no person behind it.

    It may while the delivered round is the newest, up to `roundsPerSubgoal` times since a person last acted.
    """
    round = delivery.round
    if not round or (round.goal_id, round.number) != (goal.pk, goal.round_number):
        return False
    events = Event.objects.filter(goal_id__in=goal.lineage.goals.values("pk"))
    last = events.filter(actor_kind__in=("person", "forge")).order_by("-id").values_list("pk", flat=True).first()
    tries = events.filter(type="goal.revised", actor_kind=CONTROLLER.kind, pk__gt=last or 0).count()
    if tries < settings_of(goal.board.organisation_id).rounds_per_subgoal:
        return True
    if delivery.state == State.OPEN and not delivery.error:
        set_state(delivery, State.OPEN, error=GAVE_UP.format(reason=piece.reason, tries=tries))
    return False
