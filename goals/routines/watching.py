"""A watch in the hands of a worker: its checks run in the sandbox, with no model. After a crash they run afresh."""

from pathlib import Path

from django.db.models import QuerySet

from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease, claim_first, draining, unheld
from cybernetics.masking import ending
from gate.proof.engine import Command
from gate.removal import remove_tree
from gate.sandbox import Mode
from gate.snapshots import copy_workspace
from gate.unattended import OUTPUT_KEPT, TROUBLES, CannotCheck, Unattended
from gate.workspace import environment_of, excluded_from, masker_of, mirror_of, repository_of, site_of
from goals.actions.prune import remove_dead_watches
from goals.models import RoutineRun
from goals.models.routines import watches_folder
from goals.repositories import upstream
from goals.routines import firing
from goals.routines.firing import Outcome


def ready() -> QuerySet[RoutineRun]:
    return RoutineRun.objects.filter(unheld(), outcome=Outcome.CHECKING).order_by("pk")


def watch(run_id: int) -> None:
    if draining.is_set():
        return
    if lease := claim_first(ready().filter(pk=run_id).select_related("routine__board__organisation")):
        private = watches_folder(lease.board) / lease.row.folder_name
        try:
            lease.run(lambda lease: _watch(lease, private))
        finally:
            remove_tree(private)


def _watch(lease: Lease[RoutineRun], private: Path) -> None:
    run, failure, trouble = lease.row, "", ""
    remove_dead_watches(lease.board)
    try:
        failure = _first_failure(_prepared(lease, private), run.routine.arguments["checks"])
    except Interrupted:
        return lease.save(lease_until=None)  # this worker is shutting down, so another takes it
    except TROUBLES as error:
        trouble = str(error)
    with lease.writing():
        run.refresh_from_db(from_queryset=RoutineRun.objects.select_related("routine__owner", "routine__board"))
        detail = masker_of(lease.board).clean(trouble or failure)
        if failure:
            return firing.start_goal(run, detail)
        return firing.end(run, Outcome.FAILED if trouble else Outcome.PASSED, detail)


def _prepared(lease: Lease[RoutineRun], private: Path) -> Unattended:
    """The checks run on the workspace itself, or on a copy if they need the fresh head or the board's set-up."""
    board, environment, repository = lease.board, environment_of(lease.board), repository_of(lease.board)
    folder = private / "files" if repository or environment.setup_command else board.workspace
    site = site_of(board, folder=folder, private=private / "sites", mode=Mode.THROWAWAY)
    job = Unattended(lease, site, lease.row.at)
    if repository:
        head, mirror = upstream.fetch(repository), mirror_of(board)
        release_connection()
        with mirror.locked():
            folder.mkdir(parents=True)
            upstream.clone_of(repository).check_out(head, folder, repository.branch)
    elif not board.workspace.is_dir():
        raise CannotCheck(f"The workspace {board.workspace} does not exist.")
    elif environment.setup_command:
        release_connection()
        copy_workspace(board.workspace, folder, exclude=excluded_from(board))
    if environment.setup_command:
        job.set_up(environment.setup_command, public_hosts=environment.setup_network)
    return job


def _first_failure(job: Unattended, commands: list[str]) -> str:
    """The first failing check and its output, or nothing. All run, since a goal needs each to be able to start."""
    failure = ""
    for command in commands:
        run = job.execute(Command(command), {})
        if not (failure or run.passes()):
            fault = "[timed out]" if run.timed_out else run.fault()
            failure = f"$ {command}\n{ending(run.output, OUTPUT_KEPT)}{fault}".strip()
    return failure
