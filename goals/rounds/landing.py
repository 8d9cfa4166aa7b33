"""What becomes of a met round's work with no person involved: it lands, or becomes a commit, or waits in its copy."""

from contextlib import suppress

from django.utils.translation import gettext_noop

from cybernetics.access import CONTROLLER
from cybernetics.errors import Conflict, Interrupted
from gate.models import Repository
from gate.snapshots import MergeConflict, Snapshot
from gate.snapshots.patterns import matches_any
from gate.snapshots.values import printable
from gate.workspace import repository_of
from goals.actions import changes, landing
from goals.actions.scheduling import landing_waits_for
from goals.models import Goal, Round, Status, WorkspaceChange
from goals.rounds import branches, copies, set_up
from goals.rounds.context import Parked, RoundContext, RoundFailed

MOST_TRIES_TO_LAND = 3

CHANGED_HARNESS = gettext_noop(
    "The work changed existing tests, or how they run, so it lands only when a person confirms it."
)
CHANGED_SET_UP = gettext_noop(
    "The work changed what the set-up runs with the board’s secrets, so it lands only when a person confirms it."
)
KEEPS_MOVING = gettext_noop("The workspace keeps changing, so the work lands only when a person confirms it.")
TOO_LARGE = "The files are too many or too large for a snapshot, so they cannot be merged or committed."
REVEALS = "The work stops ignoring files of the workspace, so it lands only when a person confirms it: {}."
CONFLICTS = "The work has not landed, since it conflicts with the workspace in: {}. A round can resolve that."


def land(context: RoundContext) -> None:
    """Lands or commits the work. A copy that has fallen behind takes in others' work, and is measured again."""
    round, lineage = context.round, context.goal.lineage
    if round.is_quick or not lineage.copy:
        return
    if not round.after:
        raise RoundFailed(TOO_LARGE)
    if context.delivery:
        _commit(context)
    elif lineage.isolated:
        return
    elif not landing.has_work(round):
        _drop_copy(context)
    elif _changes_the_harness(round):
        context.save_progress(not_landed=CHANGED_HARNESS)
    elif set_up.could_leak_secrets(context):
        context.save_progress(not_landed=CHANGED_SET_UP)
    else:
        try:
            _merge(context)
        except MergeConflict as conflict:
            context.save_progress(not_landed=CONFLICTS.format(changes.named(conflict.paths)))
        except Conflict as error:
            context.save_progress(not_landed=f"The work has not landed. {error}")


def _changes_the_harness(round: Round) -> bool:
    """Whether the work changed existing tests, their settings or a check's own script, beyond its `mayChange`."""
    goal = round.goal
    results = [*round.checks, *goal.hidden_checks.values_list("result", flat=True)]
    graders = [path for result in results if result for path in result.get("graders", [])]
    # The map sees more closely than `keeps_tests` does, for example a new test that replaces an old one of its name.
    extended = {each.path for each in round.found_harness.changes if each.keeps_tests and not each.allowed}
    parts = round.found_proof.parts if round.found_proof else []
    if any(part.state == "harness" and part.path in extended for part in parts):
        return True
    return round.found_harness.changes_existing or not all(matches_any(path, goal.may_change) for path in graders)


def _commit(context: RoundContext) -> None:
    repository = repository_of(context.board)
    if repository and (repository.deliver_on == Repository.DeliverOn.MET or context.board.auto_confirm):
        with suppress(MergeConflict):  # the pull request shows the conflict, and a revision resolves it
            if _catch_up(context):
                return
    branches.commit_result(context)


def _drop_copy(context: RoundContext) -> None:
    warnings = landing.left_behind(context.round, None)
    with context.lease.writing():
        for warning in warnings:
            context.warn(warning)
        landing.release_copy(context.goal.lineage, has_landed=True)
    if not warnings:
        landing.remove_copy(context.board, context.round.copy)


def _merge(context: RoundContext) -> None:
    round, lineage = context.round, context.goal.lineage
    if not (merge := _begin_merge(context)):
        return
    with changes.holding(merge):
        workspace = context.store.snapshot(context.board.workspace)
        if not context.store.edits(Snapshot.parse(lineage.copy_base), workspace):
            if revealed := _ignored_no_more(context):
                context.save_progress(not_landed=REVEALS.format(changes.named(revealed)))
                return
            for warning in landing.left_behind(round, workspace):
                context.warn(warning)
            landing.land(merge, round, workspace)
            return
    if not _catch_up(context):
        context.save_progress(not_landed=KEEPS_MOVING)


def _ignored_no_more(context: RoundContext) -> list[str]:
    """Returns the work's new files that the workspace already has. Ignoring may be all that keeps them private."""
    edits = context.store.edits(Snapshot.parse(context.goal.lineage.copy_base), Snapshot.parse(context.round.after))
    added = (edit.path for edit in edits if not edit.before)
    return [printable(path) for path in added if (context.board.workspace / path).is_file()]


def _begin_merge(context: RoundContext) -> changes.Change | None:
    """Parks the round while another lands, so that of many goals that end together each catches up only once.

    Returns None if the goal has been superseded: its successor goes on in the copy.
    """
    round = context.round
    with context.lease.writing():
        if context.lease.stop_requested:
            raise Interrupted
        if Goal.objects.filter(pk=round.goal_id, status=Status.SUPERSEDED).exists():
            return None
        waits_for = landing_waits_for(round)
        context.save(is_landing=True)
        if not waits_for:
            return changes.begin(context.board, WorkspaceChange.Kind.MERGE, actor=CONTROLLER, goal=context.goal)
        context.save(state=Round.State.BLOCKED, lease_until=None, waits_for=waits_for)
    raise Parked


def _catch_up(context: RoundContext) -> bool:
    if context.round.so_far.catch_ups >= MOST_TRIES_TO_LAND:
        return False
    return copies.take_in(context, only_if_clean=True)
