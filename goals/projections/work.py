"""A goal's work as one diff, with that of the unconfirmed goals that it revises, and what it is based on."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from gate.proof.results import Part
from gate.workspace import repository_of
from goals import reverting
from goals.models import Goal, Round, Status, WorkspaceChange
from goals.projections.downloads import goal_diff, undos_since
from goals.projections.shapes import Json

NAMED_GOALS = 5
LINES_SENT_UNASKED = 500


def work_of(goal: Goal) -> Json:
    """Returns what the page shows of the goal's work, which is empty until a round has been measured."""
    last = reverting.last_measured(goal)
    if last is None:
        return {}
    of_work = reverting.rounds_of_work(goal, last).select_related("goal")
    rounds = list(of_work.only("number", "copy", "conflicts", "diff", "started_at", "created_at", "goal__title"))
    changing, to_undo = sum(map(reverting.has_changes, rounds)), reverting.left_to_undo(rounds)
    diff, copy, repository = goal_diff(last), reverting.copy_holding(last), repository_of(goal.board)
    based_at = _based_at([each for each in rounds if each.copy == last.copy])
    # A goal that is at work, or that another has taken over, has no last word on its files.
    is_settled = not goal.is_running and goal.status != Status.SUPERSEDED
    # After an undo, the diff is no longer the one that was measured.
    is_as_measured = not undos_since(last)
    parts = (last.proof or {}).get("parts", []) if is_as_measured else []
    return {
        "last": last,
        "diff": diff.to_json() if diff else None,
        "sides": (goal.board, last.base, last.after) if is_as_measured and last.base else None,
        "parts": [Part.model_validate(part) for part in parts],
        "is_long": diff is not None and diff.patch.count("\n") > LINES_SENT_UNASKED,
        "has_changes": bool(changing),  # undone or not
        "to_undo": to_undo,
        "undone_count": changing - len(to_undo),
        "not_undone": list(dict.fromkeys(sentence for round in to_undo for sentence in reverting.not_undone(round))),
        "predecessors": list(dict.fromkeys(round.goal for round in to_undo[::-1] if round.goal != goal)),
        "copy": copy,
        "is_discarded": copy is None and not goal.lineage.shelved,
        "can_be_undone": is_settled and to_undo and (copy or (copy == "" and not repository)),
        "in_a_repository": bool(repository),
        "based_at": based_at,
        "built_on": _built_on(goal, based_at) if based_at and not repository else [],
    }


def _based_at(rounds: list[Round]) -> datetime | None:
    """Returns when the copy of these rounds was made, or last took in others' work."""
    if not rounds:
        return None
    round = next((each for each in rounds[::-1] if each.conflicts is not None), rounds[0])
    return round.started_at or round.created_at


def _built_on(goal: Goal, based_at: datetime) -> QuerySet[Goal]:
    """Returns the other goals whose edits were in the workspace at that time, and that nobody has confirmed."""
    undone = WorkspaceChange.objects.filter(
        round=OuterRef("pk"), state=WorkspaceChange.State.DONE, created_at__lt=based_at
    )
    confirmed = Goal.objects.filter(lineage=OuterRef("goal__lineage"), confirmed_at__gt=OuterRef("created_at"))
    landed = WorkspaceChange.objects.filter(
        goal__lineage=OuterRef("goal__lineage"),
        kind=WorkspaceChange.Kind.MERGE,
        state=WorkspaceChange.State.DONE,
        created_at__range=(OuterRef("created_at"), based_at),
    )
    edits = Round.objects.filter(
        Exists(landed) | Q(copy=""),
        ~Exists(undone),
        ~Exists(confirmed),
        goal__lineage=OuterRef("lineage"),
        diff__totalFiles__gt=0,
        started_at__lt=based_at,
    )
    unconfirmed = [status for status in Status if status not in (Status.CONFIRMED, Status.SUPERSEDED)]
    others = goal.board.goals.filter(Exists(edits), status__in=unconfirmed)
    return others.exclude(lineage=goal.lineage_id).order_by("-updated_at")[:NAMED_GOALS]
