"""Other people's open pull requests: a poll queues the proof of each head, reads commands, and tells the result."""

from contextlib import suppress
from typing import cast

from cybernetics import limits
from cybernetics.access import CONTROLLER, Actor
from cybernetics.audit import record
from cybernetics.errors import Conflict, Refusal
from cybernetics.jobs.connections import release_connection
from gate.git.mirror import BRANCH_PREFIX
from gate.proof.markdown import inert
from goals.actions.prune import CLOSED
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Delivery, PullProof
from goals.repositories import upstream, writing
from goals.repositories.commands import COMMIT, Command, read_proof_command
from goals.repositories.context import Poll
from goals.repositories.feedback import act_on
from goals.repositories.hearing import Thread, hear
from goals.repositories.pushing import is_passing
from relay.forges.base import Comment, Forge, Outcome, PullRequest
from relay.forges.errors import Missing

State = PullProof.State

MARKER = "proof"
PENDING: dict[str, str] = {
    State.WAITING: "Waits for a writer to ask for the proof.",
    State.RUNNING: "The proof is running.",
}
HOW_TO_ASK = (
    "This code may be by someone without write access, so its proof waits for a writer. "
    "To run this commit's checks in the sandbox, with no secrets, comment:\n\n```\n/cybernetics prove {}\n```"
)
HOW_TO_FIX = "A writer can comment `/cybernetics fix` to have an agent close the gaps, on a branch of its own."
MOVED = "Nothing was started, since that may be about another commit. If you mean `{}`, please ask again."
OBJECTIVE = (
    "Close the gaps in the change of pull request {}, which the files already hold, and keep what it is meant to do. "
    "Make the checks pass without weakening a test, and add tests for the changed code that no check notices."
)


def follow_open(poll: Poll, forge: Forge) -> None:
    if not poll.repository.prove_pull_requests:
        return
    ours = set(poll.deliveries.values_list("branch", flat=True))  # these have their proof
    theirs = {number: pull for number, pull in poll.open_pulls.items() if pull.from_fork or pull.branch not in ours}
    for proof in poll.board.pull_proofs.filter(is_open=True).exclude(number__in=theirs):
        _set_open(poll, proof, is_open=False)
    known = {proof.number: proof for proof in poll.board.pull_proofs.filter(number__in=theirs)}
    for number, pull in sorted(theirs.items()):
        if not any(map(is_passing, poll.troubles)):  # a forge that is down would be waited for again and again
            with poll.noting():
                _follow(poll, forge, pull, known.get(number) or PullProof(board=poll.board, number=number))


def hear_for_goals(poll: Poll, forge: Forge) -> None:
    """Hears each pull request that started a goal, while it is open or the goal is unfinished."""
    proofs, unfinished = poll.board.pull_proofs, poll.board.goals.exclude(status__in=CLOSED).values("lineage")
    for proof in proofs.wanted().exclude(lineage=None) | proofs.filter(lineage__in=unfinished):
        with poll.noting(), suppress(Missing):
            delivery = poll.deliveries.get(lineage=proof.lineage_id)
            act_on(poll, delivery, hear(poll, delivery, Thread(forge, "pull", proof.number, is_proved=True)))


def _follow(poll: Poll, forge: Forge, pull: PullRequest, proof: PullProof) -> None:
    comments = forge.comments("pull", pull.number)
    has_comment = any(comment.marker == MARKER for comment in comments)
    if has_comment and not proof.pk:  # another board followed it before, and has obeyed these
        proof.handled = [comment.id for comment in comments]
    if proof.head != pull.head:
        # A writer can open a pull request from anybody's fork, so the author alone does not tell.
        proof.from_outside = pull.from_fork or not poll.can_write(pull.author)
        if not (proof.from_outside or _fetch(poll, forge, pull)):
            return
        proof.head, proof.url, proof.author, proof.is_read = pull.head, pull.url, pull.author, False
        _begin(poll, proof, State.WAITING if proof.from_outside else State.QUEUED)
    elif not proof.is_open:
        _set_open(poll, proof, is_open=True)
    _save(poll, proof, url=pull.url, title=poll.masker.clean(pull.title))

    for comment in comments:
        command = read_proof_command(comment.text)
        if not command or comment.id in proof.handled or (proof.lineage_id and not command.word):  # the goal hears it
            continue
        if not poll.can_write(comment.author):
            _note_handled(poll, proof, comment, "pull.command_ignored")
        elif reply := command.mistake or _doubt(proof, comment):
            _refuse(poll, forge, proof, comment, reply)
        elif _fetch(poll, forge, pull):
            _obey(poll, forge, proof, comment, command)
        else:
            return
    _save(poll, proof, is_read=True)
    _set_status(poll, forge, proof)
    if has_comment or not proof.is_under_way:  # only a new comment reaches people's inboxes, so it has to say something
        forge.keep_comment("pull", proof.number, _comment(proof), marker=MARKER)


def _fetch(poll: Poll, forge: Forge, pull: PullRequest) -> bool:
    """Brings the head into the mirror. Returns False if it has moved since the listing; the next poll sees that."""
    remote = upstream.remote_of(poll.repository)
    release_connection()
    with poll.mirror.locked():
        return poll.mirror.fetch_pull(remote, forge.pull_ref(pull.number)) == pull.head


# A writer's commands


def _doubt(proof: PullProof, comment: Comment) -> str:
    """Returns a reply if the comment could be about other code by an outsider than the head's, and else nothing."""
    named = COMMIT.findall(comment.text)
    is_about_head = proof.head in named if named else proof.is_read
    return MOVED.format(proof.head) if proof.from_outside and not is_about_head else ""


def _obey(poll: Poll, forge: Forge, proof: PullProof, comment: Comment, command: Command) -> None:
    actor = Actor("forge", comment.author)
    try:
        with poll.lease.writing():
            if command.word != "prove":
                _start_goal(poll, proof, comment.text if not command.word else "", actor).mark_handled(comment.id)
            _note_handled(poll, proof, comment, "pull.command_obeyed")
            if proof.state == State.WAITING or (command.word == "prove" and not proof.is_under_way):
                _begin(poll, proof, State.QUEUED, actor)
    except Refusal as refusal:
        _refuse(poll, forge, proof, comment, f"No goal was started. {inert(poll.masker.clean(str(refusal)))}")


def _start_goal(poll: Poll, proof: PullProof, request: str, actor: Actor) -> Delivery:
    """Under the lock. Its branch begins at the pull request's head."""
    if at_work := poll.board.goals.filter(lineage=proof.lineage_id).exclude(status__in=CLOSED).first():
        raise Conflict(f"The goal {at_work.pk} already works on this pull request. Finish or cancel it first.")
    objective = OBJECTIVE.format(proof.number)
    if request:
        objective += f"\n\n{actor.name} asks there:\n{request[: limits.TEXT // 2]}"
    given = GoalInput(title=f"Close the gaps in pull request {proof.number}", objective=objective, depth="full")
    goal = create_goal(poll.board, given, actor=actor, origin=f"pull:{proof.number}").goal
    material = writing.as_material("the pull request's title and proof", f"{proof.title}\n\n{proof.report}")
    poll.board.lineages.filter(pk=goal.lineage_id).update(material=material, from_outside=proof.from_outside)
    heard = [key for earlier in poll.deliveries.filter(lineage=proof.lineage_id) for key in earlier.handled]
    _save(poll, proof, lineage_id=goal.lineage_id)
    fields = {"branch": BRANCH_PREFIX + goal.pk, "tip": proof.head, "handled": heard + proof.handled}
    return poll.board.deliveries.create(lineage=goal.lineage, told_at=goal.created_at, **fields)


def _refuse(poll: Poll, forge: Forge, proof: PullProof, comment: Comment, reply: str) -> None:
    forge.comment("pull", proof.number, reply, marker=f"reply:{comment.id}")
    _note_handled(poll, proof, comment, "pull.command_refused")


def _note_handled(poll: Poll, proof: PullProof, comment: Comment, event: str) -> None:
    with poll.lease.writing():
        _save(poll, proof, handled=[*proof.handled, comment.id])
        record(poll.board, event, proof.facts | {"author": comment.author}, actor=CONTROLLER)


# What the forge is told


def _set_status(poll: Poll, forge: Forge, proof: PullProof) -> None:
    summary = proof.summary or PENDING.get(proof.state)
    if not summary or summary == proof.told:
        return
    # Else anyone could turn a proved commit's status back to pending, by opening a pull request with it.
    twins = poll.board.pull_proofs.filter(head=proof.head).exclude(pk=proof.pk)
    if proof.state != State.WAITING or not (twins.exists() or poll.deliveries.filter(commit=proof.head).exists()):
        forge.set_status(proof.head, cast(Outcome, proof.status), summary, proof.url)
    _save(poll, proof, told=summary)


def _comment(proof: PullProof) -> str:
    if proof.state == State.WAITING:
        return HOW_TO_ASK.format(proof.head)
    if proof.is_under_way:
        return f"The proof of {proof.head} is under way."
    return f"The proof of {proof.head}:\n\n{proof.report.strip()}\n\n---\n\n{HOW_TO_FIX}"


# The row


def _begin(poll: Poll, proof: PullProof, state: State, actor: Actor = CONTROLLER) -> None:
    """Stores it as a new row with no result. A worker that has the old row thereby loses it, and stops."""
    blank = PullProof()
    with poll.lease.writing():
        poll.board.pull_proofs.filter(number=proof.number).delete()
        for name in ("id", "claim", "lease_until", "is_open", "queued_at", "status", "summary", "report", "told"):
            setattr(proof, name, getattr(blank, name))
        proof.state = state
        proof.save()
        record_state(proof, actor)


def _set_open(poll: Poll, proof: PullProof, *, is_open: bool) -> None:
    with poll.lease.writing():
        _save(poll, proof, is_open=is_open)
        PullProof.objects.filter(pk=proof.pk, state=State.RUNNING).update(state=State.QUEUED, lease_until=None)
        record(poll.board, "pull.reopened" if is_open else "pull.closed", proof.facts, actor=CONTROLLER)


def _save(poll: Poll, proof: PullProof, **fields: object) -> None:
    """Only these fields, since a worker writes the result. It writes nothing if they are as they were."""
    if any(getattr(proof, name) != value for name, value in fields.items()):
        with poll.lease.writing():
            vars(proof).update(fields)
            proof.save(update_fields=fields)


def record_state(proof: PullProof, actor: Actor = CONTROLLER) -> None:
    """Under the lock."""
    data = proof.facts | {"summary": proof.summary, "after": {"state": proof.state}}
    record(proof.board, "pull.proof_changed", data, actor=actor)
