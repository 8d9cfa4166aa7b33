"""An issue that a writer labels is handed over to a goal. Closing it, or taking the label off, withdraws it."""

from contextlib import suppress

from django.utils import timezone

from cybernetics import limits
from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from gate.git.mirror import BRANCH_PREFIX
from goals.actions.cancel import cancel_goal
from goals.actions.deliver import set_state
from goals.actions.end_round import follow_order
from goals.actions.start import create_goal, title_from
from goals.inputs import GoalInput
from goals.models import Delivery, Status
from goals.repositories.commands import read_command
from goals.repositories.context import Poll
from goals.repositories.feedback import act_on, hand_over_again
from goals.repositories.hearing import WORDS, Thread, hear, pass_on_remarks
from goals.repositories.writing import as_material
from relay.forges.base import Comment, Forge, Issue
from relay.forges.errors import Missing
from relay.forges.text import fingerprint, inert_line, marker_of

State = Delivery.State

LONGEST_THREAD = limits.TEXT * 3 // 4
EDITED = "Nothing was started, as this issue may have been edited after the label. Read it, and label it afresh."
TOO_LONG = "Nothing was started, since this issue is too long. Shorten it, and put the label on afresh."
LEFT_OUT = "Comments by {} were left out, since they were edited after the label, or the thread is too long."


def follow(poll: Poll, forge: Forge) -> None:
    """Takes the issues that were handed over, hears the threads of those it has, and stops the withdrawn ones."""
    listed = forge.issues(poll.repository.label)
    numbers = [issue.number for issue in listed]
    known = {delivery.issue: delivery for delivery in poll.deliveries.filter(issue__in=numbers)}
    for issue in listed:
        with poll.noting():
            _follow(poll, Thread(forge, "issue", issue.number), issue, known.get(issue.number))
    for delivery in poll.deliveries.filter(is_handed_over=True, issue__isnull=False).exclude(issue__in=numbers):
        with poll.noting():
            _withdraw(poll, forge, delivery)


def _follow(poll: Poll, thread: Thread, issue: Issue, delivery: Delivery | None) -> None:
    is_new = not delivery or (issue.labelled_at and issue.labelled_at > delivery.labelled_at)
    if is_new and poll.can_write(issue.labelled_by):
        delivery = _take(poll, thread, issue, delivery)
    if not delivery:
        return
    if not delivery.is_handed_over and delivery.state != State.MERGED:
        with poll.changing(delivery):
            delivery.change(is_handed_over=True, issue_url=issue.url)
    act_on(poll, delivery, hear(poll, delivery, thread))


def _take(poll: Poll, thread: Thread, issue: Issue, delivery: Delivery | None) -> Delivery | None:
    """Starts or revises the issue's goal, with the thread as it was labelled. Or says why it cannot."""
    assert issue.labelled_at
    label, comments = issue.labelled_at.timestamp(), thread.forge.comments("issue", issue.number)
    report = _report(poll, issue)
    notice = f"left-out:{label}:{fingerprint(report)}"  # on Gitea, this reply of ours would pass for an edit
    is_edited = _was_changed(poll, issue, issue) and not any(comment.marker == notice for comment in comments)
    if len(report) > LONGEST_THREAD or is_edited:
        thread.reply(TOO_LONG if len(report) > LONGEST_THREAD else EDITED, f"refused:{label}")
        return delivery
    comments = [comment for comment in comments if comment.written_at <= issue.labelled_at]
    told, left_out = _discussion(poll, issue, comments, room=LONGEST_THREAD - len(report))
    if left_out:
        told.append(LEFT_OUT.format(inert_line(", ".join(left_out))))
        thread.reply(f"{told[-1]} To pass something on, write it in a new comment.", notice)
    title = title_from(issue.title) or f"Issue {issue.number}"
    given = GoalInput(title=title, objective="\n\n".join([report, *told]), depth="full")
    actor = Actor("forge", issue.labelled_by)
    if delivery:
        pass_on_remarks(poll, delivery, thread.forge)
    with poll.lease.writing():
        if delivery:
            hand_over_again(delivery, poll.newest_goal(delivery), given, actor)
        else:
            goal = create_goal(poll.board, given, actor=actor, origin=f"issue:{issue.number}").goal
            branch = BRANCH_PREFIX + goal.pk
            delivery = poll.board.deliveries.create(lineage=goal.lineage, branch=branch, told_at=goal.created_at)
        delivery.change(issue=issue.number, issue_url=issue.url, labelled_at=issue.labelled_at, is_handed_over=True)
        delivery.mark_handled(*(comment.id for comment in comments))
        data = {"issue": issue.number, "url": issue.url, "author": issue.author}
        record(poll.board, "issue.taken", data, actor=actor, goal_id=poll.newest_goal(delivery).pk)
    return delivery


def _report(poll: Poll, issue: Issue) -> str:
    text = f"{issue.title}\n\n{issue.text}".strip()
    if poll.can_write(issue.author):
        return text
    return (
        f"Resolve the problem that issue {issue.number} of this repository reports. "
        f"{issue.labelled_by} asked for that, but did not write the report.\n"
    ) + as_material("someone without write access", text)


def _discussion(poll: Poll, issue: Issue, comments: list[Comment], *, room: int) -> tuple[list[str], list[str]]:
    """Returns the comments as agents get them, and the authors of those left out. Writers' get the room first."""
    told, left_out = {}, set()
    for comment in sorted(comments, key=lambda comment: not poll.can_write(comment.author)):
        command = read_command(comment.text, WORDS)
        if marker_of(comment.text) or (command and (command.word or command.mistake)):
            continue
        text = as_material(f"a comment by {comment.author}, who has no write access", comment.text)
        if poll.can_write(comment.author):
            text = f"{comment.author}, who has write access, commented:\n{comment.text}"
        if len(text) >= room or _was_changed(poll, issue, comment):
            left_out.add(comment.author)
        else:
            told[comment.id] = text
            room -= len(f"{text}\n\n")
    return [told[comment.id] for comment in comments if comment.id in told], sorted(left_out)


def _was_changed(poll: Poll, issue: Issue, said: Issue | Comment) -> bool:
    """Whether an outsider's text is no longer what the writer saw who labelled the issue."""
    is_later = said.edited_at and issue.labelled_at and said.edited_at > issue.labelled_at
    return bool(is_later) and not poll.can_write(said.author)


def _withdraw(poll: Poll, forge: Forge, delivery: Delivery) -> None:
    assert delivery.issue
    with suppress(Missing):
        issue = forge.issue(delivery.issue, poll.repository.label)
        if issue.is_open and issue.is_labelled:
            return  # the list moved while it was being read
        if delivery.number and forge.pull(delivery.number).state == "merged":
            return  # that is what closed it, and the next poll sees the merge
    with poll.changing(delivery):
        goal = poll.newest_goal(delivery)
        delivery.change(is_handed_over=False, changed_at=timezone.now())
        if goal.status not in (Status.CONFIRMED, Status.CANCELLED):
            cancel_goal(goal, actor=CONTROLLER)
        if delivery.state in (State.PENDING, State.FAILED) and not delivery.number:
            set_state(delivery, State.CLOSED)
            follow_order(poll.board)
        data = {"issue": delivery.issue, "url": delivery.issue_url}
        record(poll.board, "issue.withdrawn", data, actor=CONTROLLER, goal_id=goal.pk)
