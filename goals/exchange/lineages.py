"""Puts a board's goals in lineages. A file can say what the database cannot: a fork, a loop, a lost parent."""

from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from goals.exchange.files import Problems
from goals.exchange.records import GoalRecord, RevisionRecord, RoundRecord


@dataclass
class Entry:
    """A goal, and all that the folder holds about it."""

    where: str
    goal: GoalRecord
    parent_id: str | None = None
    revision: RevisionRecord | None = None
    """The one that made it."""
    rounds: dict[int, RoundRecord] = field(default_factory=dict)


def lineages_of(entries: dict[str, Entry], problems: Problems) -> list[list[Entry]]:
    """Each is oldest first. A goal that no first goal leads to is named and left out."""
    successors = _successors(entries)
    lineages = [[entry] for entry in entries.values() if not entry.parent_id]
    for lineage in lineages:
        while successor := successors.get(lineage[-1].goal.goal_id):
            lineage.append(successor)
    placed = {entry.goal.goal_id for lineage in lineages for entry in lineage}
    for goal_id, entry in entries.items():
        if goal_id in placed:
            continue
        if entry.parent_id not in entries:
            cause = _("Its parent %(parent)s is missing. Without parentGoalId it would start a lineage of its own.")
        elif entry.parent_id in placed:
            cause = _("Its parent %(parent)s has another successor, and a lineage cannot fork.")
        else:
            cause = _("Its lineage loops, or breaks off, at or before its parent %(parent)s.")
        problems.skip(entry.where, cause % {"parent": str(entry.parent_id)[:80]})
    return lineages


def _successors(entries: dict[str, Entry]) -> dict[str, Entry]:
    """By parent. Either end may name the link; at a fork, the parent's word counts, else the first goal's."""
    named_by = {entry.goal.superseded_by: goal_id for goal_id, entry in reversed(entries.items())}
    successors: dict[str, Entry] = {}
    for goal_id, entry in entries.items():
        entry.parent_id = entry.goal.parent_goal_id or named_by.get(goal_id)
        parent = entries.get(entry.parent_id or "")
        if parent and (parent.goal.goal_id not in successors or parent.goal.superseded_by == goal_id):
            successors[parent.goal.goal_id] = entry
    return successors
