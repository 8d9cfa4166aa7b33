"""How much a met goal's checks prove."""

from collections.abc import Sequence

from django.utils.translation import gettext_noop

from goals.control.results import Check, Level, NewTests, Proof

NO_CHECKS = gettext_noop("The goal has no checks, so this is a model's opinion.")
HELD_OUT = gettext_noop("A hidden check, which no agent could see, failed before the work and passes now.")
TESTED = gettext_noop("A check failed before the work, and passes now with the tests as they were then.")
SELF_TESTED = gettext_noop("A test that the agent wrote fails on the code as it was before, and passes now.")
PASSED_BEFORE = gettext_noop("The checks passed before the work too, so they only show that nothing broke.")
CHANGED = gettext_noop("A check passes only with changes to the tests or to how they run, which a person allowed.")
UNKNOWN = gettext_noop("The checks were not compared with a run of the tests as they were before the work.")
OWN_TESTS = gettext_noop("A check had no tests to run before the work, so it rests on the agent's own.")
NEW_RUNNER = gettext_noop(
    "The agent installed the program that runs a check. A set-up command would do that before the work, and prove more."
)
OWN_SCRIPT = gettext_noop(
    "The work changed a script that a check runs. Read that change: it decides whether the check passes."
)
IDLE = gettext_noop("Some new tests pass on the code as it was before, so they show nothing about this goal.")


def proof_of(checks: Sequence[Check], hidden: Sequence[Check], new_tests: NewTests) -> Proof:
    """All of the checks pass."""
    rests_on = {check.rests_on for check in (*checks, *hidden)}
    shown: list[tuple[Level, str, bool]] = [
        ("held-out", HELD_OUT, any(map(_turned_on_the_original, hidden))),
        ("tested", TESTED, any(map(_turned_on_the_original, checks)) and "changed" not in rests_on),
        ("self-tested", SELF_TESTED, bool(new_tests.proving)),
        ("weak", CHANGED, "changed" in rests_on),
        ("weak", UNKNOWN, "unknown" in rests_on),
        ("weak", OWN_TESTS, "new-tests" in rests_on),
        ("weak", NEW_RUNNER, "new-runner" in rests_on),
        ("weak", OWN_SCRIPT, any(check.runs_changed_file for check in checks)),
        ("weak", IDLE, bool(new_tests.idle)),
        (
            "weak",
            PASSED_BEFORE,
            rests_on == {"original"} and not any(each.failed_before for each in (*checks, *hidden)),
        ),
        ("none", NO_CHECKS, not checks and not hidden),
    ]
    found = [(level, reason) for level, reason, applies in shown if applies]
    if new_tests.proving:
        found = [each for each in found if each[1] != PASSED_BEFORE]
    reasons = [reason for _level, reason in found]
    return Proof(level=found[0][0], reasons=reasons, new_tests=new_tests, hidden_checks=len(hidden))


def unrecorded(has_checks: bool) -> Proof:
    """For a goal that was imported, or met before levels were measured."""
    return Proof(level="weak", reasons=[UNKNOWN]) if has_checks else Proof(level="none", reasons=[NO_CHECKS])


def _turned_on_the_original(check: Check) -> bool:
    return check.failed_before and check.rests_on == "original"
