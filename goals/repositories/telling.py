"""Makes a goal's issue, pull request and commit status show how it stands. Each step can be repeated harmlessly."""

from contextlib import suppress
from datetime import datetime

from django.db.models import F, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce, Greatest

from goals.models import Delivery, Goal, Status
from goals.repositories import writing
from goals.repositories.context import Poll
from goals.repositories.hearing import Thread, threads_of
from goals.repositories.standing import Standing, is_stopped, standing_of
from relay.forges.base import Forge
from relay.forges.errors import Missing
from relay.models import Approval

State = Delivery.State

PROGRESS = "progress"
SUBJECTS = {"issue": "issue", "pull": "pull request"}
WHO_IS_HEARD = (
    "This comment is kept up to date. Only people with write access can give commands. "
    "Their other comments reach the agent whenever it is at work. Other people's new comments do not."
)


def tell(poll: Poll, forge: Forge) -> None:
    """Tells of each delivery whose goal, branch or approvals have changed since it was last told of."""
    approvals = Approval.objects.filter(goal_id=OuterRef("pk")).order_by("-pk")
    asked_at = Subquery(approvals.values(at=Coalesce("decided_at", "created_at"))[:1])
    has_thread = Q(lineage__delivery__issue__gt=0) | Q(lineage__delivery__number__gt=0)
    has_thread |= Q(lineage__in=poll.board.pull_proofs.values("lineage"))
    goals = poll.board.goals.filter(has_thread, successor=None).select_related("lineage__delivery")
    news_at = Greatest("updated_at", "lineage__delivery__changed_at", Coalesce(asked_at, "updated_at"))
    for goal in goals.annotate(news_at=news_at).filter(news_at__gt=F("lineage__delivery__told_at")):
        if not _may_confirm_itself(goal):
            with poll.noting():
                _tell(poll, forge, goal.lineage.delivery, goal, goal.news_at)


def _tell(poll: Poll, forge: Forge, delivery: Delivery, goal: Goal, news_at: datetime) -> None:
    standing = standing_of(delivery, goal)
    if standing.status and delivery.number and delivery.pushed and delivery.state != State.CLOSED:
        forge.set_status(delivery.pushed, standing.status, standing.summary, writing.url_of("goal", goal.pk))
    threads = threads_of(forge, delivery)
    asked = threads[0 if delivery.state == State.CLOSED else -1]  # the pull request, while that is open
    if delivery.state == State.CLOSED and not is_stopped(delivery, goal):
        threads = [asked]  # new work gets a new pull request, so the rejected one would be left with stale news
    for thread in threads:
        where = "below" if thread == asked else f"on {SUBJECTS[asked.subject]} {asked.number}"
        with suppress(Missing):  # it was deleted
            _keep_progress(thread, standing, goal, where)
    if standing.request:
        with suppress(Missing):
            asked.reply(poll.masker.clean(f"**{standing.summary}**\n\n{standing.advice}"), standing.request)
    # GitHub and GitLab act on `Closes` only in the default branch.
    is_merged = (delivery.state, goal.status) == (State.MERGED, Status.CONFIRMED)
    if delivery.issue and is_merged and poll.repository.branch != forge.default_branch:
        with suppress(Missing):
            forge.close_issue(delivery.issue)
    with poll.changing(delivery):
        delivery.change(told_at=news_at)


def _keep_progress(thread: Thread, standing: Standing, goal: Goal, where: str) -> None:
    forge, subject, number = thread.forge, thread.subject, thread.number
    is_news = subject == "issue" or thread.is_proved or standing.status  # else the description tells of the work
    if is_news or any(comment.marker == PROGRESS for comment in forge.comments(subject, number)):
        advice = f"A comment {where} says what to do." if standing.request else standing.advice
        text = f"{standing.summary} {advice}\n\n{writing.link_to(goal.pk)}\n\n<sub>{WHO_IS_HEARD}</sub>"
        forge.keep_comment(subject, number, text, marker=PROGRESS)


def _may_confirm_itself(goal: Goal) -> bool:
    """Whether the board's standing decision has yet to look at it, so that nobody knows if a person is needed."""
    since = goal.board.auto_confirm_since
    return bool(since and since <= goal.updated_at and goal.status == Status.MET and not goal.left_to_people)
