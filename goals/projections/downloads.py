"""What can be taken out of a goal: its artifacts and its patches."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from django.utils.translation import gettext as _

from cybernetics.errors import NotFound
from gate.snapshots import Diff, FileChange, Snapshot, SnapshotError
from gate.workspace import store_of
from goals.models import Goal, Round


def artifact_bytes(round: Round, index: int) -> tuple[str, bytes]:
    """The file as it was when the round reported it."""
    copy = round.data_folder / "artifacts" / str(index)
    if not (0 <= index < len(round.artifacts) and round.artifacts[index]["file"] and copy.is_file()):
        raise NotFound(_("That round has no such file among its artifacts."))
    return PurePosixPath(round.artifacts[index]["path"]).name, copy.read_bytes()


def goal_diff(goal: Goal) -> Diff | None:
    """All of the goal's work as of its last measured round, with that of the unconfirmed goals that it revises."""
    round = _last_measured(goal)
    if round is None or round.diff is None:
        return None
    stored = round.goal_diff or {**round.diff, "patch": round.patch}
    return Diff(
        files=[FileChange(**change) for change in stored["files"]],
        ignored=stored["ignored"],
        patch=stored["patch"],
        truncated=stored["truncated"],
        total_files=stored["totalFiles"],
        total_ignored=stored["totalIgnored"],
    )


def patch_chunks(goal: Goal, round: Round | None = None) -> Iterator[bytes]:
    """One round's patch or the goal's, whole and as `git apply` takes it."""
    last = round or _last_measured(goal)
    if last is None or not last.after:
        raise NotFound(_("There is no patch: no change to the files was recorded."))
    start = last.before if round else last.base
    try:
        return iter(list(store_of(goal.board).patch(Snapshot.parse(start), Snapshot.parse(last.after))))
    except SnapshotError:
        raise NotFound(_("The snapshots for this patch are no longer kept.")) from None


def _last_measured(goal: Goal) -> Round | None:
    return goal.rounds.exclude(after="").last()
