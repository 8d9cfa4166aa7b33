"""Taking one round's changes out of a snapshot."""

from gate.snapshots import Snapshot, Store
from goals.models import Round


def without(round: Round, files: Snapshot, store: Store) -> Snapshot:
    """Raises MergeConflict if later edits overlap the round's."""
    start = Snapshot.parse(round.before)
    if round.conflicts:
        # It began with conflict markers, which were never anyone's work.
        start = store.resolved(start, round.conflicts, ours=Snapshot.parse(round.base))
    return store.plan(base=Snapshot.parse(round.after), ours=files, theirs=start)
