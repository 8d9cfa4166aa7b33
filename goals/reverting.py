"""Which rounds a goal's work is made of, taking one out of a snapshot, and naming what that leaves as it is."""

from collections.abc import Iterable
from typing import Any, cast

from django.db.models import Exists, OuterRef, QuerySet, Subquery
from django.utils.translation import gettext as _

from gate.snapshots import Diff, Snapshot, Store
from gate.snapshots.values import MAX_DIFF_IGNORED
from goals.models import Goal, Round, WorkspaceChange

UNDONE = Exists(WorkspaceChange.objects.filter(round=OuterRef("pk"), state=WorkspaceChange.State.DONE))
UNDONE_SINCE = Exists(
    WorkspaceChange.objects.filter(
        round__goal__lineage=OuterRef("lineage"),
        round__goal__created_at__lte=OuterRef("created_at"),
        state=WorkspaceChange.State.DONE,
        created_at__gt=Subquery(
            Round.objects.filter(goal=OuterRef(OuterRef("pk")), number=OuterRef(OuterRef("round_number"))).values(
                "settled_at"
            )
        ),
    )
)
"""Of a goal: some of its work was undone after its last round, so what that round proved is no longer there."""


def is_undone(goal: Goal) -> bool:
    return Goal.objects.filter(UNDONE_SINCE, pk=goal.pk).exists()


def without(round: Round, files: Snapshot, store: Store, *, outcome: Snapshot | None = None) -> Snapshot:
    """Returns the files less the round's edits. Overlaps raise MergeConflict, unless given its undo's `outcome`."""
    before, after, base = map(Snapshot.parse, (round.before, round.after, round.base))
    conflicts = round.conflicts or []
    if hasattr(round.goal.lineage, "delivery"):  # `base` lacks a colleague's commits, so it only replaces markers
        conflicts = [path for path in conflicts if b"<<<<<<< " in (store.read(before, path) or b"")]
    return store.revert(files, before=before, after=after, conflicts=conflicts, workspace=base, outcome=outcome)


def last_measured(goal: Goal) -> Round | None:
    """Returns the round whose files are the goal's work: its own last, or else that of the goal that it revises."""
    if own := goal.rounds.exclude(after="").last():
        return own
    earlier = Round.objects.filter(goal__lineage_id=goal.lineage_id, goal__created_at__lt=goal.created_at)
    last = earlier.exclude(after="").last() if goal.parent_id else None
    return last if last and since_confirmed(earlier, goal).filter(pk=last.pk).exists() else None


def rounds_of_work(goal: Goal, last: Round) -> QuerySet[Round]:
    """Returns the rounds that are in the diff which ends with `last`, oldest first."""
    copies = ["", *goal.lineage.landed, last.copy]
    rounds = Round.objects.filter(goal__lineage_id=goal.lineage_id, pk__lte=last.pk, copy__in=copies)
    return since_confirmed(rounds, goal).exclude(after="").defer("patch", "goal_diff").annotate(undone=UNDONE)


def left_to_undo(rounds: Iterable[Round]) -> list[Round]:
    """Returns those of `rounds_of_work` whose changes are not undone yet, newest first."""
    return [round for round in rounds if has_changes(round) and not cast(Any, round).undone][::-1]


def since_confirmed(rounds: QuerySet[Round], goal: Goal) -> QuerySet[Round]:
    """Leaves out the rounds up to the last confirmed predecessor, whose work this goal cannot show or undo."""
    confirmed = Goal.objects.filter(
        lineage_id=goal.lineage_id,
        confirmed_at__isnull=False,
        created_at__gte=OuterRef("goal__created_at"),
        created_at__lt=goal.created_at,
    )
    return rounds.filter(~Exists(confirmed))


def copy_holding(round: Round) -> str | None:
    """Returns the copy that holds the round's changes: "" once they are in the workspace, None if it was discarded."""
    lineage = round.goal.lineage
    if round.copy in ("", *lineage.landed):
        return ""
    return round.copy if round.copy == lineage.copy else None


def has_changes(round: Round) -> bool:
    return bool(round.changed_files or (round.diff or {}).get("attributes"))


def not_undone(round: Round) -> list[str]:
    """Returns a warning for each kind of change that an undo of this round cannot give back."""
    if not round.diff:
        return []
    diff = Diff.from_json(round.diff)
    kinds = [
        (_("Undo does not touch ignored paths: %(paths)s."), diff.ignored[:MAX_DIFF_IGNORED]),
        (_("Undo neither restores nor removes a repository's history: %(paths)s."), diff.repositories),
        (_("Undo does not give back hard links, owners or set-id bits: %(paths)s."), diff.ties),
    ]
    return [sentence % {"paths": ", ".join(paths)} for sentence, paths in kinds if paths]
