"""How much passing checks prove."""

from collections.abc import Sequence

from gate.proof import words
from gate.proof.results import Check, Level, NewTests, Proof

DOUBTS = {
    "script": words.OWN_SCRIPT,
    "settings": words.OWN_SETTINGS,
    "changed": words.CHANGED,
    "unknown": words.UNKNOWN,
    "new-tests": words.OWN_TESTS,
    "new-runner": words.NEW_RUNNER,
    "nothing": words.COVERS_NOTHING,
}
"""By what a pass rests on, other than the original harness."""


def proof_of(checks: Sequence[Check], hidden: Sequence[Check], new_tests: NewTests, *, runner_changed: bool) -> Proof:
    """Returns the highest level that these passing checks earn, with the reasons for it and against it."""
    if not checks and not hidden:
        return Proof(level="none", reasons=[words.NO_CHECKS])
    rests_on = {check.rests_on for check in (*checks, *hidden)}
    earned: dict[Level, str] = {}
    if any(check.proves for check in hidden):
        earned["held-out"] = words.HELD_OUT
    if any(check.proves for check in checks) and "changed" not in rests_on:
        earned["tested"] = words.TESTED
    if new_tests.proving:
        earned["self-tested"] = words.SELF_TESTED
    if rests_on & {"script", "settings"} or ("changed" in rests_on and runner_changed):
        earned = {}  # the work had a say in what passes

    reasons = [*earned.values(), *(doubt for kind, doubt in DOUBTS.items() if kind in rests_on)]
    if new_tests.idle:
        reasons.append(words.IDLE)
    if new_tests.unconvincing:
        reasons.append(words.UNCONVINCING)
    if new_tests.skipped:
        reasons.append(words.SKIPPED.format(words.named(new_tests.skipped)))
    if known := sorted({name for check in checks if check.exit_code for name in check.still_failing}):
        reasons.append(words.KNOWN_FAILURES.format(words.named(known)))
    if not earned and rests_on == {"original"} and not known:
        reasons.append(words.PASSED_BEFORE)
    return Proof(level=next(iter(earned), "weak"), reasons=reasons, new_tests=new_tests, hidden_checks=len(hidden))


def unrecorded(has_checks: bool) -> Proof:
    """Returns the proof of a goal that was imported, or met before levels were measured."""
    if has_checks:
        return Proof(level="weak", reasons=[words.UNKNOWN])
    return Proof(level="none", reasons=[words.NO_CHECKS])
