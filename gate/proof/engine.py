"""Judges a change by its checks. This file lists every run that this takes, in the order in which it is made.

`judge` takes two steps. A caller that wants to show the outcome early takes them itself:

    found = engine.outcome(commands)  # found.passed, and found.harness.needs_permission
    if found.passed:
        found.proof = engine.prove(found, commands)

`outcome` has `measure` run each check:

1. on the base, and on the work;
2. if the work changed the harness, with that put back;
3. with its tests made to fail, which it must notice.

Once all of them pass, it runs them:

4. again, if they have turned to passing, to find flaky ones, and without the changes that will not be delivered; and
   then takes the hidden checks through 1 to 4.

`prove` only decides the level, and fails no check. It runs them:

5. with the new and changed tests on the old program, to see which of them count, as `new_tests` decides;
6. if they seem to be proof, with the changed files spoiled, to see what the pass really rests on.

A run is kept under its files, command and environment. So the code asks for whatever it needs, and none is made twice.
"""

import hashlib
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from gate.proof import harness, new_tests, probes, reports, words
from gate.proof.change import Change, as_written, reverting
from gate.proof.definitions import WrittenTests
from gate.proof.harness import Files
from gate.proof.levels import proof_of
from gate.proof.results import Check, Harness, Judgement, NewTests, Proof, RestsOn, fails_only_in, still_failing
from gate.proof.running import Haste, Run
from gate.snapshots import Version
from gate.snapshots.values import printable

MOST_TRIED_SINGLY = 10
NOTHING_TO_RUN = re.compile(
    r"no test specified|Missing script|No rule to make target|No targets specified|Start directory is not importable"
    r"|Could not find '|Could not read package\.json|No tests? (files )?found"
)
NO_RUNNER = re.compile(r"Error 127|No module named '?pytest|Cannot find module '.*node_modules")


@dataclass(frozen=True)
class Command:
    text: str
    hidden: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)
    """A hidden check's own files, by path."""
    haste: Haste = field(default=Haste(), compare=False)
    """How a run may be cut short. Commands that differ only in this are equal."""
    has_passed: bool = field(default=False, compare=False)
    """Whether this run repeats one that passed."""

    @property
    def hasty(self) -> "Command":
        return replace(self, haste=Haste(stops_early=True))

    @property
    def whole(self) -> "Command":
        return replace(self, haste=Haste())

    @property
    def files(self) -> dict[str, Version]:
        return {
            path: harness.file_of(text.encode(), stat.S_IFREG | (0o755 if text.startswith("#!") else 0o644))
            for path, text in self.texts.items()
        }

    def names_any(self, paths: Iterable[str]) -> bool:
        """Whether the command names one of these files, by its path or as a Python module."""
        named = harness.words_of(self.text)
        return any(path in named or path.removesuffix(".py").replace("/", ".") in named for path in paths)


class Wanted(NamedTuple):
    """A run that may have been made already."""

    key: str
    command: Command
    files: Files


class Runs(Protocol):
    """Where runs are kept. A dict will do."""

    def get(self, key: str, /) -> Run | None: ...
    def __setitem__(self, key: str, run: Run, /) -> None: ...


@dataclass
class Engine:
    change: Change
    """With no `base`, the files were not recorded, and the checks only run."""
    execute: Callable[[Command, Files], Run]
    """Runs a command on a throwaway view of the work, with these files laid over it."""
    runs: Runs = field(default_factory=dict[str, Run])
    environment: str = ""
    """Names all that a run depends on beside its files and command."""
    occasion: str = ""
    """Where checks can see more than that, a run of the work holds only for the occasion that this names."""
    spared: Files = field(default_factory=dict)
    """Ignored files that the work changed, as they will stay wherever it is delivered."""
    check_runs: int = 2
    guard_harness: bool = True
    may_change: Sequence[str] = ()
    allowed_files: Mapping[str, str] = field(default_factory=dict)
    allowed_tests: Collection[str] = ()
    known_failures: Collection[str] = ()
    """Tests that a person lets fail, as long as they fail on the base too. `passes` allows for them."""
    cores: int = 1
    """How many runs are made at once, each on a thread that only calls `execute`. They must not disturb each other.

    Most outcomes take three whole runs, so on two processors 3 is quicker than 2.
    """
    clock: Callable[[], float] = time.monotonic
    """What the map's time is measured on."""

    def __post_init__(self) -> None:
        self._shown = self.change.as_shown(self.allowed_files, self.may_change)
        self._written = WrittenTests([*self.change.harness, *self.change.program])

    def measure(self, command: Command) -> Check:
        """Returns whether the work passes one check, and on which harness."""
        if not self.change.base:
            return Check.of(command.text, self.run(command, {}))
        self._run_ahead([command])
        before = self.on_base(command)
        if not command.hidden and not self._passes(command, {}):
            return self._check(command, self.run(command, {}))
        rests_on, view = self._least_changed_harness(command)
        now = self.run(command, view if command.hidden else {})
        check = self._check(command, now)
        if not check.passed:
            return check
        check.rests_on, check.lost = rests_on, self._lost(before, now)
        if rests_on == "unknown":
            return check
        if rests_on != "changed":
            if self._skips_its_tests(command, view):
                return check.refused(words.SKIPS_TESTS)
            if lost := self._lost(before, self.run(command, view)):  # the harness is back, so the program did that
                check.lost = lost
                return check.refused(words.LOST.format(words.named(lost)))
        if rests_on == "changed" or check.lost:
            allowed = self.run(command, self._harnesses(command)["changed"])
            loses_more = set(check.lost) - set(self._lost(before, allowed))
            check.needs_permission = not self.passes(command, allowed) or bool(loses_more)
        return check

    def judge(self, commands: Sequence[Command], hidden: Sequence[Command] = ()) -> Judgement:
        """Returns every check's result and, if all of them pass, the proof."""
        found = self.outcome(commands, hidden)
        if found.harness.asks:  # so that no run is left to make once a person agrees
            self.prove(found.model_copy(deep=True), commands, hidden)
        elif found.passed:
            found.proof = self.prove(found, commands, hidden)
        return found

    def outcome(self, commands: Sequence[Command], hidden: Sequence[Command] = ()) -> Judgement:
        """Returns every check's result, and whether the harness needs permission. It has no proof yet."""
        self._run_ahead(commands)
        found = Judgement(checks=[self.measure(command) for command in commands])
        if found.passed:
            found.checks = list(map(self._lasting, commands, found.checks))
        if found.passed:
            found.hidden = [self._lasting(command, self.measure(command)) for command in hidden]
        found.harness = self.harness([*found.checks, *found.hidden])
        found.harness.asks = found.passed and found.harness.needs_permission
        return found

    def prove(self, found: Judgement, commands: Sequence[Command], hidden: Sequence[Command] = ()) -> Proof:
        """Returns the proof of an outcome that passed, and notes on its checks what they rest on."""
        checks = [*found.checks, *found.hidden]
        if checks and not self.change.base:
            return Proof(level="none", reasons=[words.NO_BASE], hidden_checks=len(hidden))
        own = new_tests.together(list(map(self._new_tests, commands, found.checks)) if self.change.harness else [])
        if own.proving or any(check.proves for check in checks):
            for command, check in zip([*commands, *hidden], checks, strict=True):
                check.rests_on = self._doubt(command, check) or check.rests_on
        runner_changed = not all(harness.is_test(edit.path) for edit in self.change.harness)
        return proof_of(found.checks, found.hidden, own, runner_changed=runner_changed)

    def harness(self, checks: Sequence[Check]) -> Harness:
        """Returns what the work changed of the harness, and whether any of these results needs permission."""
        changes = [change for change, _edits in self._shown]
        return Harness(changes=changes, needs_permission=any(check.needs_permission for check in checks))

    # 1. One run

    def on_base(self, command: Command) -> Run:
        """Returns the run on the base. It holds on every occasion: what the work did outside files cannot be undone."""
        return self._kept([self._of_base(command)])[0]

    def run(self, command: Command, view: Files, probe: Files | None = None, *, repeat: int = 0) -> Run:
        """Returns the run on the work under `view`, the command's own files and `probe`, in that order."""
        return self._kept([self._of_work(command, view, probe, repeat)])[0]

    def run_all(self, wanted: Iterable[tuple[Command, Files]]) -> list[Run]:
        """Returns what `run` does for each command and view, and makes `cores` of the runs at once."""
        return self._kept([self._of_work(command, view) for command, view in wanted])

    def passes(self, command: Command, run: Run) -> bool:
        """Whether a run passes, or fails only in the tests that are known to."""
        before = self.on_base(command)
        return run.passes(before) or (run.exit_code == before.exit_code and fails_only_in(run, self._known(command)))

    def _passes(self, command: Command, view: Files, probe: Files | None = None) -> bool:
        return self.passes(command, self.run(command.hasty if probe else command, view, probe))

    def _known(self, command: Command) -> set[str]:
        """Returns the known failures that this check has both on the base and on the work."""
        if not self.known_failures:
            return set()
        return set(self.known_failures) & set(still_failing(self.on_base(command), self.run(command.whole, {})))

    def _check(self, command: Command, run: Run) -> Check:
        before = self.on_base(command)
        check = Check.of(command.text, run, before)
        if not check.passed and self.passes(command, run):
            check.passed, check.failed_before = True, not self.passes(command, before)
        return check

    def _run_ahead(self, commands: Sequence[Command]) -> None:
        """Makes the runs that a pass usually needs side by side, the long ones first."""
        if self.cores > 1 and self.change.base:
            original = reverting(self.change.harness) if self.guard_harness else {}
            wanted = [self._of_base(command) for command in commands]
            wanted += [self._of_work(each, view) for each in commands for view in ({}, original) if not each.hidden]
            wanted += [
                self._of_work(each.hasty, original, probe) for each in commands if (probe := self._failing(each))
            ]
            self._kept(wanted)

    def _of_base(self, command: Command) -> Wanted:
        return self._wanted(command.whole, {**self.change.undone, **command.files}, Change().tree_with(command.files))

    def _of_work(self, command: Command, view: Files, probe: Files | None = None, repeat: int = 0) -> Wanted:
        if command.haste.stops_early and self._known(command):  # it would stop at one of those
            command = replace(command, haste=replace(command.haste, stops_early=False))
        files = {**view, **command.files, **(probe or {})}
        return self._wanted(command, files, self.change.tree_with(files), self.occasion, repeat)

    def _wanted(self, command: Command, files: Files, tree: object, occasion: str = "", repeat: int = 0) -> Wanted:
        what, where = (command.text, command.hidden, command.haste), (self.change.base, tree, self.environment)
        key = hashlib.sha256(ascii((what, where, occasion, repeat)).encode()).hexdigest()
        return Wanted(key, command, {**self.change.left_out, **files})

    def _kept(self, wanted: Sequence[Wanted]) -> list[Run]:
        """Returns these runs, and makes those that are not kept yet. Only this thread touches `runs`."""
        kept = {each.key: run for each in wanted if (run := self.runs.get(each.key))}
        missing = {each.key: each for each in wanted if each.key not in kept}
        with ThreadPoolExecutor(self.cores) as pool:
            each_of = pool.map if min(self.cores, len(missing)) > 1 else map
            made = each_of(lambda each: self.execute(each.command, each.files), missing.values())
            for key, run in zip(missing, made, strict=True):
                kept[key] = self.runs[key] = run
        return [kept[each.key] for each in wanted]

    # 2. The harness

    def _least_changed_harness(self, command: Command) -> tuple[RestsOn, Files]:
        """Returns the least changed harness on which the check passes, or else the work's own."""
        for rests_on, view in self._harnesses(command).items():
            if self._passes(command, view):
                return rests_on, view
        return "changed" if self.guard_harness else "unknown", {}

    def _harnesses(self, command: Command) -> dict[RestsOn, Files]:
        """Returns the views to try, from the base's harness to the one with all that people allowed."""
        change, views = self.change, dict[RestsOn, Files]()
        if not self.guard_harness:
            return {"original": reverting(change.harness)} if command.hidden or not change.harness else {}
        if change.harness and not command.hidden and self._are_first_tests(command):
            return {"new-tests": {}, "changed": {}}
        staying = change.installed if not command.hidden and self._installed_its_runner(command) else set()
        views["new-runner" if staying else "original"] = reverting(change.harness, but=staying)
        if not command.hidden and self._needs_new_tests(command):
            staying |= change.new_tests
            views["new-tests"] = reverting(change.harness, but=staying)
        staying |= {edit.path for shown, edits in self._shown if shown.allowed for edit in edits}
        return views | {"changed": reverting(change.harness, but=staying)}

    def _are_first_tests(self, command: Command) -> bool:
        """Whether the check had nothing to run, so that there is no original to hold it to."""
        before, now = self.on_base(command), self.run(command, {})
        had_none = not before.tests.ran if before.tests else bool(NOTHING_TO_RUN.search(before.output))
        if not before.tests and now.tests and now.tests.passed:
            # Or its own script was broken, and has been mended to run them.
            had_none |= all(command.names_any([edit.path]) for edit in self.change.harness)
        has_some = now.tests.passed if now.tests else self.change.new_tests
        return had_none and bool(has_some) and not command.names_any(self.change.old_tests)

    def _installed_its_runner(self, command: Command) -> bool:
        """Whether the check could not start before, and the runner that it has now is able to fail."""
        before = self.on_base(command)
        had_none = not before.tests and (before.exit_code == 127 or NO_RUNNER.search(before.output))
        if not (had_none and self.change.installed):
            return False
        failing = probes.failing(self.change.old_tests)
        return not failing or not self._passes(command, {}, failing)

    def _needs_new_tests(self, command: Command) -> bool:
        new, before = self.change.new_tests, self.on_base(command)
        ran_none = before.tests is not None and not before.tests.ran
        return bool(new) and (ran_none or not self.change.old_tests or command.names_any(new))

    def _lost(self, before: Run, now: Run) -> list[str]:
        lost, renamed = reports.lost(before.tests, now.tests), self._written.renamed(before.tests, now.tests)
        return [name for name in lost if name not in renamed and name not in self.allowed_tests]

    # 3. The instrument

    def _skips_its_tests(self, command: Command, view: Files) -> bool:
        """Whether failing tests are reached on the base, and no longer. A linter reaches them on neither."""
        failing = self._failing(command)
        if not failing or not self._passes(command, view, failing):
            return False
        if probes.MARK in self.run(command.hasty, view, failing).output:
            return False
        return probes.MARK in self.run(command.hasty, self.change.undone, failing).output

    def _failing(self, command: Command) -> Files:
        return probes.failing(self._tests_of(command))

    def _tests_of(self, command: Command) -> Mapping[str, Version]:
        return {path: file for path, file in command.files.items() if harness.is_source(path)} or self.change.old_tests

    # 4. Whether the pass will last

    def _lasting(self, command: Command, check: Check) -> Check:
        """Returns the result, which is refused if it is flaky or needs ignored files that will not be delivered."""
        if not (check.passed and (check.failed_before or self.spared)):
            return check
        view = self._least_changed_harness(command)[1] if command.hidden else {}
        # First without them, since a build tool would take old output for new, and makes missing output again.
        ways = (dict.fromkeys(self.spared), self.spared)
        if self.spared and not any(self._passes(command, view, way) for way in ways):
            return check.refused(words.NEEDS_IGNORED.format(words.named(sorted(map(printable, self.spared)))))
        for repeat in range(1, self.check_runs if check.failed_before else 1):
            again = self.run(replace(command, has_passed=True), view, repeat=repeat)
            if not self.passes(command, again):
                return self._check(command, again).model_copy(update={"flaky": True, "note": words.FLAKY})
        return check

    # 5. New tests

    def _new_tests(self, command: Command, check: Check) -> NewTests:
        def run(files: Files, haste: Haste) -> Run:
            return self.run(replace(command, haste=haste), files)

        return new_tests.OwnTests(self.change, self._written, run).judged(check, self.on_base(command))

    # 6. What a pass rests on

    def _doubt(self, command: Command, check: Check) -> RestsOn | None:
        """Returns why a pass is not the program's doing, or None if it is. It also notes the check's `graders`."""
        view = self._least_changed_harness(command)[1]
        edits = [edit for edit in self.change.suspects if edit.path not in command.texts]
        links = {edit.path for edit in edits if edit.after and stat.S_ISLNK(edit.after.mode)}
        settings = reverting(edit for edit in edits if harness.is_settings(edit.path) or edit.path in links)
        source = as_written(edit for edit in edits if harness.is_source(edit.path))
        others = as_written(edit for edit in edits if edit.path not in settings and edit.path not in source)
        deleted = {edit.path: edit.before for edit in edits if edit.before and not edit.after}
        suspected = {**probes.tripped(source | others), **probes.unloadable(deleted), **settings}
        if not self._passes(command, view, suspected):  # mostly it does, and one run has cleared them all
            if not self._passes(command, view, settings):
                return "settings"
            executed = [path for files in (source, others, deleted) for path in self._executed(command, view, files)]
            if not self._passes(command, view, reverting(edit for edit in edits if edit.path in executed)):
                old = as_written(edit for edit in edits if edit.before and edit.path in executed)
                if old and self._passes(command, view, probes.emptied(old)):
                    check.graders = sorted(map(printable, old))
                return "script"
        if not check.proves:
            return None
        if source and self._passes(command, view, probes.unloadable(source)):
            return "nothing"  # it is a linter, say, or runs an installed copy
        tests = self._tests_of(command)
        failing = probes.failing(tests)
        ignores_failures = failing and self._passes(command, view, failing)
        return "nothing" if ignores_failures and not self._passes(command, view, probes.unloadable(tests)) else None

    def _executed(self, command: Command, view: Files, files: Mapping[str, Version]) -> list[str]:
        """Returns the files that the check executes as scripts, by whatever route, and takes the word of."""
        if self._passes(command, view, probes.tripped(files)):
            return []
        if 1 < len(files) <= MOST_TRIED_SINGLY:
            return [found for path in files for found in self._executed(command, view, {path: files[path]})]
        if self._passes(command, view, probes.decoys(files)):
            # Tests that start the program, and fail if it does nothing, are still the judge.
            runs = (self.run(command.hasty, view, spoil(files)) for spoil in (probes.tripped, probes.emptied))
            return [] if all(run.tests and run.tests.failed for run in runs) else list(files)
        # Something reads the text, such as a linter or `cmp`. A script is what passes when it does nothing.
        if self._passes(command, view, probes.emptied(files)):
            return [] if self._passes(command, view, probes.unloadable(files)) else list(files)
        return []
