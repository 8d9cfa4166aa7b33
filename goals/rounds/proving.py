"""The last tests of a round that would be met, and its proof level."""

from typing import Any

from gate.snapshots.values import printable
from goals.checks.harness import is_test, is_test_script, reverting
from goals.checks.reports import Tests, lost
from goals.checks.running import Run
from goals.control import measuring
from goals.control.proof import proof_of
from goals.control.results import Check, Harness, NewTests
from goals.models import HiddenCheck
from goals.rounds.checks import EXITS_EARLY, NAMED_TESTS, Checker, result_of
from goals.rounds.context import RoundContext

FLAKY = "It is flaky: it passed, and then failed on the same files."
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
        checks = [_repeated(checker, check) for check in checks]
        gaps = [measuring.check_gap(check) for check in checks if not check.passed]
        hidden = [] if gaps else [_hidden(checker, each) for each in context.hidden_checks]
        gaps += [HIDDEN_FAILED] * any(not check.passed for check in hidden)
        if any(check.needs_permission for check in hidden):
            harness = checker.harness(hidden)
        harness.asks = harness.needs_permission and not gaps
        if not (gaps or harness.asks):
            proof = proof_of(checks, hidden, _new_tests(checker, checks), quick=round.is_quick).model_dump()
    if harness.needs_permission:
        gaps.append(f"{measuring.harness_gap(harness, checks)} Put them back, unless the objective needs them.")
    return {
        "checks": [check.model_dump() for check in checks],
        "verdict": verdict | {"met": proof is not None, "gaps": [*gaps, *verdict["gaps"]]},
        "harness": harness.model_dump() if harness.changes else None,
        "proof": proof,
    }


def _repeated(checker: Checker, check: Check) -> Check:
    for _ in range(checker.settings.check_runs - 1 if check.failed_before else 0):
        again, before = checker.run(check.command), checker.baseline(check.command)
        if not again.passes(before):
            return result_of(check.command, again, before).model_copy(update={"flaky": True, "note": FLAKY})
    return check


def _hidden(checker: Checker, hidden: HiddenCheck) -> Check:
    """On the original harness, as far as nobody has allowed another."""
    before, edits = checker.baseline(hidden), checker.changes.harness
    unallowed = checker.unallowed(edits) if checker.settings.guard_harness else []
    view = reverting(unallowed)

    def attempt() -> Check:
        run = checker.run(hidden, view)
        check = result_of(hidden.command, run, before)
        check.lost = lost(before.tests, run.tests)
        # It may take in the visible tests, and a person may have let those go.
        check.passed &= not check.lost or len(unallowed) < len(edits)
        return check

    check = attempt()
    if not check.passed and unallowed:
        view = {}
        if (with_changes := attempt()).passed:
            check = with_changes.model_copy(update={"needs_permission": True})
    if any(not is_test(edit.path) and edit not in unallowed for edit in edits):
        check.rests_on = "changed"
    if check.passed and check.failed_before and checker.ends_early(hidden, before, view):
        check.passed, check.note = False, EXITS_EARLY
    for _ in range(checker.settings.check_runs - 1 if check.failed_before else 0):
        if check.passed and not (again := attempt()).passed:
            check = again.model_copy(update={"flaky": True, "note": FLAKY})
    context = checker.context
    with context.lease.writing():
        result = context.masker.clean(check.model_dump() | {"round": context.round.number})
        HiddenCheck.objects.filter(pk=hidden.pk).update(result=result)
    return check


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
