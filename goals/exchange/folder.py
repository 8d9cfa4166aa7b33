"""Reads a folder of the plugin's files into boards and their lineages. Nothing here touches the database."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from django.utils.translation import gettext as _

from cybernetics.actions.boards import valid_checks
from cybernetics.errors import Invalid
from cybernetics.masking import Masker
from goals.exchange.files import Problems, R, checked, lines_of, parsed, text_of
from goals.exchange.records import BoardRecord, GoalRecord, RelayRecord, RevisionRecord, RoundRecord
from goals.inputs import GoalInput

RELAY_LOG = "relay-log.jsonl"
ROUND_FILE = re.compile(r"round-(?P<goal>.+)-(?P<number>[0-9]+)\.json")


@dataclass
class Entry:
    """A goal, and all that the folder holds about it."""

    where: str
    goal: GoalRecord
    parent_id: str | None = None
    revision: RevisionRecord | None = None
    """The revision that made this goal, if it is a successor."""
    rounds: dict[int, RoundRecord] = field(default_factory=dict)


def lineages_of(entries: dict[str, Entry], problems: Problems) -> list[list[Entry]]:
    """A board's goals in lineages, each oldest first. Those in a fork, a loop or with a lost parent are skipped."""
    named_by = {entry.goal.superseded_by: goal_id for goal_id, entry in reversed(entries.items())}
    successors: dict[str, Entry] = {}
    for goal_id, entry in entries.items():
        # Either end may name the link. At a fork the parent's word counts, else the first goal's.
        entry.parent_id = entry.goal.parent_goal_id or named_by.get(goal_id)
        parent = entries.get(entry.parent_id or "")
        if parent and (parent.goal.goal_id not in successors or parent.goal.superseded_by == goal_id):
            successors[parent.goal.goal_id] = entry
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


@dataclass
class BoardFile:
    name: str
    record: BoardRecord
    lineages: list[list[Entry]]
    relay: list[RelayRecord]


class Folder:
    def __init__(self, path: Path, masker: Masker, problems: Problems) -> None:
        self.path, self.masker, self.problems = path, masker, problems
        try:
            self.names = sorted(each.name for each in path.iterdir())
        except OSError as error:
            raise Invalid(f"{path}: {error.strerror}") from None

    def named(self, prefix: str, suffix: str) -> list[Path]:
        return [self.path / name for name in self.names if name.startswith(prefix) and name.endswith(suffix)]

    def boards(self) -> list[BoardFile]:
        """Every board that can be read, with all that belongs to it. The one that was saved last comes first."""
        boards = []
        for path in self.named("board-", ".json"):
            with self.problems.skipping(path.name):
                boards.append(self._board(path))
        entries = defaultdict(list)
        for entry in (entry for board in boards for lineage in board.lineages for entry in lineage):
            entries[entry.goal.goal_id].append(entry)
        for path in self.named("round-", ".json"):
            with self.problems.skipping(path.name):
                self._add_round(path, entries)
        for path in self.named("revisions-", ".jsonl"):
            for where, revision in self._lines(path, RevisionRecord):
                with self.problems.skipping(where):
                    self._add_revision(revision, entries[revision.successor])
        by_session = {board.record.session_id: board for board in boards}
        for where, line in self._lines(self.path / RELAY_LOG, RelayRecord) if RELAY_LOG in self.names else []:
            if line.root in by_session:
                by_session[line.root].relay.append(line)
            else:
                self.problems.skip(where, _("Its root is no board that could be read."))
        return sorted(boards, key=lambda board: -board.record.saved_at.timestamp() if board.record.saved_at else 0)

    def _board(self, path: Path) -> BoardFile:
        data = parsed(text_of(path))
        goals = data.get("goals") if isinstance(data, dict) else None
        record = checked(BoardRecord, data | {"goals": []} if isinstance(goals, list) else data, self.masker)
        if record.cybernetics:
            valid_checks(record.cybernetics.standing_checks)
        entries: dict[str, Entry] = {}
        for number, value in enumerate(goals or [], 1):
            where = _("%(file)s, goal %(number)s") % {"file": path.name, "number": number}
            if isinstance(value, dict) and isinstance(value.get("goalId"), str):
                where += f" ({self.masker.clean(value['goalId'])[:80]})"
            with self.problems.skipping(where):
                goal = checked(GoalRecord, value, self.masker)
                may_change = goal.cybernetics.may_change if goal.cybernetics else None
                GoalInput(checks=goal.checks, protect=goal.protect, may_change=may_change).checked(self.masker)
                if goal.goal_id in entries:
                    raise Invalid(_("An earlier goal of this board has the same id."))
                entries[goal.goal_id] = Entry(where, goal)
        return BoardFile(path.name, record, lineages_of(entries, self.problems), [])

    def _add_round(self, path: Path, entries: dict[str, list[Entry]]) -> None:
        name = ROUND_FILE.fullmatch(path.name)
        if not name:
            raise Invalid(_("Its name does not give a goal and a round, as round-<goalId>-<N>.json does."))
        round = checked(RoundRecord, parsed(text_of(path)), self.masker)
        if str(round.round) != name["number"]:
            raise Invalid(_("It holds round %(round)s, which is not what its name says.") % {"round": round.round})
        if not entries[name["goal"]]:
            raise Invalid(_("Its goal is on no board that could be read."))
        for entry in entries[name["goal"]]:
            entry.rounds[round.round] = round

    def _add_revision(self, revision: RevisionRecord, successors: list[Entry]) -> None:
        linked = [entry for entry in successors if entry.parent_id == revision.previous]
        if not linked:
            raise Invalid(_("No board that could be read has this goal as the successor of that one."))
        for entry in linked:
            if entry.revision not in (None, revision):
                raise Invalid(_("An earlier line already records this revision."))
            entry.revision = revision

    def _lines(self, path: Path, kind: type[R]) -> list[tuple[str, R]]:
        records = []
        with self.problems.skipping(path.name):
            for where, line in lines_of(path):
                with self.problems.skipping(where):
                    records.append((where, checked(kind, parsed(line), self.masker)))
        return records
