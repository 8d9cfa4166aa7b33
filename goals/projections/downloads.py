"""What can be taken out of a goal: its artifacts and its patches."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from django.db.models import Q
from django.utils.translation import gettext as _

from cybernetics.errors import NotFound
from gate.snapshots import Diff, MergeConflict, Snapshot, SnapshotError
from gate.workspace import store_of
from goals.models import Goal, Round, WorkspaceChange
from goals.rounds.reverting import without


def artifact_bytes(round: Round, index: int) -> tuple[str, bytes]:
    """The file as it was when the round reported it."""
    copy = round.data_folder / "artifacts" / str(index)
    if not (0 <= index < len(round.artifacts) and round.artifacts[index]["file"] and copy.is_file()):
        raise NotFound(_("That round has no such file among its artifacts."))
    return PurePosixPath(round.artifacts[index]["path"]).name, copy.read_bytes()


def goal_diff(goal: Goal) -> Diff | None:
    """All of the goal's work that has not been undone, with that of the unconfirmed goals that it revises."""
    round = _last_measured(goal)
    if round is None or round.diff is None:
        return None
    if undone := _undone_since(round):
        with suppress(SnapshotError):  # past the retention period, only the stored diff is left
            return store_of(goal.board).diff(Snapshot.parse(round.base), _remaining(round, undone))
    return Diff.from_json(round.goal_diff or {**round.diff, "patch": round.patch})


def patch_chunks(goal: Goal, round: Round | None = None) -> Iterator[bytes]:
    """One round's patch or the goal's, whole and as `git apply` takes it."""
    last = round or _last_measured(goal)
    if last is None or not last.after:
        raise NotFound(_("There is no patch: no change to the files was recorded."))
    start, undone = (last.before, []) if round else (last.base, _undone_since(last))
    try:
        return iter(list(store_of(goal.board).patch(Snapshot.parse(start), _remaining(last, undone))))
    except SnapshotError:
        raise NotFound(_("The snapshots for this patch are no longer kept.")) from None


def _last_measured(goal: Goal) -> Round | None:
    return goal.rounds.exclude(after="").last()


def _undone_since(last: Round) -> list[Round]:
    """In the order of their undoing. Earlier undos are in the last round's snapshots already."""
    in_its_diff = Round.objects.filter(
        Q(goal=last.goal) | Q(goal__lineage_id=last.goal.lineage_id, goal__confirmed_at=None), pk__lte=last.pk
    )
    since = last.started_at or last.goal.created_at
    undone = in_its_diff.filter(undos__state=WorkspaceChange.State.DONE, undos__created_at__gt=since)
    return list(undone.only("before", "after", "base", "conflicts").order_by("undos__pk"))


def _remaining(last: Round, undone: list[Round]) -> Snapshot:
    files = Snapshot.parse(last.after)
    for round in undone:
        with suppress(MergeConflict):
            files = without(round, files, store_of(last.goal.board))
    return files
