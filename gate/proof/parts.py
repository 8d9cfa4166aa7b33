"""Takes a change apart, into pieces as small as a statement, and says which of them need no run to be judged."""

import re
import stat
import tempfile
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ast_grep_py import SgNode

from gate.git import running
from gate.proof import harness
from gate.proof.results import State
from gate.proof.syntax import Source, Span, functions_around, is_item, is_statement, lines_of
from gate.snapshots import Edit, Version

LARGEST_FILE = 2**20
MOST_PAIRINGS = 40_000
LEAST_LIKENESS = 0.4

STEERS_WORK = re.compile(
    r"""(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL|CONVENTIONS)(\.\w+)?\.md | \.\w+rules | Jenkinsfile | CODEOWNERS)$
      | (^|/)\.(github|gitea|gitlab|forgejo|circleci|ci|husky|claude|cursor|agents?|codex|gemini|windsurf)/
      | ^\.?(gitlab-ci|travis|pre-commit-config|azure-pipelines|woodpecker|drone)\.ya?ml$""",
    re.X | re.I,
)
"""How CI runs, and what agents are told."""
PROSE = re.compile(
    r"""^[^/]+\.(md|rst|adoc)$ | (^|/)(docs?|changelog\.d|changes|news|\.changeset)/.*\.(md|rst|adoc)$
      | (^|/)(README|CHANGELOG|CHANGES|HISTORY|NEWS|AUTHORS|CONTRIBUTORS|CONTRIBUTING)(\.(md|rst|adoc|txt))?$""",
    re.X | re.I,
)
"""Markdown elsewhere may be a template or a prompt, and so part of the program."""
TEST_FOLDER = re.compile(r"(^|/)(tests?|specs?|__tests__|e2e|test[-_]?data|fixtures)/")
HAS_A_TEST = re.compile(r"def test|func (Test|Fuzz|Example|Benchmark)|\b(it|test|describe)[ (.]|@\w*Test|test\]|assert")
PATCHES_A_MODULE = re.compile(r"(?!module\.|exports\.)\w+(\.\w+)+ = |setattr\(")
CATCHES_ALL = re.compile(r"\bexcept ((Base)?Exception\b|:)|\bcatch \( (Throwable|Exception)\b")
"""A handler for every exception. No variant can show what else it swallows."""
ADDS_A_TEST = re.compile(
    r"(await )?(it|test|describe|context|expect|(self\.)?assert\w*|require|\w+\.(test|Run)|(s\w?)?t(?=[.\[]))\b"
    r"(?!\.(skip|Skip\w*|end|plan|todo|mock|Parallel)\()"
)
REACHES_OTHER_TESTS = re.compile(
    r"autouse|pytestmark|load_tests|\b(set_?up|tear_?down)|\b(before|after)(each|all)?\b|TestMain|func init\b|\.only\b",
    re.I,
)


@dataclass(eq=False)
class Piece:
    old: Source
    new: Source
    removed: Span
    added: Span
    """`removed` or `added` may have no lines, and then only marks the place."""
    state: State | None = None
    tests: list[str] = field(default_factory=list)
    unnoticed: str = ""

    @property
    def node(self) -> SgNode | None:
        return self.added.node or self.removed.node

    @property
    def is_import(self) -> bool:
        if self.node is None:
            return False
        is_required = re.fullmatch(r"(const|let|var) [^=]+= require\(['\"][^'\"]+['\"]\)[.\w]*;?", self.node.text())
        return bool(is_required or re.match("import|use_decl|package_|using_|preproc_include", self.node.kind()))

    @property
    def has_body(self) -> bool:
        """Whether it only begins a statement, which has others on the lines below."""
        below = range(self.added.numbers.stop, lines_of(self.added.node).stop if self.added.node else 0)
        return any(is_statement(each) and lines_of(each).start in below for each in self.new.nodes_on(below))


def take_apart(edit: Edit, *, is_harness: bool = False, is_moved: bool = False) -> list[Piece]:
    """Returns the edit's pieces in order. Those that the checks have to judge have no state yet."""
    steers = bool(STEERS_WORK.search(edit.path))
    texts = _text(edit.before), _text(edit.after)
    old, new = (Source(edit.path, text or "") for text in texts)
    pieces = list(_pieces(old, new)) if None not in texts and not is_moved else []
    if not pieces or (edit.before and edit.after and edit.before.mode != edit.after.mode):
        nowhere = Span(range(0), None, ())
        pieces.insert(0, Piece(old, new, nowhere, nowhere, "untried"))

    inserted = {number for piece in pieces if not piece.removed.tokens for number in piece.added.numbers}
    for piece in pieces:
        if steers or _rewrites_an_example(piece):
            piece.state = "harness"
        elif harness.is_test(edit.path) and not edit.before:
            piece.state = "inert" if _is_part_of_new_tests(piece) else "harness"
        elif piece.state is None and _says_the_same(piece):
            piece.state = "inert"
        elif harness.is_test(edit.path) or _is_in_test_module(piece):
            piece.state = "inert" if _only_adds_tests(piece, inserted) else "harness"
        elif is_harness:
            piece.state = "harness"
        elif piece.state is None and PROSE.search(edit.path):
            piece.state = "inert"
        elif piece.added.only_closes and _closes_old(piece, pieces):
            piece.state = "inert"  # the diff took a new statement's last line for this old one's
        elif CATCHES_ALL.search(" ".join(piece.added.tokens)):
            piece.state = "untried"
    return pieces


def _text(version: Version | None) -> str | None:
    """Returns None for what cannot be taken apart: a link, a binary file or a very large one."""
    if version is None:
        return ""
    data = harness.content(version)
    if not (stat.S_ISREG(version.mode) and version.read) or len(data) > LARGEST_FILE or b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _hunks(old: Source, new: Source) -> Iterator[tuple[range, range]]:
    """Yields the lines that each hunk removes and adds. Git finds them, so they are those that a diff shows."""
    if not (old.text and new.text):
        yield range(len(old.lines)), range(len(new.lines))
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, source in (("old", old), ("new", new)):
            Path(folder, name).write_bytes(source.text.encode())
        patch = running.run("diff", "--no-index", "--unified=0", f"{folder}/old", f"{folder}/new", codes=(0, 1)).output
    for old_start, removed, start, added in re.findall(rb"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", patch):
        yield _numbers(int(old_start), int(removed or 1)), _numbers(int(start), int(added or 1))


def _numbers(start: int, count: int) -> range:
    """Git counts from 1, and gives the line before a place that has none."""
    return range(start - 1, start - 1 + count) if count else range(start, start)


def _pieces(old: Source, new: Source) -> Iterator[Piece]:
    for old_numbers, numbers in _hunks(old, new):
        old_start, start = old_numbers.start, numbers.start
        removed, added = old.split(old_numbers), new.split(numbers)
        pairs = dict(_pairs(removed, added))
        while removed or added:
            if removed and removed[0] not in pairs:
                gone, come = removed.pop(0), Span(range(start, start), None, ())
                # The first line of a statement cannot come back without its body.
                while removed and removed[0] not in pairs and _begins_around(gone, removed[0]):
                    rest = removed.pop(0)
                    gone = Span(range(gone.numbers.start, rest.numbers.stop), gone.node, gone.tokens + rest.tokens)
            elif removed and pairs[removed[0]] is added[0]:
                gone, come = removed.pop(0), added.pop(0)
            else:
                gone, come = Span(range(old_start, old_start), None, ()), added.pop(0)
            old_start, start = gone.numbers.stop, come.numbers.stop
            yield Piece(old, new, gone, come)


def _begins_around(first: Span, later: Span) -> bool:
    lines = lines_of(first.node) if first.node else range(0)
    return lines.start == first.numbers.start and later.numbers.start in lines


def _pairs(removed: Sequence[Span], added: Sequence[Span]) -> Iterator[tuple[Span, Span]]:
    """Yields old statements with the new ones that they became: the most alike, in an order that both sides have."""
    gone, come = [each for each in removed if each.tokens], [each for each in added if each.tokens]
    if len(gone) * len(come) > MOST_PAIRINGS:
        return
    before, after = list(map(_words, gone)), list(map(_words, come))
    candidates = [(_likeness(old, new), -i, -j) for i, old in enumerate(before) for j, new in enumerate(after)]
    taken: list[tuple[int, int]] = []
    for likeness, i, j in sorted(candidates, reverse=True):
        begins_alike = gone[-i].tokens[0] == come[-j].tokens[0] != "self"
        fits = likeness >= LEAST_LIKENESS or begins_alike or (len(gone) == len(come) and i == j)
        if fits and all((i - other_i) * (j - other_j) > 0 for other_i, other_j in taken):
            taken.append((i, j))
            yield gone[-i], come[-j]


def _words(span: Span) -> set[str]:
    return set(re.findall(r"\w+|\S", " ".join(span.tokens)))


def _likeness(before: set[str], after: set[str]) -> float:
    return len(before & after) / max(len(before | after), 1)


def _says_the_same(piece: Piece) -> bool:
    """Whether only comments and layout differ. In Python, indentation is not layout."""
    removed, added = piece.removed, piece.added
    if added.tokens == ("pass",) and not removed.tokens:
        return True
    if piece.added.node and is_item(piece.added.node) and added.tokens == (*removed.tokens, ","):
        return True
    if removed.tokens != added.tokens:
        return False
    if added.tokens and piece.new.grammar == "python":
        return piece.old.indent(removed.numbers.start) == piece.new.indent(added.numbers.start)
    return True


def _closes_old(piece: Piece, pieces: Sequence[Piece]) -> bool:
    """Whether nothing else of its statement changed, and no closing bracket has gone from elsewhere."""
    others = (each for each in pieces if each is not piece)
    return not piece.removed.tokens and not any(e.removed.only_closes or e.added.node == piece.node for e in others)


def _rewrites_an_example(piece: Piece) -> bool:
    """Whether it changes a doctest that was there."""
    numbers = piece.removed.numbers
    with_line_above = piece.old.text_of(range(max(numbers.start - 1, 0), numbers.stop))
    return bool(numbers) and not piece.removed.tokens and bool(re.search(r"(?m)^\s*>>> ", with_line_above))


def _is_in_test_module(piece: Piece) -> bool:
    """Whether it is part of the tests that Rust keeps in the file which they test."""
    if piece.new.grammar != "rust" or not piece.node:
        return False
    around = [piece.node, *piece.node.ancestors()]
    marks = (each for node in around for each in (node, node.prev()) if each and each.kind() == "attribute_item")
    return any(mark.text() in ("#[cfg(test)]", "#[test]") for mark in marks)


def _is_part_of_new_tests(piece: Piece) -> bool:
    """Whether a new file is more than named like a test, and this piece of it patches nothing for the others."""
    if not piece.new.grammar or piece.new.grammar == "json":
        return True
    if piece.added.tokens and PATCHES_A_MODULE.match(piece.new.lines[piece.added.numbers.start]):
        return False
    return bool(TEST_FOLDER.search(piece.new.path) or HAS_A_TEST.search(piece.new.text))


def _only_adds_tests(piece: Piece, inserted: Container[int]) -> bool:
    """Whether the tests that the file had are as they were: it gains a test, a case, an assertion or an import."""
    node = piece.added.node
    if node is None:
        return False
    if piece.added.only_closes:
        return not piece.removed.tokens
    if piece.is_import:
        return set(piece.removed.tokens) <= set(piece.added.tokens)
    new = [each for each in (node, *node.ancestors()) if is_statement(each) and _is_new(each, piece.new, inserted)]
    if piece.removed.tokens or not new:
        return False
    whole = new[-1]
    if REACHES_OTHER_TESTS.search(piece.new.lines[lines_of(whole).start]):
        return False
    if is_item(whole) or ADDS_A_TEST.match(whole.text()):
        return True
    if whole.kind() in ("decorator", "attribute_item"):
        return lines_of(whole).stop in inserted
    name = name_of(whole)
    may_repeat = piece.new.grammar not in ("go", "rust", "java")
    is_defined_twice = may_repeat and any(name_of(each) == name for each in (*whole.prev_all(), *whole.next_all()))
    return bool(name) and not is_defined_twice and not functions_around(whole)


def _is_new(statement: SgNode, source: Source, inserted: Container[int]) -> bool:
    """Whether all of a statement was inserted, but for blank lines and brackets, which a diff may take for old."""
    return all(number in inserted or not re.search(r"\w", source.lines[number]) for number in lines_of(statement))


def name_of(statement: SgNode) -> str:
    """Returns the name that a statement defines, if any."""
    named = (statement.field("definition") or statement).field("name")
    assigned = re.match(r"(?:const |let |var |type |package |use |(?=\w+ = ))(\w+)", statement.text())
    return named.text() if named else assigned[1] if assigned else ""
