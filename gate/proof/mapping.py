"""The map of a change: which of its parts the checks hold, and which a person must still read.

`parts` takes the change apart, `breaking` makes variants of each piece, and `trials` runs them. The rules are here.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from gate.proof import breaking, trials
from gate.proof.breaking import Variant, Way
from gate.proof.change import Change
from gate.proof.engine import Command, Engine
from gate.proof.parts import Piece, name_of, take_apart
from gate.proof.results import Lines, Part, Proof, State
from gate.proof.syntax import lines_of
from gate.proof.trials import Trials
from gate.snapshots.summaries import INSTALL_FOLDER
from gate.snapshots.values import printable

MOST_TESTS_NAMED = 5
MOST_BREAKAGES_IF_NOT_NEEDED = 2
ONLY_DECLARES = re.compile(
    r"type|field|interface|struct|enum|signature|method_(elem|spec)|(const|var)_(spec|decl)|mod_"
)
IMPORTED = re.compile(r"(\w+)['\"]?\s*(?=[,;)}]|$)")


def with_map(
    proof: Proof,
    engine: Engine,
    commands: Sequence[Command],
    *,
    seconds: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Proof:
    """Returns the proof with the map of the engine's change, under these checks, which pass.

    It takes at most `seconds`: by default five times the checks' own time, and at least 60. With 0 it makes no map.
    """
    change = engine.change
    if seconds == 0 or not change.base:
        return proof
    of_harness = {edit.path for edit in change.harness} - {edit.path for edit in change.program}
    edits = [edit for edit in change.edits if edit.path not in change.loose]
    deleted = {edit.before.id for edit in edits if edit.before and not edit.after}
    moved = deleted & {edit.after.id for edit in edits if edit.after and not edit.before}
    files = {}
    for edit in edits:
        is_moved = any(version and version.id in moved for version in (edit.before, edit.after))
        files[edit.path] = take_apart(edit, is_harness=edit.path in of_harness, is_moved=is_moved)
    pieces = [piece for in_file in files.values() for piece in in_file]

    undecided = [piece for piece in pieces if not piece.state]
    if undecided and commands:
        harmless = breaking.files_of([breaking.spaced_out(undecided)], change.edits)
        begun = trials.begin(engine, commands, proof.new_tests.proving, harmless, seconds)
        _Judge(files, begun).decide(undecided, progress)
    for piece in undecided:
        piece.state = piece.state or ("untried" if commands else "untested")

    parts = [part for in_file in files.values() for part in _joined(map(_as_part, in_file))]
    parts += _ignored_parts(change)
    lines = Lines(changed=_size(parts), to_read=_size(part for part in parts if part.is_to_read))
    summary = _summary(lines, held=_size(part for part in parts if part.state == "held"))
    return proof.model_copy(update={"parts": parts, "lines": lines, "summary": summary})


class _NotYet(Exception):
    """The state of a piece depends on a run that is still to be made, or on the state of another piece."""


@dataclass
class _Judge:
    files: dict[str, list[Piece]]
    trials: Trials
    asked: dict[Variant, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.taken_out = cache(lambda piece: breaking.taken_out(piece, self.files[piece.new.path]))
        self.breakages = cache(breaking.breakages)
        self.head, self.inside, self.users = cache(self._head), cache(self._inside), cache(self._users)
        self.has_turned = any(witness.has_turned for witness in self.trials.witnesses)

    def decide(self, pieces: list[Piece], progress: Callable[[int, int], None]) -> None:
        """Gives each piece its state, for as long as there is time."""
        total = len(pieces)
        while pieces and self.trials.witnesses:
            self.asked = {}
            for piece in pieces:
                with suppress(_NotYet):
                    piece.state = self._state(piece)
            left = [piece for piece in pieces if not piece.state]
            progress(total - len(left), total)
            if len(left) == len(pieces):
                if not self.asked or self.trials.seconds_left <= 0:
                    return
                self.trials.advance(list(self.asked))
            pieces = left

    def _state(self, piece: Piece) -> State:
        way, head = self.taken_out(piece), self.head(piece)
        if head and (piece.added.only_closes or (piece.removed.only_closes and not piece.added.tokens)):
            return self._like(piece, [head])

        # 1. Does a check fail without it? A new `if` or function is needed if something in it is.
        inside = self.inside(piece)
        if inside and not piece.removed.tokens:
            if self._like(piece, inside) == "held":
                way = []
            elif not way:
                return self._like(piece, inside)
        if not self.has_turned or self._is_noticed(piece, way) is False:
            return self._if_not_needed(piece)

        # 2. Does one fail for each way to break it? To put back more than the piece shows nothing of the piece.
        own_variants = way[:1] if piece.removed.tokens or head else way
        is_shown = self._is_noticed(piece, own_variants)
        for breakage in self.breakages(piece):
            is_noticed = self._is_noticed(piece, breakage)
            if is_noticed is False:
                missed = next(each for each in breakage if self.trials.answers[each].is_noticed is False)
                piece.unnoticed = breaking.describe(missed)
                return "untested"
            is_shown = is_shown or is_noticed
        if breaking.hides_a_removal(piece):
            return "untried"
        if is_shown:
            return "held"

        # 3. No variant of its own loads. It is as good as the code that needs it.
        return self._like(piece, inside or self.users(piece) or ([head] if head else []))

    def _if_not_needed(self, piece: Piece) -> State:
        """Returns the state of a piece that the checks can do without: `exercised` if they notice it being broken."""
        if piece.is_import and not self.has_turned:
            return self._like(piece, self.users(piece)) if self.users(piece) else "untested"
        # To take a new piece out is to break it.
        ways = self.breakages(piece) if piece.removed.tokens else [self.taken_out(piece)]
        if any(self._is_noticed(piece, way) for way in ways[:MOST_BREAKAGES_IF_NOT_NEEDED]):
            return "exercised"
        return self._like(piece, self.inside(piece)) if self.inside(piece) and not self.has_turned else "untested"

    def _is_noticed(self, piece: Piece, way: Way) -> bool | None:
        """Returns whether a check notices the first of these variants that shows anything. None if none does."""
        for variant in way:
            if variant not in self.trials.answers:
                self.asked[variant] = None
                raise _NotYet
            answer = self.trials.answers[variant]
            if answer.is_noticed is not None:
                piece.tests = list(dict.fromkeys([*piece.tests, *answer.tests]))
                return answer.is_noticed
        return None

    def _like(self, piece: Piece, others: Sequence[Piece]) -> State:
        """Returns the best state that one of the `others` has, and gives the piece that one's tests if it has none."""
        states: tuple[State, ...] = ("held", "exercised", "untested")
        for state in states:
            if best := next((other for other in others if other.state == state), None):
                piece.tests = piece.tests or best.tests
                return state
            if not all(other.state for other in others):
                raise _NotYet
        return "untried"

    def _head(self, piece: Piece) -> Piece | None:
        """Returns the piece with the first changed line of the same statement, if that is another."""
        node = piece.node
        if node is None or (node is piece.added.node and lines_of(node).start in piece.added.numbers):
            return None
        same = (each for each in self.files[piece.new.path] if node in (each.added.node, each.removed.node))
        head = next((each for each in same if each.state != "inert"), piece)
        return None if head is piece else head

    def _inside(self, piece: Piece) -> list[Piece]:
        if not (piece.added.node and piece.has_body):
            return []
        numbers = piece.added.numbers
        body = piece.new.body_of(numbers) or range(numbers.stop, lines_of(piece.added.node).stop)
        changed = (each for each in self.files[piece.new.path] if each.added.tokens and each.state != "inert")
        return [each for each in changed if each.added.numbers.start in body]

    def _users(self, piece: Piece) -> list[Piece]:
        """Returns the changed code that uses what an import or a declaration of a type brings."""
        node = piece.added.node
        if node is None or not (piece.is_import or ONLY_DECLARES.search(node.kind())):
            return []
        text = re.sub(r"\bfrom ['\"].*|= require.*", "", " ".join(piece.added.tokens)).strip()
        names = set(IMPORTED.findall(text) if piece.is_import else [name_of(node)]) - set(piece.removed.tokens)
        changed = (each for in_file in self.files.values() for each in in_file if each.state != "inert")
        code = [each for each in changed if each.added.node and each is not piece and not each.is_import]
        if node.kind().startswith("package"):
            return code
        users = [each for each in code if names.intersection(each.added.tokens)]
        return users if names.issubset(token for each in users for token in each.added.tokens) else []


def _ignored_parts(change: Change) -> list[Part]:
    """Returns a part for each ignored file or top folder that changed, other than by a new install."""
    states, of_harness = dict[str, State](), {edit.path for edit in change.harness}
    for edit in change.edits:
        is_harness = edit.path in of_harness
        if edit.path in change.loose and ((is_harness and edit.before) or not INSTALL_FOLDER.match(edit.path)):
            top, slash, _rest = edit.path.partition("/")
            states[printable(top + slash)] = "harness" if is_harness else "untried"
    return [Part(path=path, start=1, end=1, state=state) for path, state in states.items()]


def _as_part(piece: Piece) -> Part:
    added, removed = piece.added.numbers, piece.removed.numbers
    start = max(min(added.start + 1, len(piece.new.lines)), 1)
    assert piece.state
    return Part(
        path=printable(piece.new.path),
        start=start,
        end=added.stop if added else start,
        state=piece.state,
        tests=piece.tests[:MOST_TESTS_NAMED] if piece.state in ("held", "exercised") else [],
        unnoticed=piece.unnoticed,
        added=len(added),
        removed=len(removed),
        old_start=removed.start + 1 if removed else 0,
    )


def _joined(parts: Iterable[Part]) -> list[Part]:
    """Joins neighbours of one state. Removed lines that need no reading join any neighbour, whose line they share."""
    joined: list[Part] = []
    for part in parts:
        if joined and (both := _join(joined[-1], part)):
            joined[-1] = both
        else:
            joined.append(part)
    return joined


def _join(first: Part, second: Part) -> Part | None:
    follows_in_new = second.start == first.start + first.added or (not second.added and second.start == first.end)
    follows_in_old = not (first.removed and second.removed) or second.old_start == first.old_start + first.removed
    if not (follows_in_new and follows_in_old and first.added + first.removed):
        return None
    leading = [part for part in (first, second) if part.added or part.is_to_read] or [first, second]
    if len({(part.state, part.unnoticed) for part in leading}) > 1:
        return None
    return leading[0].model_copy(
        update={
            "start": first.start,
            "end": second.end if second.added else first.end,
            "tests": list(dict.fromkeys(name for part in leading for name in part.tests))[:MOST_TESTS_NAMED],
            "added": first.added + second.added,
            "removed": first.removed + second.removed,
            "old_start": first.old_start or second.old_start,
        }
    )


def _size(parts: Iterable[Part]) -> int:
    return sum(part.size for part in parts)


def _summary(lines: Lines, held: int) -> str:
    if not lines.changed:
        return "No line changed."
    inert = lines.changed - lines.to_read - held
    sentence = f"Your tests hold {held:,} of the {lines.changed:,} changed lines"
    if lines.changed == 1 and inert:
        sentence = "The one changed line is a new test, comment or prose"
    elif lines.changed == 1:
        sentence = f"Your tests {'hold' if held else 'do not hold'} the one changed line"
    elif inert:
        sentence += f", and {inert:,} {'is a new test, comment' if inert == 1 else 'are new tests, comments'} or prose"
    asks = {0: "There is nothing else to read.", 1: "Read this one."}
    return f"{sentence}. {asks.get(lines.to_read, f'Read these {lines.to_read:,}.')}"
