"""Reads what people write on a goal's issue and pull request, and carries out the writers' commands, each once."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.errors import Conflict, Refusal
from goals.actions.allow import accept_failures, allow_changes
from goals.actions.cancel import cancel_goal
from goals.actions.confirm import Unwarned, confirm_goal
from goals.actions.start import drive_goal
from goals.actions.state import Seen
from goals.inputs import GoalInput
from goals.models import Delivery, PullProof
from goals.repositories.commands import Command, read_command, read_proof_command
from goals.repositories.context import Poll
from goals.repositories.feedback import Piece, amend, hand_over_again
from goals.repositories.standing import SEND_BACK, is_stopped, standing_of
from relay.forges.base import Forge, LineComment, PullReview, Subject
from relay.forges.errors import Missing
from relay.forges.text import inert_line, marker_of, quoted

WORDS = ("allow", "accept", "confirm", "continue", "cancel")
ONLY_WRITERS = "Only people with write access to this repository can give commands, so nothing was done."
NOT_SHOWN = "That counts only in a new comment below the one that asks for it, so that you have seen what you agree to."


@dataclass(frozen=True)
class Thread:
    forge: Forge
    subject: Subject
    number: int
    is_proved: bool = False
    """Whether it is someone else's pull request, whose gaps the goal closes."""

    def reply(self, text: str, marker: str) -> None:
        self.forge.comment(self.subject, self.number, text, marker=marker)


def threads_of(forge: Forge, delivery: Delivery) -> list[Thread]:
    """The issue or pull request that it began from, and then its own pull request, as far as it has them."""
    proofs = PullProof.objects.filter(lineage=delivery.lineage_id)
    numbers: dict[Subject, int | None] = {"issue": delivery.issue, "pull": delivery.number}
    proved = [Thread(forge, "pull", proof.number, is_proved=True) for proof in proofs]
    return proved + [Thread(forge, subject, number) for subject, number in numbers.items() if number]


def hear(poll: Poll, delivery: Delivery, thread: Thread, reviews: Sequence[PullReview] = ()) -> list[Piece]:
    """Deals with the new commands and remarks, and returns the writers' requests, for `feedback.act_on`."""
    requests: list[Piece] = []
    for piece in (*_in_comments(delivery, thread), *_in_reviews(poll, reviews)):
        if piece.key in delivery.handled:
            continue
        goal = poll.newest_goal(delivery)
        if piece.kind == "remark":  # it starts nothing, so it waits until there is work for it to steer
            if (goal.is_running or requests) and poll.can_write(piece.author):
                _keep(poll, delivery, piece)
        elif not poll.can_write(piece.author):
            _ignore(poll, delivery, thread, piece)
        elif piece.command:
            _obey(poll, delivery, thread, piece)
        else:
            pass_on_remarks(poll, delivery, thread.forge)
            if is_stopped(delivery, goal):
                standing = standing_of(delivery, goal)
                thread.reply(f"Your words are kept. {standing.summary} {standing.advice}", f"reply:{piece.key}")
                _keep(poll, delivery, piece)
            else:
                requests.append(piece)
    return requests


def pass_on_remarks(poll: Poll, delivery: Delivery, forge: Forge) -> None:
    """Before work starts, makes amendments of the writers' ordinary comments, on the issue and on the pull request."""
    for thread in threads_of(forge, delivery):
        with suppress(Missing):
            for piece in _in_comments(delivery, thread):
                if piece.kind == "remark" and piece.key not in delivery.handled and poll.can_write(piece.author):
                    _keep(poll, delivery, piece)


def _in_comments(delivery: Delivery, thread: Thread) -> Iterator[Piece]:
    markers: list[str] = []
    for comment in thread.forge.comments(thread.subject, thread.number):
        if marker_of(comment.text):
            markers.append(comment.marker)
        elif thread.is_proved and (command := read_proof_command(comment.text)) and command.word:
            continue
        elif thread.subject == "pull" or comment.written_at >= delivery.labelled_at:
            yield _piece(comment.id, comment.author, comment.text, follows=tuple(markers))


def _in_reviews(poll: Poll, reviews: Sequence[PullReview]) -> Iterator[Piece]:
    """Yields a piece for each review, and for each line comment that is addressed to us outside a change request."""
    for review in reviews:
        who, whole = review.author, _piece(review.id, review.author, review.text)
        if review.dismissed or (review.verdict == "approved" and whole.kind == "remark"):
            continue
        addressed = {each: command for each in review.lines if (command := read_command(each.text, WORDS))}
        lines = [_placed(each, each.text) for each in review.lines if each not in addressed]
        text = "\n".join([whole.text, *lines]).strip()
        is_own = who == poll.repository.account  # no forge lets a pull request's author ask for changes
        if whole.command:
            yield whole
        elif review.verdict == "changes" or (is_own and text):
            text = "\n".join([text, *(_placed(each, command.text) for each, command in addressed.items())]).strip()
            text = text or "Changes were requested, with no comment."
            yield Piece(review.id, "review", f"{who} asked for changes in a review.", text, who)
            continue
        elif text:
            yield Piece(review.id, whole.kind, whole.reason, text, who)
        for each, command in addressed.items():
            digest = hashlib.sha256(ascii((each.path, command.text)).encode()).hexdigest()[:12]  # its line may move
            yield Piece(f"{review.id}:{digest}", "comment", whole.reason, _placed(each, command.text), who)


def _piece(key: str, author: str, text: str, follows: tuple[str, ...] = ()) -> Piece:
    reason = f"{author} commented."
    if not (command := read_command(text, WORDS)):
        return Piece(key, "remark", reason, text, author)
    if command.word or command.mistake:
        return Piece(key, "command", reason, command.text, author, follows, command)
    return Piece(key, "comment", reason, command.text, author, follows)


def _placed(comment: LineComment, text: str) -> str:
    return f"- {comment.path}{f', line {comment.line}' if comment.line else ''}: {text}"


def _ignore(poll: Poll, delivery: Delivery, thread: Thread, piece: Piece) -> None:
    if piece.kind != "review":  # one reply a person, so that nobody can make us flood the thread
        thread.reply(ONLY_WRITERS, f"stranger:{hashlib.sha256(piece.author.encode()).hexdigest()[:12]}")
    with poll.changing(delivery):
        delivery.mark_handled(piece.key)
        data = {"authors": [piece.author], "url": delivery.url or delivery.issue_url}
        record(poll.board, "feedback.ignored", data, actor=CONTROLLER, goal_id=poll.newest_goal(delivery).pk)


def _keep(poll: Poll, delivery: Delivery, piece: Piece) -> None:
    with poll.changing(delivery):
        amend(poll, delivery, poll.newest_goal(delivery), piece)


def _obey(poll: Poll, delivery: Delivery, thread: Thread, piece: Piece) -> None:
    """Carries out a command, or replies why not."""
    assert piece.command
    if piece.command.word == "continue":
        pass_on_remarks(poll, delivery, thread.forge)
    try:
        _carry_out(poll, delivery, piece, piece.command)
    except Unwarned as unwarned:
        warnings = quoted(poll.masker.clean("\n\n".join(unwarned.drift.warnings)))
        advice = "To confirm all the same, write `/cybernetics confirm` again."
        if unwarned.drift.cannot_be_confirmed:
            advice = SEND_BACK
        thread.reply(f"Nothing was pushed.\n\n{warnings}\n\n{advice}", f"reply:{piece.key}:{unwarned.drift.digest}")
    except Refusal as refusal:
        thread.reply(inert_line(poll.masker.clean(str(refusal)), 1000), f"reply:{piece.key}")
    if piece.key not in delivery.handled:
        with poll.changing(delivery):
            delivery.mark_handled(piece.key)


def _carry_out(poll: Poll, delivery: Delivery, piece: Piece, command: Command) -> None:
    goal, actor = poll.newest_goal(delivery), Actor("forge", piece.author)
    standing, seen = standing_of(delivery, goal), Seen(goal.round_number, goal.status)
    if not (word := command.word):
        raise Conflict(command.mistake)
    if word not in (*standing.words, "cancel"):
        raise Conflict(f"There is nothing to {word} now. {standing.summary}")
    if word in ("allow", "accept", "confirm") and standing.request not in piece.follows:
        raise Conflict(NOT_SHOWN)
    if word == "confirm":  # it reads files, which is too slow to do under the lock
        replies = piece.follows[piece.follows.index(standing.request) :]
        warned = {marker.rpartition(":")[2] for marker in replies}
        confirm_goal(goal, actor=actor, seen=seen, accepts=lambda drift: drift.digest in warned)
        return
    with poll.changing(delivery):
        if word == "cancel":
            cancel_goal(goal, actor=actor)
        elif word == "allow":
            allow_changes(goal, actor=actor, seen=seen)
        elif word == "accept":
            accept_failures(goal, actor=actor, seen=seen)
        elif is_stopped(delivery, goal):
            hand_over_again(delivery, goal, GoalInput(), actor)
        else:
            drive_goal(goal, GoalInput(), actor=actor, seen=seen)
        if "\n" in piece.text:  # they said more than the word
            amend(poll, delivery, poll.newest_goal(delivery), piece)
        delivery.mark_handled(piece.key)
