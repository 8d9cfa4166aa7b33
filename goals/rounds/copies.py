"""The copy that a full goal works in: making it, and taking in what others have done since."""

from contextlib import suppress
from dataclasses import replace

from cybernetics.jobs.connections import release_connection
from gate.snapshots import Snapshot, SnapshotError, WorkspaceTooLarge
from gate.workspace import make_copy, repository_of
from goals.models import Round
from goals.models.goals import folder_of
from goals.models.rounds import Incoming
from goals.reverting import since_confirmed
from goals.rounds import branches, snapshots
from goals.rounds.context import RoundContext, RoundFailed

OF_ITS_OWN_ACCORD = (Round.Kind.WORK, Round.Kind.STRENGTHEN)


class TooLargeToCopy(Exception):
    """The message states the limit."""


def provide(context: RoundContext) -> None:
    """Gives the round its folder, with `base` and `before`. Every worker that claims the round calls this first."""
    round, lineage, board = context.round, context.goal.lineage, context.board
    repository = repository_of(board)
    if repository and not repository.head:
        branches.fetch(context, repository)
    if not board.workspace.is_dir():
        raise RoundFailed(f"The workspace {board.workspace} does not exist.")
    if round.copy in lineage.landed:
        return  # its worker died between landing the work and settling the round
    if round.is_quick or lineage.in_place:
        context.save(copy=lineage.copy)
    elif not lineage.copy:
        _make(context)
    elif round.so_far.incoming:
        _merge_into_copy(context, Incoming(**round.so_far.incoming))
    elif not round.before:
        context.save(copy=lineage.copy)
        last = context.earlier_rounds().filter(copy=lineage.copy).exclude(base="").last()
        base = round.base or (last.base if last else lineage.copy_base)
        context.save(base=base, before=str(snapshots.take(context) or base))


def bring_up_to_date(context: RoundContext) -> None:
    """Takes in others' work before a round, unless the goal merely goes on from its last round."""
    round, delivery = context.round, context.delivery
    was_driven = round.number == context.goal.driven_at_round or round.kind not in OF_ITS_OWN_ACCORD
    is_fresh = context.has_new_copy and not (delivery and delivery.tip)
    if was_driven and round.before and round.conflicts is None and not is_fresh:
        with suppress(WorkspaceTooLarge):  # the task agent can remove what made it so
            take_in(context)


def bring_back_shelved_work(context: RoundContext) -> None:
    """Merges the work of a removed copy into the new one. Call it after the set-up, which must not run that work."""
    round, lineage, store = context.round, context.goal.lineage, context.store
    if not (lineage.shelved and round.before):
        return
    release_connection()
    shared, kept = map(Snapshot.parse, lineage.shelved)
    now = store.snapshot(round.folder)
    work = Snapshot(kept.tree, now.ignored)
    store.apply(round.folder, current=now, target=work)
    conflicts = store.absorb(round.folder, base=shared, ours=Snapshot.parse(round.before), theirs=work)
    with context.lease.writing():
        lineage.shelved = []
        lineage.save(update_fields=["shelved"])
        context.save(conflicts=[*(round.conflicts or []), *conflicts])


def take_in(context: RoundContext, *, only_if_clean: bool = False) -> bool:
    """Merges into the copy what has changed in the workspace or the followed branch. Returns whether anything had.

    Conflicts are left in the copy for the task agent. With `only_if_clean` they raise MergeConflict instead.
    """
    round, store = context.round, context.store
    release_connection()
    if repository := repository_of(context.board):
        incoming = branches.incoming(context, repository)
    else:
        incoming = _incoming_from_workspace(context)
    if incoming is None:
        return False
    copy = store.snapshot(round.folder)
    if only_if_clean:
        store.plan(base=Snapshot.parse(incoming.shared), ours=Snapshot.parse(incoming.files), theirs=copy)
    incoming = replace(incoming, copy=str(copy))
    context.save_progress(incoming=vars(incoming))  # stored first, so that another worker can finish the merge
    _merge_into_copy(context, incoming)
    return True


def moved(context: RoundContext, files: str, old: Snapshot, new: Snapshot) -> str:
    """Returns the snapshot `files` with the change from `old` to `new`, which wins where the two overlap."""
    return str(context.store.plan(base=old, ours=Snapshot.parse(files), theirs=new, on_conflict=new))


def _make(context: RoundContext) -> None:
    round, lineage = context.round, context.goal.lineage
    name = f"{round.goal_id}-{round.number}"
    folder, commits = folder_of(context.board, name), {}
    context.save()  # a worker that has lost the round must not touch its files
    checks = context.checks_landed_in_plan()
    if repository := repository_of(context.board):
        commits = branches.check_out(context, repository, folder)
    else:
        release_connection()
        try:
            make_copy(context.board, folder, protect=context.goal.protect)
        except WorkspaceTooLarge as error:
            raise (RoundFailed if context.delivery else TooLargeToCopy)(str(error)) from None
        if context.delivery:
            commits = branches.reset_to_last_commit(context, folder)
    files = context.store.snapshot(folder)
    if commits:  # the work is measured against the followed branch, so that the proof is of the whole pull request
        base = Snapshot.parse(branches.files_at(context, commits["start"], known=commits["base"], files=files))
        before = files
    else:
        base, before = _without_landed_work(context, files)
    with context.lease.writing():
        if context.delivery:
            context.delivery.change(**commits)
        lineage.copy, lineage.copy_base, lineage.plan_checks = name, str(files), checks
        lineage.save(update_fields=["copy", "copy_base", "plan_checks"])
        context.save_goal(ignored_harness="")
        context.save(copy=name, base=str(base), before=str(before))
        if round.report is None:
            context.save(after="")
        else:
            snapshots.measure_again(context, snapshots.differences(context, files))


def _without_landed_work(context: RoundContext, files: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Returns the `base` and the `before` of a new copy, which holds whatever the lineage has in the workspace."""
    round, lineage = context.round, context.goal.lineage
    landed = Round.objects.filter(goal__lineage=lineage, copy__in=["", *lineage.landed]).exclude(base="")
    last = since_confirmed(landed, context.goal).defer("patch", "goal_diff").last()
    if last is None:
        return files, files
    work = Snapshot.parse(last.after) if last.after else files

    def back_to(earlier: str) -> Snapshot:
        """Where someone has edited the same lines since, those lines are theirs."""
        return context.store.plan(base=work, ours=files, theirs=Snapshot.parse(earlier), on_conflict=files)

    try:
        return back_to(last.base), back_to(round.before) if round.before else files
    except SnapshotError:  # past the retention period, the work counts as the workspace's own
        return files, files


def _incoming_from_workspace(context: RoundContext) -> Incoming | None:
    round, store = context.round, context.store
    if context.delivery:
        return None  # `run --branch` keeps to the commit that it started from
    shared, checks = Snapshot.parse(context.goal.lineage.copy_base), context.checks_landed_in_plan()
    in_the_way = []
    if round.kind == Round.Kind.RESOLVE:
        # An ignored file where the work has a new one has to be in the snapshot, to count as a conflict.
        in_the_way = [edit.path for edit in store.edits(shared, Snapshot.parse(round.before)) if not edit.before]
    workspace = store.snapshot(context.board.workspace, include=in_the_way)
    if not store.edits(shared, workspace):
        return None
    files = replace(workspace, ignored=shared.ignored)
    return Incoming(str(shared), str(files), base=moved(context, round.base, shared, files), checks=checks)


def _merge_into_copy(context: RoundContext, incoming: Incoming) -> None:
    round, lineage = context.round, context.goal.lineage
    shared, files, copy = map(Snapshot.parse, (incoming.shared, incoming.files, incoming.copy))
    release_connection()
    conflicts = context.store.absorb(round.folder, base=shared, ours=files, theirs=copy)
    if incoming.commits:
        branches.replace_history(context, incoming.commits["base"])
    # Others' work is none of this round's, and neither are the markers of a conflict.
    before = moved(context, round.before, shared, files)
    merged = context.store.snapshot(round.folder) if round.report is not None else None
    with context.lease.writing():
        if context.delivery:
            context.delivery.change(**incoming.commits)
        lineage.copy_base, lineage.plan_checks = incoming.files, incoming.checks
        lineage.save(update_fields=["copy_base", "plan_checks"])
        context.save(base=incoming.base, before=before, conflicts=[*(round.conflicts or []), *conflicts])
        context.save_progress(incoming={})
        if merged:
            snapshots.measure_again(context, snapshots.differences(context, merged))
