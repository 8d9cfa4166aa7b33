"""Sets the controller's own measurements over a model's verdict."""

import re
from collections.abc import Sequence

from gate.proof.harness import words_of
from gate.proof.results import Check, Harness, Judgement
from gate.proof.words import named
from goals.control.results import Report, Verdict

OUTPUT_IN_GAP = 1200
HIDDEN_FAILED = (
    "A hidden check failed. You cannot see it, and it tests the objective with other cases than the visible checks. "
    "Make the work right in general."
)
NOT_FOUND = 127
NO_SUCH_FILE = r"(?:can't open file|Cannot find module) '(?=/)[^'\n]*/"  # Python and Node.js give its absolute path
NO_SUCH_TASK = re.compile(
    rf"(?:No module named |Missing script: \"?|No rule to make target ['`]|{NO_SUCH_FILE})([\w.:/-]+)"
)


def measured(
    claimed: Verdict,
    checks: Sequence[Check],
    restored: Sequence[str],
    unresolved: Sequence[str] = (),
    others: Sequence[str] = (),
) -> Verdict:
    """Met only if the verdict says so, every criterion and check passes, and the controller finds no gap of its own."""
    failing = [criterion for criterion in claimed.criteria if not criterion.passed]
    own = [*others, *(check_gap(check) for check in checks if not check.passed)]
    if restored:
        paths = named(restored)
        own.append(f"Protected paths were changed, and have been put back: {paths}. Do the work without touching them.")
    if unresolved:
        own.append(f"Conflicts are not resolved: {named(unresolved)}. Remove the markers and the versions set aside.")
    gaps = claimed.gaps or [f"Not met: {criterion.criterion}. {criterion.evidence}".strip() for criterion in failing]
    return claimed.model_copy(update={"met": claimed.met and not failing and not own, "gaps": [*own, *gaps]})


def from_report(report: Report) -> Verdict:
    """A quick round has no verifier."""
    return Verdict(met=report.done, gaps=[] if report.done else ["The task agent reported that it is not done."])


def check_gap(check: Check) -> str:
    if check.start_error:
        return f"The check `{check.command}` could not start, so it says nothing about the work. {check.start_error}"
    if check.note:
        outcome = f"does not count as passing. {check.note}"
    else:
        outcome = "timed out." if check.timed_out else f"failed with exit code {check.exit_code}."
    failing = f" Failing tests: {named(check.tests.failing)}." if check.tests and check.tests.failing else ""
    if check.still_failing:
        failing += f" Of those, these failed before the work too: {named(check.still_failing)}."
    end = check.gist[-OUTPUT_IN_GAP:]
    return f"The check `{check.command}` {outcome}{failing}" + (f" Its output ends:\n{end}" if end else "")


def set_up_gap(failure: str) -> str:
    return (
        "Files that the set-up depends on have changed, so the work must be measured on a fresh set-up, which gets "
        f"no secrets. Mend them, or put them back. The set-up command {failure}"
    )


def missing_command(checks: Sequence[Check]) -> str:
    """Says which check names a program or script that was there neither before the work nor after it, if one does."""
    for check in checks:
        if check.passed or not check.before or check.before.exit_code != check.exit_code:
            continue
        task = NO_SUCH_TASK.search(check.output)
        words = words_of(check.command) | words_of(check.command.replace("/", " "))
        if check.exit_code == NOT_FOUND or (task and words_of(task[1]) <= words):
            cause = check.start_error or f"There is no {task[1] if task else 'such program'}."
            return (
                f"The check `{check.command}` cannot run, and could not before the work. {cause}\n"
                "If it is mistyped, revise the goal's checks, or correct the board's. Else answer to go on."
            )
    return ""


def old_failures_question(tests: Sequence[str]) -> str:
    return (
        f"The verifier finds the objective met. The only tests that fail did so before the work too: {named(tests)}.\n"
        "A person can accept them as known on the goal's page, or send the goal back to mend them."
    )


def mask_gap(paths: Sequence[str]) -> str:
    return (
        f"A real secret was overwritten with [masked] in {named(paths)}. That text only stands for a secret that you "
        "are not shown. Put the original lines back, as from `git show HEAD:PATH`, and edit only the other lines. "
        "If the secret is meant to go, leave no [masked] in its place."
    )


def harness_gap(harness: Harness, checks: Sequence[Check]) -> str:
    changes = [change for change in harness.changes if not change.allowed]
    lost = [name for check in checks if check.needs_permission for name in check.lost]
    return (
        "The checks pass only with changes to the tests or to how they run: "
        f"{named([str(change) for change in changes])}."
        + (f" These tests are gone or skipped: {named(lost)}." if lost else "")
    )


def gaps_of(found: Judgement) -> list[str]:
    gaps = [check_gap(check) for check in found.checks if not check.passed]
    if not all(check.passed for check in found.hidden):
        gaps.append(HIDDEN_FAILED)
    return gaps


def gap_is_known(now: Sequence[Check], before: Sequence[Check]) -> bool:
    """Checks still fail, but fewer than before, so a verifier would only say the same."""
    return 0 < sum(not check.passed for check in now) < sum(not check.passed for check in before)
