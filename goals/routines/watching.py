"""A watch in the hands of a worker: its checks run in the sandbox, with no model. After a crash they run afresh."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from django.db.models import QuerySet
from django.utils.translation import gettext_noop

from cybernetics.config import settings_of
from cybernetics.errors import Interrupted, Refusal
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease, claim_first, draining, unheld
from cybernetics.masking import ending
from gate.checks import run_check
from gate.git.running import GitError
from gate.proof.engine import Command
from gate.removal import remove_tree
from gate.sandbox import Access, Backend, Mode, SandboxUnavailable, Site, run_command
from gate.slots import Turns, despite_load
from gate.snapshots import SnapshotError, copy_workspace
from gate.workspace import environment_of, excluded_from, masker_of, mirror_of, repository_of, site_of
from goals.actions.prune import remove_dead_watches
from goals.models import RoutineRun
from goals.models.routines import watches_folder
from goals.repositories import upstream
from goals.rounds.set_up import SETUP_SECONDS
from goals.routines import firing
from goals.routines.firing import Outcome

MOST_CLAIMS = 10
OUTPUT_KEPT = 2000
NO_SANDBOX = gettext_noop("This server has no sandbox, and a watch has nobody to allow each command.")
SETUP_FAILED = gettext_noop("The set-up command did not succeed.")
NOT_STARTED = gettext_noop("A check could not start.")
KEPT_DYING = gettext_noop("Its worker stopped too many times.")


class CannotCheck(Exception):
    """Says nothing about the project, so no goal is started."""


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
        if lease.number > MOST_CLAIMS:
            raise CannotCheck(KEPT_DYING)
        failure = _first_failure(lease, _prepared_site(lease, private))
    except Interrupted:
        return lease.save(lease_until=None)  # this worker is shutting down, so another takes it
    except (CannotCheck, Refusal, GitError, SandboxUnavailable, SnapshotError, OSError) as error:
        trouble = str(error)
    with lease.writing():
        run.refresh_from_db(from_queryset=RoutineRun.objects.select_related("routine__owner", "routine__board"))
        detail = masker_of(lease.board).clean(trouble or failure)
        if failure:
            return firing.start_goal(run, detail)
        return firing.end(run, Outcome.FAILED if trouble else Outcome.PASSED, detail)


def _prepared_site(lease: Lease[RoutineRun], private: Path) -> Site:
    """Where the checks run: the workspace itself, or a copy if they need the fresh head or the board's set-up."""
    board, copy = lease.board, private / "files"
    site = site_of(board, folder=board.workspace, private=private / "checks", mode=Mode.THROWAWAY)
    if site.backend is Backend.NONE:
        raise CannotCheck(NO_SANDBOX)
    environment = environment_of(board)
    if repository := repository_of(board):
        head, mirror = upstream.fetch(repository), mirror_of(board)
        release_connection()
        with mirror.locked():
            copy.mkdir(parents=True)
            upstream.clone_of(repository).check_out(head, copy, repository.branch)
    elif not board.workspace.is_dir():
        raise CannotCheck(f"The workspace {board.workspace} does not exist.")
    elif not environment.setup_command:
        return site
    else:
        release_connection()
        copy_workspace(board.workspace, copy, exclude=excluded_from(board))
    site = replace(site, folder=copy)
    if command := environment.setup_command:
        writable = replace(site, private=private / "setup", mode=Mode.WRITE, public_hosts=environment.setup_network)
        release_connection()
        with _slot(lease):
            result = run_command(writable, command, timeout=SETUP_SECONDS, alive=lease.alive, access=Access())
        if result.exit_code != 0:
            said = ending(result.output, OUTPUT_KEPT) or result.start_error
            raise CannotCheck(f"{SETUP_FAILED}\n{said}".strip())
    return site


def _first_failure(lease: Lease[RoutineRun], site: Site) -> str:
    """The first failing check and its output, or nothing. All run, since a goal needs each to be able to start."""
    seconds, failure = settings_of(lease.board.organisation_id).check_timeout_seconds, ""
    for command in lease.row.routine.arguments["checks"]:
        lease.before_step()
        release_connection()
        check = partial(run_check, site, command, timeout=seconds, alive=lease.alive, access=Access(), replacing={})
        run = despite_load(check, partial(_slot, lease), Command(command))
        if run.start_error:
            raise CannotCheck(f"{NOT_STARTED}\n$ {command}\n{run.start_error}")
        if not (failure or run.passes()):
            fault = "[timed out]" if run.timed_out else run.fault()
            failure = f"$ {command}\n{ending(run.output, OUTPUT_KEPT)}{fault}".strip()
    return failure


def _slot(lease: Lease[RoutineRun], *, alone: bool = False) -> AbstractContextManager[Callable[[], bool]]:
    return Turns(lease.row.at.timestamp(), lease.board.organisation_id).slot(lease.before_step, alone=alone)
