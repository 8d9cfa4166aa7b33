"""Reads a folder of the plugin's files. Nothing here touches the database."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from django.utils.translation import gettext as _

from cybernetics.actions.boards import valid_checks
from cybernetics.errors import Invalid
from cybernetics.masking import Masker
from goals.exchange.files import Problems, checked, lines_of, parsed, text_of
from goals.exchange.lineages import Entry, lineages_of
from goals.exchange.records import BoardRecord, GoalRecord, Record, RelayRecord, RevisionRecord, RoundRecord
from goals.inputs import GoalInput

RELAY_LOG = "relay-log.jsonl"
ROUND_FILE = re.compile(r"round-(?P<goal>.+)-(?P<number>[0-9]+)\.json")

R = TypeVar("R", bound=Record)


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
        """The one that was saved last comes first."""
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
                    _add_revision(revision, entries[revision.successor])
        self._add_relay_log(boards)
        return sorted(boards, key=lambda board: -board.record.saved_at.timestamp() if board.record.saved_at else 0)

    def _board(self, path: Path) -> BoardFile:
        data = parsed(text_of(path))
        goals = data.get("goals") if isinstance(data, dict) else None
        record = checked(BoardRecord, data | {"goals": []} if isinstance(goals, list) else data, self.masker)
        if record.cybernetics:
            valid_checks(record.cybernetics.standing_checks)
        entries: dict[str, Entry] = {}
        for number, value in enumerate(goals or [], 1):
            where = _("%(file)s, goal %(number)s") % {"file": path.name, "number": number} + self._label(value)
            with self.problems.skipping(where):
                goal = checked(GoalRecord, value, self.masker)
                may_change = goal.cybernetics.may_change if goal.cybernetics else None
                GoalInput(checks=goal.checks, protect=goal.protect, may_change=may_change).checked(self.masker)
                if goal.goal_id in entries:
                    raise Invalid(_("An earlier goal of this board has the same id."))
                entries[goal.goal_id] = Entry(where, goal)
        return BoardFile(path.name, record, lineages_of(entries, self.problems), [])

    def _label(self, goal: Any) -> str:
        goal_id = goal.get("goalId") if isinstance(goal, dict) else None
        return f" ({self.masker.clean(goal_id)[:80]})" if isinstance(goal_id, str) else ""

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

    def _add_relay_log(self, boards: list[BoardFile]) -> None:
        by_session = {board.record.session_id: board for board in boards}
        for where, line in self._lines(self.path / RELAY_LOG, RelayRecord) if RELAY_LOG in self.names else []:
            if line.root in by_session:
                by_session[line.root].relay.append(line)
            else:
                self.problems.skip(where, _("Its root is no board that could be read."))

    def _lines(self, path: Path, kind: type[R]) -> list[tuple[str, R]]:
        records = []
        with self.problems.skipping(path.name):
            for where, line in lines_of(path):
                with self.problems.skipping(where):
                    records.append((where, checked(kind, parsed(line), self.masker)))
        return records


def _add_revision(revision: RevisionRecord, successors: list[Entry]) -> None:
    linked = [entry for entry in successors if entry.parent_id == revision.previous]
    if not linked:
        raise Invalid(_("No board that could be read has this goal as the successor of that one."))
    for entry in linked:
        if entry.revision not in (None, revision):
            raise Invalid(_("An earlier line already records this revision."))
        entry.revision = revision
