"""A pull request's proof in the hands of a worker, with no model. It only stores the result, which a poll then tells.

Its copy, set-up and snapshots lie in a folder of its own, so that no goal shares them. After a crash it runs afresh.
"""

from functools import partial
from pathlib import Path

from django.db.models import QuerySet

from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease, claim_first, draining
from gate.git import running
from gate.git.remotes import CLONE_SECONDS
from gate.proof import showing
from gate.proof.change import Change
from gate.proof.engine import Command, Engine
from gate.proof.mapping import with_map
from gate.proof.results import Judgement
from gate.proof.showing import Block
from gate.prove.outcome import AS_IF_ALLOWED, HEADLINES, outcome_of, prove_as_allowed
from gate.removal import remove_tree
from gate.sandbox import Mode
from gate.snapshots import Store
from gate.unattended import TROUBLES, CannotCheck, Unattended
from gate.workspace import environment_of, masker_of, site_of, suggestions_for
from goals.actions.deliver import poll_soon
from goals.models import PullProof
from goals.repositories import pulls, upstream

State = PullProof.State


def ready() -> QuerySet[PullProof]:
    return PullProof.objects.wanted().filter(state=State.QUEUED, board__archived_at=None).order_by("queued_at")


def prove_pull(proof_id: int) -> None:
    found = ready().filter(pk=proof_id).select_related("board__organisation", "board__repository")
    if not draining.is_set() and (lease := claim_first(found, state=State.RUNNING)):
        private = lease.board.data_folder / "proofs" / f"{proof_id}-{lease.number}"
        try:
            lease.run(lambda lease: _work(lease, private))
        finally:
            remove_tree(private)


def _work(lease: Lease[PullProof], private: Path) -> None:
    _store(lease)
    try:
        result = _prove(lease, private)
    except Interrupted:
        result = {"state": State.QUEUED}  # this worker is shutting down, so another takes it
    except TROUBLES as trouble:
        cause, *output = masker_of(lease.board).clean(str(trouble)).split("\n")
        summary = f"Not proved. {cause}"
        report = showing.as_markdown([Block(summary, quoted=output[-showing.MOST_LINES :])])
        result = {"state": State.UNPROVED, "status": "failure", "summary": summary, "report": report}
    _store(lease, **result, lease_until=None)


def _store(lease: Lease[PullProof], **fields: object) -> None:
    with lease.writing():
        lease.save(**fields)
        pulls.record_state(lease.row)
        poll_soon(lease.board)


def _prove(lease: Lease[PullProof], private: Path) -> dict[str, str]:
    """Compares the head with the commit at which it left the followed branch, and returns the row's result."""
    proof, board, folder = lease.row, lease.board, private / "files"
    repository, environment = board.repository, environment_of(board)
    site = site_of(board, folder=folder, private=private / "sites", mode=Mode.THROWAWAY)
    job = Unattended(lease, site.for_outsiders() if proof.from_outside else site, proof.queued_at)
    clone, store = upstream.clone_of(repository), Store(private / "store")
    with clone.mirror.locked():
        suggested = suggestions_for(board)  # by the followed branch, so a pull request cannot choose its own checks
        release_connection()
        if not (start := clone.mirror.common(proof.head, repository.head)):
            raise CannotCheck("It has no history in common with the followed branch.")
        folder.mkdir(parents=True)
        clone.check_out(proof.head, folder, "")
        on_base = clone.changes(proof.head, start)
    if proof.from_outside:  # the mirror also has work that was never pushed, which this code could print
        running.run("gc", "--prune=now", variables={"GIT_DIR": str(folder / ".git")}, seconds=CLONE_SECONDS)
    work = store.snapshot(folder, include=on_base)
    base = store.with_files(work, on_base)
    change = Change.between(store, base, work, folder, None, as_commit=False)

    if environment.setup_command:
        job.set_up(environment.setup_command, public_hosts=environment.setup_network)
    elif suggested.setup and not board.standing_checks:
        job.set_up(suggested.setup, public_hosts=True)
    found = _judge(job, change, list(map(Command, board.standing_checks or suggested.checks)))

    found, outcome = Judgement.model_validate(site.masker.clean(found.model_dump())), outcome_of(found)
    blocks = {"pass": [], "review": [HEADLINES["review"], AS_IF_ALLOWED], "fail": [HEADLINES["fail"]]}[outcome]
    blocks += showing.of_judgement(
        found,
        lambda path: site.masker.clean(store.read(base, path)),
        lambda path: site.masker.clean(store.read(work, path)),
    )
    with upstream.forge_of(repository) as forge:
        report = showing.as_markdown(blocks, lambda part: forge.file_url(proof.head, part.path, part.start, part.end))
    status, summary = showing.status(found)
    state = State.UNPROVED if status == "pending" else outcome
    return {"state": state, "status": status, "summary": summary, "report": report}


def _judge(job: Unattended, change: Change, commands: list[Command]) -> Judgement:
    settings = job.settings
    engine = Engine(change, job.execute, check_runs=settings.check_runs, guard_harness=settings.guard_harness)
    found = engine.outcome(commands)
    if found.passed:
        engine, proof = prove_as_allowed(engine, found, commands)
        engine.execute, engine.clock = partial(job.execute, is_map=True), job.turns.clock
        found.proof = with_map(proof, engine, commands, seconds=settings.proof_seconds)
    return found
