"""The one round in which met work gets the tests that it lacks. If that makes things worse, the earlier work stands."""

import logging
from collections.abc import Callable
from typing import Any, get_args

from django.utils.translation import gettext_noop

from gate.proof.results import Level
from gate.removal import remove_tree
from gate.snapshots import Snapshot
from gate.snapshots.summaries import not_installed
from goals.control.results import Report
from goals.models import Round
from goals.rounds import snapshots
from goals.rounds.context import NO_FAILURES, RoundContext

logger = logging.getLogger(__name__)

UNFINISHED = gettext_noop("The round to strengthen the tests could not finish, so the earlier result stands.")
UNMET = gettext_noop("The round to strengthen the tests was not met, so the earlier result stands.")
CHANGED_HARNESS = gettext_noop("The round to strengthen the tests changed existing ones, so the earlier result stands.")
WORSE = gettext_noop("The round to strengthen the tests left more in doubt, so the earlier result stands.")


def is_due(context: RoundContext) -> bool:
    """Whether this met round is followed by one to strengthen, if the limits on rounds leave room."""
    round = context.round
    if round.kind != Round.Kind.WORK or round.single or round.is_landing or not context.settings.strengthen:
        return False
    if context.board.is_demo:  # its model has no script for that, and leaves a line to read on purpose
        return False
    had = context.earlier_rounds().filter(kind=Round.Kind.STRENGTHEN, goal__objective=context.goal.objective)
    return bool(round.untested_code) and any(check.tests for check in round.results) and not had.exists()


def joined_with_earlier(context: RoundContext, own: Report) -> dict[str, Any]:
    """Returns the fields that make it a report of the whole work, since only the latest is read."""
    earlier = context.previous_round
    artifacts = [path for path in earlier.workspace_artifacts if (context.round.folder / path).exists()]
    return {
        "summary": "\n\n".join(dict.fromkeys([Report.model_validate(earlier.report).summary, own.summary])),
        "artifacts": list(dict.fromkeys([*artifacts, *own.artifacts])),
        "question": "",  # it must not hold up work that is met, so it stands beside the result instead
        "leftUndone": list(dict.fromkeys(filter(None, [*earlier.left_undone, *own.left_undone, own.question.strip()]))),
    }


def try_stage(context: RoundContext, stage: Callable[[RoundContext], None]) -> None:
    """Runs the next stage, or goes back to the earlier files if this round can no longer be an improvement."""
    setback = context.round.so_far.setback or _setback(context.round, context.previous_round)
    if not setback:
        try:
            stage(context)
            return
        except NO_FAILURES:
            raise
        except Exception as error:
            logger.warning("%s could not finish: %s", context.round, context.masker.clean(repr(error)))
            setback = UNFINISHED
    context.save_progress(setback=setback)  # stored first, so that another worker goes back too
    _go_back(context)


def _setback(round: Round, earlier: Round) -> str:
    """Returns why this round is no improvement on the earlier one, or "" if it still may be."""
    verdict = round.verdict
    if round.failing_checks or (verdict and (not verdict["met"] or verdict["goalItselfQuestionable"])):
        return UNMET
    if _rewritten(round) - _rewritten(earlier):
        return CHANGED_HARNESS
    now, before = round.found_proof, earlier.found_proof
    if not (now and before and before.lines):
        return ""
    levels = get_args(Level)
    is_weaker = levels.index(now.level) < levels.index(before.level) or round.warnings != earlier.warnings
    return WORSE if is_weaker or not now.lines or now.lines.to_read > before.lines.to_read else ""


def _rewritten(round: Round) -> set[str]:
    return {change.path for change in round.found_harness.to_read if not change.keeps_tests}


def _go_back(context: RoundContext) -> None:
    """Puts the earlier files back, and returns to the checks, where all that was found of those files still holds."""
    round, earlier, store = context.round, context.previous_round, context.store
    if round.at_work:
        context.save(**snapshots.end_work(context))
    now, target = store.snapshot(round.folder), Snapshot.parse(earlier.after)
    store.apply(round.folder, current=now, target=target)
    ignored = store.diff(target, store.snapshot(round.folder)).ignored_paths
    for path in not_installed(ignored):
        if ignored[path] == "added":
            remove_tree(round.folder / path)
    remove_tree(round.screenshots_folder)
    snapshots.record_work(context, earlier.workspace_artifacts)
    report = (earlier.report or {}) | {"nextStepThoughts": [], "leftUndone": round.left_undone or earlier.left_undone}
    with context.lease.writing():
        context.save(report=report, warnings=earlier.warnings, restored=[])
        context.save_progress(went_back=True)
        snapshots.drop_measurement(context)
