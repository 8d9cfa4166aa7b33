"""Taking one round's changes out of a snapshot, and naming what that leaves as it is."""

from django.utils.translation import gettext as _

from gate.snapshots import Diff, Snapshot, Store
from gate.snapshots.values import MAX_DIFF_IGNORED
from goals.models import Round


def without(round: Round, files: Snapshot, store: Store, *, outcome: Snapshot | None = None) -> Snapshot:
    """Raises MergeConflict if later edits overlap the round's, unless given the `outcome` of its undo."""
    before, after, base = map(Snapshot.parse, (round.before, round.after, round.base))
    conflicts = round.conflicts or ()
    return store.revert(files, before=before, after=after, conflicts=conflicts, workspace=base, outcome=outcome)


def has_changes(round: Round) -> bool:
    return bool(round.changed_files or (round.diff or {}).get("attributes"))


def not_undone(round: Round) -> list[str]:
    """What an undo of this round cannot give back."""
    if not round.diff:
        return []
    diff = Diff.from_json(round.diff)
    kinds = [
        (_("Undo leaves ignored paths as the round left them: %(paths)s."), diff.ignored[:MAX_DIFF_IGNORED]),
        (_("Undo neither restores nor removes a repository's history: %(paths)s."), diff.repositories),
        (_("Undo does not give back hard links, owners or set-id bits: %(paths)s."), diff.ties),
    ]
    return [sentence % {"paths": ", ".join(paths)} for sentence, paths in kinds if paths]
