"""Runs the set-up and the checks of a job that has no round, and so nobody to allow a command."""

import secrets
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from django.utils.translation import gettext_noop

from cybernetics.config import settings_of
from cybernetics.errors import Refusal
from cybernetics.jobs.connections import release_connection
from cybernetics.jobs.leases import Lease
from cybernetics.masking import ending
from gate.checks import SETUP_SECONDS, run_check
from gate.git.running import GitError
from gate.proof.engine import Command
from gate.proof.harness import Files
from gate.proof.running import Run
from gate.sandbox import Access, Backend, Mode, SandboxUnavailable, Site, run_command
from gate.slots import Turns, despite_load
from gate.snapshots import SnapshotError

MOST_CLAIMS = 10
OUTPUT_KEPT = 2000
NO_SANDBOX = gettext_noop("This server has no sandbox, and nobody is there to allow each command.")
SETUP_FAILED = gettext_noop("The set-up command did not succeed.")
NOT_STARTED = gettext_noop("A check could not start.")
KEPT_DYING = gettext_noop("Its worker stopped too many times.")


class CannotCheck(Exception):
    """The checks did not get to their work. The message says why."""


TROUBLES = (CannotCheck, Refusal, GitError, SandboxUnavailable, SnapshotError, OSError)
"""These end a job with no result."""


class Unattended:
    """Commands run on the `site`, each in one of the machine's slots. Work that began earlier, `since`, goes first."""

    def __init__(self, lease: Lease[Any], site: Site, since: datetime) -> None:
        if lease.number > MOST_CLAIMS:
            raise CannotCheck(KEPT_DYING)
        if site.backend is Backend.NONE:
            raise CannotCheck(NO_SANDBOX)
        self.lease, self.site = lease, site
        self.settings = settings_of(lease.board.organisation_id)
        self.turns = Turns(since.timestamp(), lease.board.organisation_id)

    def set_up(self, command: str, *, public_hosts: bool) -> None:
        site = replace(self.site, private=self.site.private / "setup", mode=Mode.WRITE, public_hosts=public_hosts)
        release_connection()
        with self.turns.slot(self.lease.before_step):
            result = run_command(site, command, timeout=SETUP_SECONDS, alive=self.lease.alive, access=Access())
        if result.exit_code != 0:
            raise CannotCheck(f"{SETUP_FAILED}\n{ending(result.output, OUTPUT_KEPT) or result.start_error}".strip())

    def execute(self, command: Command, files: Files, *, is_map: bool = False) -> Run:
        """Runs a check on a throwaway view, with these files laid over it."""
        self.lease.before_step()
        release_connection()
        site = replace(self.site, private=self.site.private / secrets.token_hex(4))
        check = partial(run_check, timeout=self.settings.check_timeout_seconds, alive=self.lease.alive, access=Access())
        check = partial(check, site, command.text, replacing=files, haste=command.haste)
        run = despite_load(check, partial(self.turns.slot, self.lease.before_step, is_map=is_map), command)
        if run.start_error:
            raise CannotCheck(f"{NOT_STARTED}\n$ {command.text}\n{run.start_error}")
        return run
