"""Follows a delivered branch: a merge confirms its goal, and its pull request is read for feedback."""

from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta
from typing import Literal

from django.db.models import Q, QuerySet
from django.utils import timezone

from cybernetics import limits
from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from gate.git.objects import EMPTY_TREE
from gate.snapshots import MergeConflict, Snapshot
from gate.workspace import store_of
from goals.actions import landing
from goals.actions.deliver import awaits_confirmation, deliver_if_unasked, set_state
from goals.actions.end_round import follow_order, restore_order
from goals.models import Delivery, Status
from goals.repositories import ci, upstream
from goals.repositories.context import Poll
from goals.repositories.feedback import Piece, act_on
from goals.repositories.hearing import Thread, hear
from goals.repositories.writing import as_material
from relay.forges.base import Forge, Job, PullRequest, PullReview
from relay.forges.errors import Missing

State = Delivery.State

REOPENED_WITHIN = timedelta(days=7)
DELETED = "The branch was deleted. The work is kept, and a revision delivers it again."
MEND_CI = "CI fails on the pull request. Find the cause in this goal's work, and mend it.\n"
CONFLICTS = "The branch conflicts with the one that it is to be merged into."
RECONCILE = "The followed branch has moved. Reconcile this goal's work with it, keeping the intent of both."
NOT_OURS = "What was merged is not the verified commit: someone else had changed the branch."


def watched(poll: Poll) -> QuerySet[Delivery]:
    lately_closed = Q(state=State.CLOSED, changed_at__gt=timezone.now() - REOPENED_WITHIN)
    if poll.forge:
        return poll.deliveries.filter(~Q(state=State.CLOSED) | lately_closed, number__isnull=False)
    return poll.deliveries.filter(state=State.PUSHED)


def watch(poll: Poll, delivery: Delivery) -> None:
    """Follows the pull request: merged, closed, opened again, or open with feedback to read."""
    if not (poll.forge and delivery.number):
        _watch_branch(poll, delivery)
        return
    try:
        pull = poll.pull(delivery.number)
    except Missing:
        pull = PullRequest(delivery.number, delivery.url, "closed", delivery.commit)  # some forges can delete one
    if pull.state == "merged":
        upstream.fetch(poll.repository)  # the merge may be newer than this poll
        _merged(poll, delivery, pull.head, actor=Actor("forge", pull.merged_by or "unknown"))
    elif pull.state == "closed" and delivery.state != State.CLOSED:
        with poll.changing(delivery) as current:
            # Work that is still to be pushed stops too, unless a person has confirmed it.
            is_confirmed = delivery.round and delivery.round.goal.confirmed_at
            if current and (delivery.state == State.OPEN or not is_confirmed):
                set_state(delivery, State.CLOSED)
                follow_order(poll.board)
    elif pull.state == "open":
        if delivery.state == State.CLOSED:
            _reopened(poll, delivery)
        _read(poll, poll.forge, delivery, pull)
    if pull.state == "closed":
        with suppress(Missing):
            act_on(poll, delivery, hear(poll, delivery, Thread(poll.forge, "pull", pull.number)))


def _reopened(poll: Poll, delivery: Delivery) -> None:
    with poll.changing(delivery) as current:
        if current:
            was_stopped = delivery.tip == delivery.commit != delivery.pushed
            set_state(delivery, State.PENDING if was_stopped else State.OPEN)
            if (goal := poll.newest_goal(delivery)).status == Status.MET:
                deliver_if_unasked(goal)
            restore_order(poll.board)


def _watch_branch(poll: Poll, delivery: Delivery) -> None:
    """Without a forge, tells from git alone whether the branch was merged, deleted or added to."""
    if poll.mirror.contains(poll.repository.head, delivery.commit) or _merging(poll, delivery.commit) == "nothing":
        _merged(poll, delivery, delivery.commit, actor=CONTROLLER)
    elif not poll.mirror.remote_tip(delivery.branch):
        with poll.changing(delivery) as current:
            if current:
                set_state(delivery, State.CLOSED, error=DELETED)
                follow_order(poll.board)
    else:
        _note_foreign(poll, delivery, poll.mirror.remote_tip(delivery.branch))


def _note_foreign(poll: Poll, delivery: Delivery, tip: str) -> None:
    foreign = tip if delivery.state in (State.OPEN, State.PUSHED) and tip != delivery.commit else ""
    if foreign != delivery.foreign:
        with poll.changing(delivery) as current:
            if current:
                delivery.change(foreign=foreign)


def _merged(poll: Poll, delivery: Delivery, head: str, *, actor: Actor) -> None:
    with poll.changing(delivery):
        delivery.change(number=None, squashed=delivery.pushed, is_handed_over=False)
        if delivery.pushed != delivery.commit and delivery.state in (State.PENDING, State.FAILED):
            return  # later work is on its way, and gets a pull request of its own
        set_state(delivery, State.MERGED, actor=actor, head=head)
        goal, round = poll.newest_goal(delivery), delivery.round
        is_delivered = round and (round.goal_id, round.number, Status.MET) == (goal.pk, goal.round_number, goal.status)
        confirms = is_delivered and actor.kind == "forge"
        if round and confirms:
            landing.release_copy(goal.lineage, has_landed=True)
            landing.mark_confirmed(goal, round.after, [] if head == delivery.commit else [NOT_OURS], actor=actor)
        follow_order(poll.board)
    if round and confirms and not landing.left_behind(round, None):
        landing.remove_copy(poll.board, round.copy)


def _read(poll: Poll, forge: Forge, delivery: Delivery, pull: PullRequest) -> None:
    """Shows an open pull request's CI and reviews, and acts on what is new."""
    tip = poll.mirror.remote_tip(delivery.branch) or pull.head
    jobs, reviews = forge.ci(tip), forge.reviews(pull.number)
    _note_foreign(poll, delivery, tip)
    _show(poll, delivery, jobs, reviews)
    pieces = hear(poll, delivery, Thread(forge, "pull", pull.number), reviews)
    goal = poll.newest_goal(delivery)
    is_delivered = goal.status in (Status.MET, Status.CONFIRMED) and not (delivery.error or awaits_confirmation(goal))
    # The keys of these two hold the commit, so that each counts once a commit.
    if tip == delivery.commit and not goal.is_running and (is_delivered or pieces):
        if f"ci:{tip}" not in delivery.handled and (failed := ci.failures(poll, tip, jobs)):
            pieces.append(Piece(f"ci:{tip}", "ci", "CI fails.", MEND_CI + as_material("CI", failed)))
        if f"conflict:{tip}" not in delivery.handled and _merging(poll, tip) == "conflicts":
            pieces.append(Piece(f"conflict:{tip}", "conflict", CONFLICTS, RECONCILE))
    act_on(poll, delivery, pieces)


def _show(poll: Poll, delivery: Delivery, jobs: list[Job], reviews: list[PullReview]) -> None:
    latest = {review.author: review.verdict for review in reviews if not review.dismissed}
    shown = {
        "jobs": [
            asdict(job) | {"description": poll.masker.clean(job.description)[:300]} for job in jobs[: limits.LIST_ITEMS]
        ],
        "reviews": [
            {"author": author, "verdict": verdict, "ignored": not poll.can_write(author)}
            for author, verdict in list(latest.items())[: limits.LIST_ITEMS]
        ],
    }
    if (shown := poll.masker.clean(shown)) != {"jobs": delivery.jobs, "reviews": delivery.reviews}:
        with poll.changing(delivery):
            delivery.change(**shown)
            record(poll.board, "delivery.reviewed", shown, actor=CONTROLLER, goal_id=poll.newest_goal(delivery).pk)


def _merging(poll: Poll, commit: str) -> Literal["conflicts", "changes", "nothing"]:
    """What merging the commit would bring to the followed branch: nothing, if it was squashed into it.

    A forge's own answer is late, and plain git has none, so this merges.
    """
    mirror, head = poll.mirror, poll.repository.head
    if (common := mirror.common(commit, head)) in ("", head):
        return "changes"
    ours, theirs = mirror.changes(common, head), mirror.changes(common, commit)
    if not (both := ours.keys() & theirs.keys()):
        return "changes"
    store, nothing = store_of(poll.board), Snapshot(EMPTY_TREE, EMPTY_TREE)
    base, one, other = (
        store.with_files(nothing, mirror.contents({path: side[path] for path in both}))
        for side in (mirror.changes(commit, common), ours, theirs)
    )
    try:
        merged = store.plan(base=base, ours=one, theirs=other)
    except MergeConflict:
        return "conflicts"
    return "nothing" if both == theirs.keys() and merged.tree == one.tree else "changes"
