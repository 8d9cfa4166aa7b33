"""Pushes a delivery and opens its pull request. Each step first asks whether it was done, so none is doubled."""

from django.db.models import QuerySet

from cybernetics.access import CONTROLLER
from cybernetics.audit import record
from cybernetics.errors import Conflict, Refusal
from gate.git.remotes import Unreachable
from goals.actions.deliver import set_state
from goals.models import Delivery, Round, Status
from goals.repositories import local, upstream, writing
from goals.repositories.context import Poll
from goals.repositories.feedback import Piece, act_on
from relay.forges.base import DRAFT_MARK, Forge, PullRequest
from relay.forges.errors import ForgeError
from relay.forges.text import fingerprint, marked, section, with_section

State = Delivery.State

OVERTAKEN = "Someone else has added to the branch, or rewound it, so nothing was pushed. A revision takes that in."
SQUASHED = "The earlier pull request was merged meanwhile, so nothing was pushed. A revision builds on the new head."
REWRITTEN = "The followed branch was rewritten after this goal began, so nothing was pushed. A revision starts anew."
RECONCILE = "Someone else has changed this goal's branch. Reconcile its work with theirs, keeping the intent of both."
STILL_HOLDS = "This goal's earlier work was merged. See that its later work still holds on the followed branch."
CANCELLED = "The goal was cancelled before its work was pushed."


def owed(poll: Poll) -> QuerySet[Delivery]:
    return poll.deliveries.filter(state__in=(State.PENDING, State.FAILED))


def deliver(poll: Poll, delivery: Delivery) -> None:
    assert delivery.round
    remote_tip = poll.mirror.remote_tip(delivery.branch)
    if delivery.pushed != delivery.commit:
        if delivery.tip != delivery.commit:
            return  # a later round has taken its work over
        if not poll.mirror.contains(remote_tip, delivery.commit):
            _push(poll, delivery, remote_tip)
        with poll.lease.writing():
            # A round may have taken in a later commit of the remote's meanwhile.
            poll.deliveries.filter(pk=delivery.pk, pushed=delivery.pushed).update(pushed=delivery.commit)
            data = {"branch": delivery.branch, "commit": delivery.commit, "user": poll.repository.account}
            record(poll.board, "repository.pushed", data, actor=CONTROLLER, goal_id=delivery.round.goal_id)
    elif not remote_tip and not (poll.forge and _ended_unseen(poll.forge, delivery)):
        _push(poll, delivery, remote_tip)  # its branch was deleted since
    if poll.forge:
        _open(poll, poll.forge, delivery)
        return
    with poll.changing(delivery) as current:
        if current:
            set_state(delivery, State.PUSHED)


def note_failure(poll: Poll, delivery: Delivery, failure: Refusal) -> None:
    """Stores why a delivery failed. It stays `pending` if the cause will pass. The next poll tries it again."""
    with poll.changing(delivery) as current:
        if current:
            state = State.PENDING if is_passing(failure) else State.FAILED
            set_state(delivery, state, error=poll.masker.clean(str(failure)))


def is_passing(failure: Refusal) -> bool:
    return isinstance(failure, Unreachable) or (isinstance(failure, ForgeError) and failure.passing)


def _push(poll: Poll, delivery: Delivery, remote_tip: str) -> None:
    if poll.newest_goal(delivery).status == Status.CANCELLED:
        raise Conflict(CANCELLED)
    mirror, head = poll.mirror, poll.repository.head
    if mirror.has_lost(delivery.commit, remote_tip) or mirror.has_lost(remote_tip, delivery.pushed):
        reason = "Someone else has changed the branch."
        act_on(poll, delivery, [Piece(f"overtaken:{delivery.commit}", "conflict", reason, RECONCILE)])
        raise Conflict(OVERTAKEN)
    if mirror.has_lost(head, delivery.start):
        raise Conflict(REWRITTEN)
    if mirror.has_lost(head, delivery.squashed) and not _move_onto_head(poll, delivery, remote_tip):
        reason = "The earlier pull request was merged."
        act_on(poll, delivery, [Piece(f"squashed:{delivery.commit}", "conflict", reason, STILL_HOLDS)])
        raise Conflict(SQUASHED)
    remote = upstream.remote_of(poll.repository)
    poll.lease.save()  # a worker that has lost the job must not push
    poll.mirror.push(remote, delivery.commit, delivery.branch)


def _move_onto_head(poll: Poll, delivery: Delivery, remote_tip: str) -> bool:
    """Commits the verified files again on the head, if that holds only our squashed work. False otherwise."""
    assert delivery.round
    mirror, head, old = poll.mirror, poll.repository.head, delivery.commit
    if mirror.changes(delivery.squashed, head):
        return False
    parents = [remote_tip, head] if remote_tip else [head]
    message, author = mirror.message(old), local.author_for(poll.board)
    at = delivery.round.created_at
    commit = mirror.commit(base=old, files={}, parents=parents, message=message, author=author, at=at)
    with poll.changing(delivery):
        if (delivery.tip, delivery.result) != (old, old) or poll.newest_goal(delivery).is_running:
            return False
        delivery.change(commit=commit, tip=commit, result=commit, start=head, squashed="")
    return True


def _open(poll: Poll, forge: Forge, delivery: Delivery) -> None:
    assert delivery.round
    forge.set_status(delivery.commit, *writing.status(delivery.round))
    pull = _ended_unseen(forge, delivery) or _describe(poll, forge, delivery, writing.rounds_behind(delivery.round))
    with poll.changing(delivery) as current:
        delivery.change(number=pull.number, url=pull.url)
        if current:
            set_state(delivery, State.OPEN, user=poll.repository.account)


def _describe(poll: Poll, forge: Forge, delivery: Delivery, rounds: list[Round]) -> PullRequest:
    """Opens the pull request, or brings up to date what nobody has edited. An edited proof gets the new one below."""
    title, description = poll.masker.clean([writing.title(rounds), writing.description(delivery, rounds)])
    proof = poll.masker.clean(writing.proof(rounds, delivery.commit, forge.file_url, poll.masker))
    proof = marked(proof, f"title-{fingerprint(title)}")
    body = f"{section('description', description)}\n\n{section('proof', proof)}"
    pull = forge.open_pull(delivery.branch, poll.repository.branch, title, body)

    body = with_section(pull.body, "description", description) or pull.body
    body = with_section(body, "proof", proof) or f"{body}\n\n{section('proof', proof)}"
    if fingerprint(body) != fingerprint(pull.body):
        old_title = DRAFT_MARK.sub("", pull.title, count=1)
        is_ours = f"title-{fingerprint(old_title)}" in pull.body
        forge.update_pull(pull.number, title=title if is_ours and title != old_title else None, body=body)
    return pull


def _ended_unseen(forge: Forge, delivery: Delivery) -> PullRequest | None:
    """The commit's pull request, if it was opened before a crash, and has been merged or closed since."""
    found = forge.find_pull(delivery.branch)
    unseen = found and found.state != "open" and found.head == delivery.commit and found.url != delivery.url
    return found if unseen else None
