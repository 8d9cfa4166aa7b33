"""The last tests of a round that would be met, and its proof level."""

from typing import Any

from django.utils.translation import gettext_noop

from gate.sandbox.views import Replacements
from gate.snapshots.values import printable
from goals.checks.harness import is_test_script, reverting
from goals.checks.reports import Tests
from goals.checks.running import Run
from goals.control import measuring
from goals.control.proof import proof_of
from goals.control.results import Check, Harness, NewTests
from goals.models import HiddenCheck
from goals.rounds.checks import EXITS_EARLY, HIDDEN_NOT_STARTED, NAMED_TESTS, Checker, lost_note, result_of
from goals.rounds.context import RoundContext, RoundFailed

FLAKY = gettext_noop("It is flaky: it passed, and then failed on the same files.")
HIDDEN_FAILED = (
    "A hidden check failed. You cannot see it, and it tests the objective with other cases than the visible checks. "
    "Make the work right in general."
)


def prove(context: RoundContext) -> dict[str, Any]:
    """Gives the round's fields."""
    round = context.round
    assert round.verdict
    checks, harness, verdict = round.results, Harness.model_validate(round.harness or {}), round.verdict
    gaps: list[str] = []
    proof = None
    if verdict["met"]:
        checker = Checker.of_round(context)
        checks = [_repeated(checker, check, check.command) for check in checks]
        gaps = [measuring.check_gap(check) for check in checks if not check.passed]
        hidden = [] if gaps else [_hidden(checker, each) for each in context.hidden_checks]
        gaps += [HIDDEN_FAILED] * any(not check.passed for check in hidden)
        if hidden:
            harness = checker.harness([*checks, *hidden])
        harness.asks = harness.needs_permission and not gaps
        if not (gaps or harness.asks):
            proof = proof_of(checks, hidden, _new_tests(checker, checks) if checks else NewTests()).model_dump()
    if harness.needs_permission:
        gaps.append(f"{measuring.harness_gap(harness, checks)} Put them back, unless the objective needs them.")
    return {
        "checks": [check.model_dump() for check in checks],
        "verdict": verdict | {"met": proof is not None, "gaps": [*gaps, *verdict["gaps"]]},
        "harness": harness.model_dump() if harness.changes else None,
        "proof": proof,
    }


def _repeated(checker: Checker, check: Check, source: str | HiddenCheck, view: Replacements | None = None) -> Check:
    for _ in range(checker.settings.check_runs - 1 if check.passed and check.failed_before else 0):
        again, before = checker.run(source, view), checker.baseline(source)
        if not again.passes(before):
            return result_of(check.command, again, before).model_copy(update={"flaky": True, "note": FLAKY})
    return check


def _hidden(checker: Checker, hidden: HiddenCheck) -> Check:
    before = checker.baseline(hidden)
    check, view = _on_the_least_changed_harness(checker, hidden, before)
    if check.passed and check.failed_before and checker.ends_early(hidden, before, view):
        check.passed, check.note = False, EXITS_EARLY
    check = _repeated(checker, check, hidden, view)
    checker.keep_result(hidden, check)
    if check.start_error:  # it may be mistyped, and no agent could find that out
        raise RoundFailed(HIDDEN_NOT_STARTED)
    return check


def _on_the_least_changed_harness(checker: Checker, hidden: HiddenCheck, before: Run) -> tuple[Check, Replacements]:
    """The original; failing that, with the changes that people allowed; failing that, with all of them."""
    edits, is_guarded = checker.changes.harness, checker.settings.guard_harness
    run = checker.run(hidden, view := reverting(edits))
    on_original = result_of(hidden.command, run, before)
    if on_original.passed and (lost := checker.lost(before, run)):
        on_original.passed, on_original.lost, on_original.note = False, lost, lost_note(lost)
    elif not on_original.passed and edits:
        unallowed = checker.unallowed(edits) if is_guarded else []
        for put_back in [unallowed, []] if 0 < len(unallowed) < len(edits) else [[]]:
            check = result_of(hidden.command, checker.run(hidden, reverting(put_back)), before)
            if check.passed:
                check.rests_on, check.needs_permission = "changed" if is_guarded else "unknown", put_back != unallowed
                return check, reverting(put_back)
    return on_original, view


def _new_tests(checker: Checker, checks: list[Check]) -> NewTests:
    """Tries the tests that the lineage wrote on the baseline's code."""
    written = [printable(edit.path) for edit in checker.changes.tests if is_test_script(edit.path)]
    found = NewTests()
    for check in checks if written else ():
        before = checker.baseline(check.command)
        now = checker.context.latest_runs.get(check.command) or checker.run(check.command)
        if _has_new_tests(checker, before, now):
            program = checker.changes.program
            old = checker.run(check.command, reverting(program)) if program else now
            proving, idle = _sort_new_tests(before, now, old, written, check)
            found.proving += proving
            found.idle += idle
    return NewTests(proving=_first(found.proving), idle=_first(sorted(set(found.idle) - set(found.proving))))


def _has_new_tests(checker: Checker, before: Run, now: Run) -> bool:
    earlier = before.tests or Tests(named=True)
    if not now.tests:
        return bool(checker.changes.new_tests)
    if now.tests.named and earlier.named:
        return bool(_new_names(earlier, now.tests))
    return now.tests.ran > earlier.ran


def _new_names(earlier: Tests, now: Tests) -> list[str]:
    # A file that did not load at the baseline had its tests all the same.
    unloaded = tuple(name for name, outcome in earlier.cases.items() if outcome == "unloaded")
    passing = (name for name, outcome in now.cases.items() if outcome == "passed")
    return [name for name in passing if name not in earlier.cases and not name.startswith(unloaded)]


def _sort_new_tests(before: Run, now: Run, old: Run, written: list[str], check: Check) -> tuple[list[str], list[str]]:
    """Into those that fail on the old code, and those that pass there."""
    earlier = before.tests or Tests(named=True)
    if now.tests and old.tests and now.tests.named and old.tests.named and earlier.named:
        new = _new_names(earlier, now.tests)
        idle = [name for name in new if old.tests.cases.get(name) == "passed"]
        return [name for name in new if name not in idle and not old.passes()], idle
    if old.passes():
        return [], written
    if failing := [name for name in (old.tests.failing if old.tests else ()) if name not in earlier.cases]:
        return failing, []
    # With no names, a failure is the new tests' only if the old ones did not fail there anyway.
    return (written if before.passes() or check.rests_on == "new-tests" else []), []


def _first(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))[:NAMED_TESTS]
