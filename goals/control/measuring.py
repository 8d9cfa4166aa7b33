"""Sets the controller's own measurements over a model's verdict."""

from collections.abc import Sequence

from goals.control.results import Check, Report, Verdict

OUTPUT_IN_GAP = 1200
PATHS_IN_GAP = 30


def measured(claimed: Verdict, checks: Sequence[Check], restored: Sequence[str]) -> Verdict:
    """Met only if the verdict says so, every criterion and check passes, and nothing protected changed."""
    failing = [criterion for criterion in claimed.criteria if not criterion.passed]
    own = [check_gap(check) for check in checks if not check.passed]
    if restored:
        named = ", ".join(restored[:PATHS_IN_GAP]) + (" and more" if len(restored) > PATHS_IN_GAP else "")
        own.append(f"Protected paths were changed, and have been put back: {named}. Do the work without touching them.")
    gaps = claimed.gaps or [f"Not met: {criterion.criterion}. {criterion.evidence}".strip() for criterion in failing]
    return claimed.model_copy(update={"met": claimed.met and not failing and not own, "gaps": [*own, *gaps]})


def from_report(report: Report) -> Verdict:
    """A quick round has no verifier."""
    return Verdict(met=report.done, gaps=[] if report.done else ["The task agent reported that it is not done."])


def check_gap(check: Check) -> str:
    if check.start_error:
        return f"The check `{check.command}` could not start, so it says nothing about the work. {check.start_error}"
    outcome = "timed out" if check.timed_out else f"failed with exit code {check.exit_code}"
    end = check.output.strip()[-OUTPUT_IN_GAP:]
    return f"The check `{check.command}` {outcome}." + (f" Its output ends:\n{end}" if end else "")


def gap_is_known(now: Sequence[Check], before: Sequence[Check]) -> bool:
    """Checks still fail, but fewer than before, so a verifier would only say the same."""
    return 0 < sum(not check.passed for check in now) < sum(not check.passed for check in before)
