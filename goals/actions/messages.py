"""Adding to a board's conversation, and waking its session agent."""

import secrets
from collections.abc import Sequence
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import CONTROLLER, Actor, Right, authorise
from cybernetics.actions.boards import set_control_mode
from cybernetics.audit import changing, record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Invalid
from cybernetics.jobs.queue import enqueue
from cybernetics.models import Board
from gate import incoming
from gate.proof.words import named
from gate.workspace import attachments_of, masker_of
from goals.model_choice import require_session_model
from goals.models import Conversation, Goal, Message, PauseReason, Status

TURN_TASK = "goals.take_turn"
COMMAND = "/cybernetics"
OVERRIDES = {"on": True, "off": False, "inherit": None}


def post_message(
    board: Board, text: str, *, actor: Actor, files: Sequence[UploadedFile[Any]] = (), answers: int | None = None
) -> Message:
    """Adds a person's message. `answers` is the id of the session agent's question that it replies to."""
    authorise(actor, board, Right.DECIDE)
    text = limits.required("text", text.replace("\r\n", "\n"), limits.TEXT)
    text = masker_of(board).clean(text)
    if text.split()[0] == COMMAND:
        return _run_command(board, text, actor)
    batch = secrets.token_hex(4)
    with incoming.staged(files, attachments_of(board) / batch) as names:
        return _say(board, text, [f"{batch}/{name}" for name in names], actor, answers)


def send_again(message: Message, *, actor: Actor) -> Message:
    """Repeats a person's message, with its files, after a turn that failed."""
    with changing(message.board, actor=actor, right=Right.DECIDE):
        if message.kind != Message.Kind.PERSON:
            raise Conflict(_("Only a person's message can be sent again."))
        return _say(message.board, message.text, message.attachments, actor)


def give_notice(goal: Goal, note: str = "") -> None:
    """Under the lock: tells the board how the goal stands: `note` or else the pause's own, and its map."""
    state = goal.status if goal.pause_reason in (goal.status, "") else f"{goal.status} ({goal.pause_reason})"
    stands = "failed in round" if goal.status == Status.FAILED else f"is {state} after round"
    text = f"“{goal.title}” ({goal.pk}) {stands} {goal.round_number}. {note or goal.pause_note}"
    round = goal.rounds.only("proof").filter(number=goal.round_number).first()
    if goal.status in (Status.MET, Status.CONFIRMED) and round and (proof := round.found_proof) and proof.summary:
        paths = dict.fromkeys(f"`{part.path}`" for part in proof.parts if part.is_to_read)
        text = f"{text} {proof.summary} {named(list(paths))}".rstrip()
    # The session agent is woken only if it can add something: the next step, or an answer that is only in a report.
    only_reports = not goal.changed_files and goal.pause_reason in (PauseReason.MET, PauseReason.ROUND_CAP)
    if only_reports or goal.pause_reason == PauseReason.STEPPED:
        tell_session_agent(goal.board, text, goal)
    else:
        add_message(goal.board, Message.Kind.NOTICE, text, actor=CONTROLLER, goal=goal)


def tell_session_agent(board: Board, text: str, goal: Goal | None = None) -> None:
    """Under the lock. On a board where nobody has ever written there is no conversation, and no agent to wake."""
    conversation = Conversation.objects.filter(board=board).first()
    add_message(board, Message.Kind.NOTICE, text, actor=CONTROLLER, goal=goal, waiting=bool(conversation))
    if conversation and conversation.state == Conversation.State.IDLE:
        queue_turn(board)


def add_message(board: Board, kind: Message.Kind, text: str, *, actor: Actor, **fields: Any) -> Message:
    """Under the lock."""
    author = actor.user if actor.is_person else None
    message = Message.objects.create(board=board, kind=kind, text=text, author=author, **fields)
    data = {"messageId": message.pk, "text": text} | ({"files": message.attachments} if message.attachments else {})
    record(board, f"message.{kind}", data, actor=actor, goal_id=message.goal_id or "")
    return message


def queue_turn(board: Board) -> None:
    """Under the lock. Whoever held the conversation before can no longer write."""
    conversation = Conversation.objects.filter(board=board)
    conversation.update(state=Conversation.State.QUEUED, queued_at=timezone.now(), lease_until=None)
    enqueue(TURN_TASK, board.pk)


def _say(board: Board, text: str, attachments: list[str], actor: Actor, answers: int | None = None) -> Message:
    with changing(board, actor=actor, right=Right.DECIDE):
        require_session_model(board, settings_of(board.organisation_id))
        # A question is put to whoever wrote last before it, so a colleague's message on something else leaves it open.
        earlier = board.messages.filter(kind=Message.Kind.PERSON, pk__lt=OuterRef("pk")).order_by("-pk")
        questions = board.messages.filter(kind=Message.Kind.QUESTION, waiting=True)
        questions = questions.alias(put_to=Subquery(earlier.values("author")[:1]))
        questions.filter(Q(pk=answers) if answers else Q(put_to=actor.user)).update(waiting=False)
        message = add_message(board, Message.Kind.PERSON, text, actor=actor, attachments=attachments, waiting=True)
        conversation, _created = Conversation.objects.update_or_create(board=board, defaults={"unprompted_starts": 0})
        if conversation.state == Conversation.State.IDLE:
            queue_turn(board)
    return message


def _run_command(board: Board, text: str, actor: Actor) -> Message:
    word = " ".join(text.lower().split()[1:]) or "status"
    if word not in (*OVERRIDES, "status"):
        raise Invalid(_("Unknown command. Use /cybernetics on, off, inherit or status."))
    with changing(board, actor=actor, right=Right.DECIDE):
        message = add_message(board, Message.Kind.COMMAND, text, actor=actor)
        if word in OVERRIDES:
            set_control_mode(board, OVERRIDES[word], actor=actor)
        settings = settings_of(board.organisation_id)
        status = _("Control mode is %(mode)s (%(source)s). The hard gate is %(gate)s.") % {
            "mode": _("on") if settings.control_mode(board) else _("off"),
            "source": _("inherited") if board.control_override is None else _("this board's override"),
            "gate": _("on") if settings.hard_gate else _("off"),
        }
        add_message(board, Message.Kind.STATUS, status, actor=CONTROLLER)
    return message
