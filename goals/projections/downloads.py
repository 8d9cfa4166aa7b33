"""What can be taken out of a goal: its screenshots, and its artifacts and patches with known secrets masked."""

from contextlib import suppress
from pathlib import PurePosixPath

from django.db.models import Q
from django.utils.translation import gettext as _

from cybernetics.errors import NotFound
from gate.snapshots import Diff, Snapshot, SnapshotError
from gate.snapshots.diffs import in_whole_lines
from gate.workspace import masker_of, store_of
from goals.models import Goal, Round, WorkspaceChange
from goals.reverting import last_measured, without


def artifact_bytes(round: Round, index: int) -> tuple[str, bytes]:
    """The file as it was when the round reported it."""
    copy = round.data_folder / "artifacts" / str(index)
    if not (0 <= index < len(round.artifacts) and round.artifacts[index]["file"] and copy.is_file()):
        raise NotFound(_("That round has no such file among its artifacts."))
    return PurePosixPath(round.artifacts[index]["path"]).name, masker_of(round.board).clean(copy.read_bytes())


def screenshot_bytes(round: Round, name: str) -> tuple[bytes, str]:
    """Returns the picture and its media type, which its name was given when it was decoded."""
    if name not in round.screenshots:
        raise NotFound(_("That round has no such screenshot."))
    return (round.screenshots_folder / name).read_bytes(), f"image/{name.rpartition('.')[2]}"


def goal_diff(round: Round) -> Diff | None:
    """Returns the lineage's work up to a goal's `last_measured` round, without what has been undone."""
    if round.diff is None:
        return None
    if undos := undos_since(round):
        with suppress(SnapshotError):  # past the retention period, only the stored diff is left
            remaining = store_of(round.board).diff(Snapshot.parse(round.base), _remaining(round, undos))
            return Diff.from_json(masker_of(round.board).clean(remaining.to_json()))
    return Diff.from_json(round.goal_diff or {**round.diff, "patch": round.patch})


def patch_bytes(goal: Goal, round: Round | None = None) -> bytes:
    """One round's patch or the goal's, whole and as `git apply` takes it."""
    last = round or last_measured(goal)
    if last is None or not last.after:
        raise NotFound(_("There is no patch: no change to the files was recorded."))
    start, undos = (last.before, []) if round else (last.base, undos_since(last))
    try:
        patch = b"".join(store_of(goal.board).patch(Snapshot.parse(start), _remaining(last, undos)))
    except SnapshotError:
        raise NotFound(_("The snapshots for this patch are no longer kept.")) from None
    return masker_of(goal.board).clean(in_whole_lines(patch))


def undos_since(last: Round) -> list[WorkspaceChange]:
    """Returns the undos since that round began, oldest first. Earlier ones are in its snapshots already."""
    in_its_diff = Round.objects.filter(
        Q(goal=last.goal) | Q(goal__lineage_id=last.goal.lineage_id, goal__confirmed_at=None), pk__lte=last.pk
    )
    since = last.started_at or last.goal.created_at
    undos = WorkspaceChange.objects.filter(
        round__in=in_its_diff, state=WorkspaceChange.State.DONE, created_at__gt=since
    )
    return list(undos.order_by("pk"))


def _remaining(last: Round, undos: list[WorkspaceChange]) -> Snapshot:
    files, store = Snapshot.parse(last.after), store_of(last.goal.board)
    for undo in undos:
        assert undo.round
        files = without(undo.round, files, store, outcome=Snapshot.parse(undo.target))
    return files
