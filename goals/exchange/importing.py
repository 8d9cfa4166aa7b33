"""Brings a folder of the plugin's files into an organisation.

It only ever adds what is not here yet, a lineage at a time, so it holds no lock for long and can be run again
after a crash or once a broken file is mended.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right, authorise
from cybernetics.actions.boards import create_board, set_privacy, update_board
from cybernetics.actions.config import update_settings
from cybernetics.audit import changing, record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Invalid
from cybernetics.masking import Masker
from cybernetics.models import Board, Organisation
from goals.actions.order import require_possible
from goals.actions.start import title_from
from goals.exchange import rows
from goals.exchange.files import Problems
from goals.exchange.folder import BoardFile, Entry, Folder
from goals.exchange.patch import PATCH_FILE, read_settings
from goals.exchange.records import milliseconds
from goals.models import Goal, Lineage, Proposal, Revision, Round, Status
from relay.models import RelayDecision

BOARD_IMPORTED = "board.imported"
# A board's id also names its audit chain, and `org-…` are the organisations' chains.
BOARD_ID = re.compile(r"(?!org-)[A-Za-z0-9][A-Za-z0-9_-]{0,31}")


@dataclass
class Imported:
    boards: list[Board] = field(default_factory=list)
    added: Counter[str] = field(default_factory=Counter)
    """By kind: boards, goals, rounds, revisions and relay decisions."""
    settings: list[str] = field(default_factory=list)
    """The keys that changed."""
    problems: Problems = field(default_factory=Problems)


def import_folder(
    organisation: Organisation, path: Path, *, actor: Actor, patch: Path | None = None, workspace: Path | None = None
) -> Imported:
    """Only the operator may, since it reads the server's disk. `workspace` goes to the board that was saved last."""
    authorise(actor, organisation.pk, Right.OPERATE)
    result, masker = Imported(), Masker.of(organisation.pk)
    folder = Folder(path, masker, result.problems)
    if patch and not patch.is_file():
        raise Invalid(_("“%(path)s” is not a file.") % {"path": patch})
    patch = patch or (path / PATCH_FILE if PATCH_FILE in folder.names else None)
    files = folder.boards()
    if not (files or patch or result.problems.lines):
        raise Invalid(_("“%(path)s” has no board-<id>.json. Give the .cybernetics folder itself.") % {"path": path})
    for file in files:
        board = _board_for(organisation, file, workspace if file is files[0] else None, actor, result)
        with result.problems.skipping(file.name):
            BoardImport(board, file.record.saved_at or timezone.now(), actor, result).add(file)
    if patch:
        before = settings_of(organisation.pk).model_dump()
        after = update_settings(organisation, read_settings(patch, masker, result.problems), actor=actor).model_dump()
        result.settings = [key for key in after if after[key] != before[key]]
    return result


def _board_for(
    organisation: Organisation, file: BoardFile, workspace: Path | None, actor: Actor, result: Imported
) -> Board:
    session, extras = file.record.session_id, file.record.cybernetics
    with changing(organisation, actor=actor, right=Right.OPERATE):
        earlier = organisation.events.filter(type=BOARD_IMPORTED)
        board_id = next((event.board_id for event in earlier if event.data["sessionId"] == session), session)
        board = organisation.boards.filter(pk=board_id).first()
        if board is None:
            title = extras.title if extras else title_from(_("Imported: %(session)s") % {"session": session})
            # An id names a folder too, and some disks ignore case.
            free = BOARD_ID.fullmatch(session) and not Board.objects.filter(pk__iexact=session).exists()
            board_id = session if free else ""
            board = create_board(organisation, title, actor=actor, workspace=workspace, board_id=board_id)
            record(board, BOARD_IMPORTED, {"sessionId": session, "file": file.name, "imported": True}, actor=actor)
            update_board(board, actor=actor, standing_checks=extras.standing_checks if extras else None)
            if extras and extras.private:
                set_privacy(board, actor=actor, private=True)
            result.added["boards"] += 1
        elif workspace and workspace.resolve() != board.workspace:
            result.problems.note(file.name, _("This board is here already, and keeps its workspace."))
    result.boards.append(board)
    return board


class BoardImport:
    def __init__(self, board: Board, saved_at: datetime, actor: Actor, result: Imported) -> None:
        self.board, self.saved_at, self.actor = board, saved_at, actor
        self.added, self.problems = result.added, result.problems

    def add(self, file: BoardFile) -> None:
        for lineage in file.lineages:
            with changing(self.board, actor=self.actor, right=Right.OPERATE):
                self._add_lineage(lineage)
        with changing(self.board, actor=self.actor, right=Right.OPERATE):
            self._add_order(file)
            self._add_relay_log(file)

    def _add_order(self, file: BoardFile) -> None:
        """Sets `after` on the goals that nobody has driven here. It runs last, since one may name a later goal."""
        for entry in (lineage[-1] for lineage in file.lineages):
            extras = entry.goal.cybernetics
            if not (extras and extras.after and (goal := self._known(entry.goal.goal_id))):
                continue
            if goal.after or not goal.imported or goal.round_number >= goal.driven_at_round:
                continue
            here = {each: known.pk if (known := self._known(each)) else each for each in extras.after}
            try:
                require_possible(goal, list(here.values()))
            except Invalid as refusal:
                self.problems.note(entry.where, str(refusal))
                continue
            goal.after = list(here.values())
            goal.awaited = [key for each, key in here.items() if each in extras.awaited] or None
            goal.save(update_fields=["after", "awaited"])

    def _add_lineage(self, entries: list[Entry]) -> None:
        goal = None
        for place, entry in enumerate(entries):
            try:
                goal = self._add_entry(entry, goal)
            except Conflict as conflict:
                for left in entries[place:]:
                    self.problems.skip(left.where, conflict)
                return
        if goal and entries[-1].goal.status == "superseded" and goal.status == Status.CANCELLED:
            self.problems.note(entries[-1].where, _("Its successor is missing, so it is here as cancelled."))

    def _add_entry(self, entry: Entry, parent: Goal | None) -> Goal:
        known = self._known(entry.goal.goal_id)
        goal = known or self._add_goal(entry, parent)
        if goal.parent_id != (parent and parent.pk):
            raise Conflict(_("%(goal)s is here already, with another parent.") % {"goal": goal.pk})
        if entry.goal.goal_id != goal.pk and not known:
            self.problems.note(entry.where, _("Its id is taken, so here it is %(goal)s.") % {"goal": goal.pk})
        numbers = self._add_rounds(entry, goal)
        revised = bool(parent and entry.revision and not Revision.objects.filter(successor=goal).exists())
        if revised and parent and entry.revision:
            rows.revision_row(entry.revision, parent, goal).save()
        if numbers or revised or not known:
            after = {name: getattr(goal, name) for name in ("title", "objective", "checks", "protect")}
            data = {"sourceId": entry.goal.goal_id, "rounds": numbers, "revision": revised, "imported": True}
            record(self.board, "goal.imported", data | {"after": after}, actor=self.actor, goal_id=goal.pk)
            self.added.update(goals=int(not known), rounds=len(numbers), revisions=int(revised))
        return goal

    def _known(self, goal_id: str) -> Goal | None:
        goals = self.board.goals
        return goals.filter(pk=goal_id).first() or goals.filter(origin=rows.origin_of(goal_id)).first()

    def _add_goal(self, entry: Entry, parent: Goal | None) -> Goal:
        extras = entry.goal.cybernetics
        budget = {f"budget_{unit}": amount for unit, amount in extras.budget} if extras else {}
        lineage = parent.lineage if parent else Lineage.objects.create(board=self.board, **budget)
        goal = rows.goal_row(entry, lineage, parent, self.saved_at)
        if not Goal.objects.filter(pk=entry.goal.goal_id).exists():
            goal.pk = entry.goal.goal_id
        if parent:
            self._supersede(parent, goal)
        goal.save(force_insert=True)
        for each in extras.amendments if extras else []:
            goal.amendments.create(lineage=lineage, created_at=each.at, **each.model_dump(exclude={"at"}))
        return goal

    def _supersede(self, parent: Goal, successor: Goal) -> None:
        worked_on = parent.rounds.exclude(started_at=None, state=Round.State.SETTLED).exists()
        if worked_on or not parent.imported or parent.status in (Status.SUPERSEDED, Status.CONFIRMED):
            raise Conflict(_("%(goal)s has moved on here since it was imported.") % {"goal": parent.pk})
        change = {"before": {"status": parent.status}, "after": {"status": Status.SUPERSEDED}}
        parent.status, parent.member_name = Status.SUPERSEDED, ""
        parent.save(update_fields=["status", "member_name"])
        parent.proposals.filter(state=Proposal.State.WAITING).update(state=Proposal.State.LAPSED)
        data = {"title": parent.title, "supersededBy": successor.pk, "imported": True, **change}
        record(self.board, "goal.revised", data, actor=self.actor, goal_id=parent.pk)

    def _add_rounds(self, entry: Entry, goal: Goal) -> list[int]:
        stored = set(goal.rounds.values_list("number", flat=True))
        numbers = []
        for number in sorted(entry.rounds.keys() - stored):
            if number <= goal.round_number:
                numbers.append(number)
            else:
                cause = _("Its goal is here already, at round %(round)s.") % {"round": goal.round_number}
                self.problems.skip(f"round-{entry.goal.goal_id}-{number}.json", cause)
        Round.objects.bulk_create(rows.round_row(entry.rounds[number], goal) for number in numbers)
        return numbers

    def _add_relay_log(self, file: BoardFile) -> None:
        """Adds the lines that are not here yet. They have no id, and two can be alike, so they are counted."""
        stored = self.board.relay_decisions.values_list("at", "path", "outcome", "elapsed_ms")
        here = Counter((milliseconds(at), *rest) for at, *rest in stored)
        new = []
        for line in file.relay:
            fields = {"path": line.path, "outcome": line.outcome, "elapsed_ms": round(line.elapsed_ms)}
            key = (milliseconds(line.ts), *fields.values())
            here[key] -= 1
            if here[key] < 0:
                new.append(RelayDecision(board=self.board, at=line.ts, imported=True, **fields))
        if new:
            RelayDecision.objects.bulk_create(new)
            record(self.board, "relay.imported", {"decisions": len(new), "imported": True}, actor=self.actor)
            self.added["relay decisions"] += len(new)
