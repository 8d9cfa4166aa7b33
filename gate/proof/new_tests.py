"""Decides which of the tests that the work wrote or changed count as proof.

A test counts if it fails on the old program. One that may only miss a new name there must also fail with the old
functions put back, or with the new ones broken.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from gate.proof import harness, probes, reports
from gate.proof.breaking import broken
from gate.proof.change import Change, as_written, reverting
from gate.proof.definitions import NewNames, WrittenTests, with_functions_of
from gate.proof.harness import Files
from gate.proof.results import NAMED_TESTS, Check, NewTests
from gate.proof.running import Haste, Run
from gate.snapshots import Version
from gate.snapshots.values import printable

MOST_BROKEN = 2


def together(found: Sequence[NewTests]) -> NewTests:
    """Returns what several checks show as one. A test that is proof under any of them is proof."""
    proving = dict.fromkeys(name for each in found for name in each.proving)
    return NewTests(
        proving=list(proving)[:NAMED_TESTS],
        idle=sorted({name for each in found for name in each.idle} - proving.keys())[:NAMED_TESTS],
        skipped=sorted({name for each in found for name in each.skipped} - proving.keys())[:NAMED_TESTS],
        unconvincing=not proving and any(each.unconvincing for each in found),
    )


@dataclass
class OwnTests:
    """The work's own tests under one check."""

    change: Change
    written: WrittenTests
    run: Callable[[Files, Haste], Run]
    """Runs the check on the work, with these files laid over it."""

    def judged(self, check: Check, before: Run) -> NewTests:
        """Returns the tests by what they show. `before` is the check's run on the base."""
        now, haste = self.run({}, Haste()), Haste()
        earlier = before.tests if before.tests and before.tests != reports.Tests() else reports.Tests(named=True)
        scripts = as_written(edit for edit in self.change.harness if harness.is_test_script(edit.path))
        if now.tests and now.tests.named:
            cases, renamed = now.cases, set(self.written.renamed(before.tests, now.tests).values())
            skipped = [name for name in cases if cases[name] == "skipped" and name not in earlier.cases]
            passing = [name for name in cases if cases[name] == earlier.cases.get(name, "passed") == "passed"]
            new = [name for name in reports.added(earlier, now.tests) if earlier.named and name not in renamed]
            changed = (name for name in passing if name not in renamed and self.written.is_changed(name))
            own = list(dict.fromkeys([*new, *changed]))
            haste = Haste(only=tuple(own))
            if not own and check.rests_on == "changed":
                own = passing  # what they expect has changed elsewhere, as in a fixture or a snapshot
        elif (before.passes() or check.rests_on == "new-tests") and self._reaches(scripts):
            # With no names, files stand for their tests, and a failure is theirs only if the old ones passed.
            own, skipped = list(map(printable, scripts)), []
            has_more = now.tests.ran > earlier.ran if now.tests else self.change.new_tests
            new = own if has_more else []
        else:
            return NewTests()
        old = self.run(reverting(self.change.program), haste) if own else now
        failing = [name for name in own if not _passed(name, old)]
        proving = self._showing_a_change(list(filter(self.written.asserts, failing)), old, haste)
        idle = [name for name in new if _passed(name, old)]
        return NewTests(proving=proving, idle=idle, skipped=skipped, unconvincing=bool(failing))

    def _reaches(self, tests: Mapping[str, Version]) -> bool:
        """Whether the check runs these tests, and does not only read them as a type checker does."""
        failing = probes.failing(tests)
        return probes.MARK in self.run(failing, Haste(stops_early=True)).output if failing else bool(tests)

    def _showing_a_change(self, tests: list[str], old: Run, haste: Haste) -> list[str]:
        """Of tests that do not pass on the `old` program, returns those that need more of the new than a name."""
        program, written, names = self.change.program, self.written, NewNames(self.change.program)
        shown = [name for name in tests if _failed(name, old) and not written.words_of(name) & names.all]
        if shown == tests:
            return shown
        # The new names are there, and the functions that existed do what they did.
        put_back = with_functions_of(reverting(program), program)
        unchanged = self.run(put_back, haste if put_back else Haste())
        shown += [name for name in tests if name not in shown and _failed(name, unchanged)]
        if shown:
            return shown
        # A helper is tested as well after a refactoring, and a constant by repeating it, so neither will do.
        used = {name: written.words_of(name) & names.all or written.words & names.all for name in tests}
        tests = [
            name
            for name in tests
            if used[name] & names.features or not (_passed(name, unchanged) or used[name] & names.helpers)
        ]
        for files in self._broken({word for name in tests for word in written.words_of(name)}) if tests else ():
            seconds = 10 + 3 * self.run({}, Haste()).seconds  # it may loop
            run = self.run(files, Haste(only=haste.only, seconds=seconds))
            if shown := [name for name in tests if _failed(name, run)]:
                break
        return shown

    def _broken(self, called: set[str]) -> Iterator[Files]:
        """Yields the program broken inside a function, so that no name goes missing. The `called` ones come first."""
        for only in (called, None):
            variants = (with_functions_of(files, self.change.program, only) for files in broken(self.change.program))
            yield from islice(filter(None, variants), MOST_BROKEN)


def _passed(test: str, run: Run) -> bool:
    """Whether a test passed in this run. Where tests have no names, it is a file, and the whole run speaks for it."""
    return run.cases.get(test) == "passed" if run.names_tests else run.passes()


def _failed(test: str, run: Run) -> bool:
    """Whether a test ran and failed, and not for lack of a name."""
    if run.tests and run.tests.named:
        return run.cases.get(test) == "failed" and test not in run.tests.missing_name
    return harness.is_test_script(test) and not (run.passes() or run.timed_out or run.did_not_load)
