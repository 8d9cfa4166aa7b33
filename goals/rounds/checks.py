"""Puts a round's work before the proof engine, and stores what it finds."""

import hashlib
import logging
import secrets
import time
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from django.utils.translation import gettext_noop

from cybernetics.jobs.connections import release_connection
from gate.checks import run_check, with_go_cache
from gate.proof.change import Change, keep_installed
from gate.proof.engine import Command, Engine
from gate.proof.harness import Files
from gate.proof.levels import unrecorded
from gate.proof.mapping import with_map
from gate.proof.results import Check, Proof
from gate.proof.running import Run
from gate.sandbox import Access, Backend, CommandResult, Mode, Site
from gate.slots import despite_load
from gate.snapshots import Snapshot, Version
from gate.snapshots.layers import notes_of
from gate.snapshots.values import MAX_FILE_BYTES
from gate.tools import ToolError
from gate.tools.disk import read_inside
from gate.workspace import repository_of
from goals.actions import landing
from goals.control import measuring
from goals.demo import script
from goals.models import CheckRun, HiddenCheck, Round
from goals.rounds import exam
from goals.rounds.context import NO_FAILURES, RoundContext, RoundFailed

logger = logging.getLogger(__name__)

MOST_CORES = 8
PROGRESS_SECONDS = 1.0
NO_MAP = gettext_noop("The map of the change could not be made, so all of it is to be read.")
HIDDEN_NOT_STARTED = "A hidden check could not start. Its result, which only people see, has the cause."
TOO_LARGE = gettext_noop("The workspace has grown too large to compare with the baseline. Remove what made it so.")


class Checker:
    """Measures the files as they are `now`. That is None if they could not be snapshotted."""

    def __init__(self, context: RoundContext, now: Snapshot | None) -> None:
        self.context, self.goal, self.now = context, context.goal, now
        self.hidden = [(row, Command(row.command, hidden=True, texts=row.files)) for row in context.hidden_checks]
        # The map runs checks on other threads, which must not use the database.
        self._refused_hosts = list[str]()
        self._site = replace(context.site("checks", Mode.THROWAWAY), on_refused_hosts=self._refused_hosts.extend)
        self._timeout = context.settings.check_timeout_seconds
        self._shown_at = 0.0

    @classmethod
    def of_round(cls, context: RoundContext) -> Self:
        round = context.round
        return cls(context, Snapshot.parse(round.after) if round.base and round.after else None)

    @property
    def has_ignored_edits(self) -> bool:
        """Whether any ignored file has changed since the installed ones were kept."""
        if not (self.now and self._installed):
            return False
        return bool(self.context.store.ignored_edits(self.context.round.folder, self._installed, self.now))

    # The stages

    def measure_base(self) -> None:
        """Before the work: keeps what is installed, and runs the checks on the base."""
        context = self.context
        if self.now and not self._installed:
            context.save_goal(ignored_harness=str(keep_installed(context.store, context.round.folder, self.now)))
        self._show_base(self._engine())

    def measure_work(self) -> dict[str, Any]:
        """Stores each check's result as it comes, and returns the round's other fields."""
        context, engine, checks = self.context, self._engine(), list[Check]()
        self._show_base(engine)  # it may have moved
        for text in context.check_commands:
            check = engine.measure(Command(text))
            has_outgrown = self._installed and not self.now and not context.round.is_quick
            checks.append(check.refused(TOO_LARGE) if check.passed and has_outgrown else check)
            context.save(checks=[each.model_dump() for each in checks])
        context.note_refused_hosts(self._refused_hosts)
        return {"harness": engine.harness(checks).model_dump()}

    def prove(self) -> dict[str, Any]:
        """Runs what is worth running only when all else passes, and returns the round's fields."""
        round, engine = self.context.round, self._engine()
        assert round.verdict
        commands = [Command(check.command) for check in round.results]
        checks, harness, gaps, proof = round.results, engine.harness(round.results), [], None
        if round.verdict["met"]:
            engine.spared = self._spared_files()
            found = engine.judge(commands, [each for _row, each in self.hidden])
            checks, harness, gaps, proof = found.checks, found.harness, measuring.gaps_of(found), found.proof
            for (row, _command), check in zip(self.hidden, found.hidden, strict=False):
                self._keep_result(row, check)
            if any(check.start_error for check in found.hidden):  # it may be mistyped, which no agent could find out
                raise RoundFailed(HIDDEN_NOT_STARTED)
        if harness.needs_permission:
            gaps.append(f"{measuring.harness_gap(harness, checks)} Put them back, unless the objective needs them.")
        if proof and round.is_quick:
            proof = unrecorded(has_checks=bool(checks))
        elif proof and self.now:
            try:
                examined = exam.sit(self.context, engine)
                proof = self._mapped(proof, engine, commands).model_copy(update={"exam": examined})
            except exam.Failed as gap:
                proof, gaps = None, [*gaps, str(gap)]
        return {
            "checks": [check.model_dump() for check in checks],
            "verdict": round.verdict | {"met": proof is not None, "gaps": [*gaps, *round.verdict["gaps"]]},
            "harness": harness.model_dump() if harness.changes else None,
            "proof": proof and proof.model_dump(),
        }

    def _show_base(self, engine: Engine) -> None:
        if not engine.change.base:
            return
        for row, command in self.hidden:
            result = Check.of(row.command, engine.on_base(command))
            if result.exit_code is None and not result.timed_out:
                self._keep_result(row, result)
                raise RoundFailed(HIDDEN_NOT_STARTED)
            self._update(row, baseline=result.model_dump(include={"passed", "exit_code", "output"}))
        results = [Check.of(text, engine.on_base(Command(text))).model_dump() for text in self.context.check_commands]
        self.context.save_goal(baseline=results)
        self.context.note_refused_hosts(self._refused_hosts)

    def _keep_result(self, row: HiddenCheck, check: Check) -> None:
        self._update(row, result=check.model_dump() | {"round": self.context.round.number})

    def _update(self, row: HiddenCheck, **fields: object) -> None:
        with self.context.lease.writing():
            HiddenCheck.objects.filter(pk=row.pk).update(**fields)

    # The map

    def _mapped(self, proof: Proof, engine: Engine, commands: list[Command]) -> Proof:
        """Returns the proof with the map of the lineage's whole change. If that fails, it warns and returns it bare."""
        context, previous = self.context, self.context.previous_round
        if (seconds := context.settings.proof_seconds) == 0:
            return proof
        is_known = context.has_the_previous_files and context.round.after == previous.after
        if is_known and previous.found_proof and not previous.lacks(context.check_commands):
            return previous.found_proof
        engine = replace(engine, runs=KeptRuns(context, stores=False), cores=self._spare_cores)
        engine.execute, engine.clock = partial(self._execute, is_map=True), context.turns.clock
        try:
            hidden = [each for _row, each in self.hidden if engine.passes(each, engine.run(each, {}))]
            mapped = with_map(proof, engine, commands + hidden, seconds=seconds, progress=self._show_progress)
        except NO_FAILURES:
            raise
        except Exception:
            logger.exception("The map of %s failed", context.round)
            context.warn(NO_MAP)
            return proof
        return Proof.model_validate(context.masker.clean(mapped.model_dump()))

    @property
    def _spare_cores(self) -> int:
        """Runs that share a port or a service would fail each other, and a part would seem to be held."""
        if self._site.backend is not Backend.BUBBLEWRAP or self._site.network or self._site.hosts:
            return 1
        return min(max(self.context.turns.free_slots(), 1), MOST_CORES)

    def _show_progress(self, done: int, total: int) -> None:
        if time.monotonic() - self._shown_at >= PROGRESS_SECONDS:
            self.context.save_progress(mapped=done, to_map=total)
            release_connection()
            self._shown_at = time.monotonic()

    # What the engine is given

    @property
    def _installed(self) -> Snapshot | None:
        return Snapshot.parse(self.goal.ignored_harness) if self.goal.ignored_harness else None

    def _spared_files(self) -> Files:
        """Returns the workspace's version of each ignored file that the work changed, and that landing leaves alone."""
        context = self.context
        if not self.now or context.delivery:  # a commit's checks never see such changes
            return {}
        files, workspace = {}, context.board.workspace
        for path in landing.spared_files(context.round):
            status, read = (workspace / path).stat(), partial(read_inside, workspace, Path(path), MAX_FILE_BYTES)
            files[path] = Version(status.st_mode, f"as of {status.st_ctime_ns}", read)
        return files

    def _engine(self) -> Engine:
        context, goal, settings = self.context, self.goal, self.context.settings
        change, site = Change(), self._site
        if self.now:
            base, as_commit = Snapshot.parse(context.round.base), context.delivery is not None
            folder = context.round.folder
            release_connection()
            change = Change.between(context.store, base, self.now, folder, self._installed, as_commit=as_commit)
        reach = (site.read_paths, site.network, site.hosts, site.backend is Backend.NONE)
        return Engine(
            change,
            self._execute,
            runs=KeptRuns(context),
            environment=ascii((sorted(site.variables.items()), goal.set_up_with, self._timeout, reach)),
            occasion=_occasion(context, is_sealed=bool(change.base) and not any(reach)),
            check_runs=settings.check_runs,
            guard_harness=settings.guard_harness,
            may_change=goal.may_change,
            allowed_files=goal.allowed.get("files", {}),
            allowed_tests=goal.allowed.get("tests", ()),
            known_failures=goal.allowed.get("failures", ()),
        )

    def _execute(self, command: Command, files: Files, *, is_map: bool = False) -> Run:
        context, site = self.context, replace(self._site, private=self._site.private / secrets.token_hex(4))
        row = next((row for row, hidden in self.hidden if hidden == command), None)
        context.lease.before_step()
        if command.hidden:  # the work runs beside the hidden files, so it must have no way to send them anywhere
            site = replace(site, network=False, hosts=(), on_refused_hosts=lambda hosts: None)
        access = access_for(context, site, f"hidden check {row.pk}" if row else command.text, "checks")
        release_connection()
        round = context.round
        go_cache = notes_of(round.folder) / "go-build" if round.copy else None
        # Only a visible check on a copy that holds no agent's work may fill the cache that later runs begin from.
        if go_cache and site.before_work and context.has_new_copy and round.base == round.before and not command.hidden:
            site, go_cache = with_go_cache(site, go_cache), None
        check = partial(run_check, timeout=self._timeout, alive=context.lease.alive, access=access)
        check = partial(check, site, command.text, replacing=files, haste=command.haste, go_seed=go_cache)
        run = despite_load(check, partial(context.slot, is_map=is_map), command)
        run = Run.from_json(site.masker.clean(asdict(run)))
        if not command.hidden:  # a hidden check's cause is for people alone, and is kept with its result
            require_start(run, f"`{command.text}`")
        return run


class KeptRuns:
    """Keeps a lineage's runs in the database. One that timed out or could not start is kept for one round only."""

    def __init__(self, context: RoundContext, *, stores: bool = True) -> None:
        """Unless it `stores` them, new runs stay in memory. The map makes hundreds, which nothing needs again."""
        self.context, self.stores, self.known = context, stores, dict[str, Run]()

    def get(self, key: str) -> Run | None:
        if key not in self.known:
            keys = [key, f"{key} {self.context.round.pk}"]
            if row := CheckRun.objects.filter(lineage=self.context.goal.lineage_id, key__in=keys).first():
                self.known[key] = Run.from_json(row.run)
            release_connection()
        return self.known.get(key)

    def __setitem__(self, key: str, run: Run) -> None:
        self.known[key] = run
        if not self.stores:
            return
        stored = f"{key} {self.context.round.pk}" if run.timed_out or run.start_error else key
        with self.context.lease.writing():
            CheckRun.objects.create(lineage_id=self.context.goal.lineage_id, key=stored, run=asdict(run))


def _occasion(context: RoundContext, *, is_sealed: bool) -> str:
    """Names the round since which runs still hold: a person's last recheck, or any round if checks can see outside."""
    occasion = "" if is_sealed else "first"
    for previous, round in pairwise([*context.earlier_rounds().only("kind", "verdict"), context.round]):
        if (round.kind == Round.Kind.RECHECK or not is_sealed) and not round.carries_on(previous):
            occasion = str(round.pk)
    return occasion


def access_for(context: RoundContext, site: Site, command: str, purpose: str) -> Access:
    """Returns the access that a command needs. With no sandbox, it asks a person once for all of a round's runs."""
    access = Access(unsandboxed=site.backend is Backend.NONE)
    is_our_sample = context.board.is_demo and command == script.CHECK and not site.variables
    if access and (not is_our_sample or repository_of(context.board)):
        # The work may have changed what the command does, so the baseline's approval does not cover later runs.
        phase = "before" if context.round.report is None else "after"
        call = f"{purpose}/{phase}/{hashlib.sha256(command.encode()).hexdigest()[:16]}"
        reason = "This server has no sandbox, so the command would run as the server's own user."
        try:
            context.obtain(access, call=call, agent="controller", tool="bash", args={"command": command}, reason=reason)
        except ToolError as refusal:
            raise RoundFailed(f"`{command}` could not start. {refusal}") from None
    return access


def require_start(result: CommandResult | Run, name: str) -> None:
    if result.exit_code is None and not result.timed_out:
        # The sandbox is at fault, and no round of work would mend that.
        raise RoundFailed(f"{name} could not start. {result.start_error}".strip())
