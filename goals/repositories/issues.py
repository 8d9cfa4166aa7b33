"""A labelled issue becomes one goal, and is told what came of it."""

from cybernetics import limits
from cybernetics.access import Actor
from cybernetics.audit import record
from gate.git.mirror import BRANCH_PREFIX
from goals.actions.deliver import awaits_confirmation
from goals.actions.start import create_goal, title_from
from goals.inputs import GoalInput
from goals.models import Delivery, Goal, Status
from goals.repositories import writing
from goals.repositories.context import Poll
from relay.forges.errors import Missing

WAITING, MET, OUTCOME = "waiting", "met", "outcome"


def start_labelled(poll: Poll) -> None:
    """Starts a goal for each new issue that a writer labelled. A stranger's report is only quoted to it."""
    assert poll.forge
    known = {number for number in poll.deliveries.values_list("issue", flat=True) if number}
    for issue in poll.forge.issues(poll.repository.label, skip=known):
        if not poll.can_write(issue.labelled_by):
            continue
        text = f"{issue.title}\n\n{issue.text}".strip()[: limits.TEXT // 2]
        if not poll.can_write(issue.author):
            text = (
                f"Resolve the problem that issue {issue.number} of this repository reports. "
                f"{issue.labelled_by} asked for that, but did not write the report.\n"
            ) + writing.as_material("someone without write access", text)
        given = GoalInput(title=title_from(issue.title) or f"Issue {issue.number}", objective=text, depth="full")
        actor = Actor("forge", issue.labelled_by)
        with poll.lease.writing():
            goal = create_goal(poll.board, given, actor=actor, origin=f"issue:{issue.number}").goal
            branch = BRANCH_PREFIX + goal.pk
            poll.board.deliveries.create(lineage=goal.lineage, branch=branch, issue=issue.number, issue_url=issue.url)
            data = {"issue": issue.number, "url": issue.url, "author": issue.author}
            record(poll.board, "issue.taken", data, actor=actor, goal_id=goal.pk)


def tell_outcomes(poll: Poll) -> None:
    """Comments on each taken issue when its goal waits for a person, is met, or ends. Each is said once."""
    assert poll.forge
    for delivery in poll.deliveries.exclude(issue=None).exclude(issue_told=OUTCOME):
        goal = poll.newest_goal(delivery)
        kind, news = _news(delivery, goal)
        if delivery.issue and kind not in ("", delivery.issue_told):
            text = f"{news}\n\n{writing.link_to(goal.pk)}"
            try:
                poll.forge.comment("issue", delivery.issue, text, marker=f"{kind}:{delivery.branch}")
            except Missing:
                kind = OUTCOME  # the issue was deleted
            with poll.changing(delivery):
                delivery.change(issue_told=kind)


def _news(delivery: Delivery, goal: Goal) -> tuple[str, str]:
    if delivery.url:
        return OUTCOME, f"The goal for this issue was met, and its work is in a pull request: {delivery.url}"
    if goal.status == Status.CANCELLED:
        return OUTCOME, "The goal for this issue was cancelled."
    if goal.status == Status.CONFIRMED and not delivery.state:
        return OUTCOME, "The goal for this issue was met without any change to the files."
    if awaits_confirmation(goal):
        return MET, "The goal for this issue waits for a person to confirm its work. Nothing is pushed until then."
    if goal.status in (Status.PAUSED, Status.FAILED):
        return WAITING, f"The goal for this issue is not met, and waits for a person ({goal.pause_reason})."
    return "", ""
