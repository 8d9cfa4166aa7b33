"""A file's text with its syntax tree: which statement each line belongs to, and what it says apart from comments."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import PurePosixPath

from ast_grep_py import SgNode, SgRoot

GRAMMARS = {
    ".py": "python",
    **dict.fromkeys([".js", ".cjs", ".mjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".cts", ".mts"], "typescript"),
    **dict.fromkeys([".c", ".h"], "c"),
    **dict.fromkeys([".cc", ".cpp", ".hpp"], "cpp"),
    **dict.fromkeys([".sh", ".bash"], "bash"),
    **{".tsx": "tsx", ".go": "go", ".rs": "rust", ".java": "java", ".kt": "kotlin", ".rb": "ruby", ".cs": "csharp"},
    **{".php": "php", ".swift": "swift", ".scala": "scala", ".lua": "lua", ".json": "json"},
}
HOLDS_STATEMENTS = re.compile(
    r"(module|program|source_file|translation_unit|compilation_unit|compound_statement|statements|then|do_group"
    r"|\w*(block|body)\w*|\w*(statement|declaration|spec|variant)_list|(const|var)_declaration|switch_(case|default)"
    r"|decorated_definition)$"
)
HOLDS_ITEMS = re.compile(r"(dictionary|list|set|tuple|object|array|hash|literal_value|array_(expression|initializer))$")
CLAUSE = re.compile(r"((elif|else|except|catch|finally)_clause|\w+_case)$")
FUNCTION = re.compile(r"(arrow_function|func_literal|(function|method|constructor)(_(de\w+|item|expression))?)$")
STRING = re.compile(r"(string|template_string|\w*string_literal|heredoc_body)$")
DIRECTIVE = re.compile(
    r"^#!|coding[:=]|//go:|\+build|#cgo|#include|//export|@(ts-|jest-|vitest-|jsx)|<reference|__PURE__|frozen_string"
    r"|noqa|nosec|nolint|type: *ignore|pragma|(eslint|pylint:)[- ]disable|(istanbul|[cv]8) ignore"
    r"|\r.|[\u2028\u2029]|\\u+000[adAD]"  # these end a comment for the language, and not for the grammar
)
"""A comment that some tool acts on."""
CLOSERS = frozenset({"}", ")", "]", ";", ",", "end", "fi", "done", "esac"})


@dataclass(frozen=True, eq=False)
class Span:
    """Lines in a row that belong to one statement. A statement's body is made of others."""

    numbers: range
    """The numbers of the lines, counted from 0."""
    node: SgNode | None
    """The statement. None for comments and blank lines, and where there is no grammar."""
    tokens: tuple[str, ...]

    @property
    def only_closes(self) -> bool:
        return self.node is not None and CLOSERS.issuperset(self.tokens)


class Source:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.lines: list[str] = re.findall(r"[^\n]*\n|[^\n]+", text)
        self.starts = [0, *accumulate(map(len, self.lines))]
        self.grammar = GRAMMARS.get(PurePosixPath(path).suffix, "")
        self.root = SgRoot(text, self.grammar).root() if self.grammar else None
        self._children_of = cache(SgNode.children)

    def parses(self, text: str) -> bool:
        """Whether another text for this file is free of errors that the grammar can see."""
        return not (self.grammar and SgRoot(text, self.grammar).root().find(kind="ERROR"))

    def text_of(self, numbers: range) -> str:
        return self.text[self.starts[numbers.start] : self.starts[numbers.stop]]

    def indent(self, number: int) -> str:
        line = self.lines[number]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def body_of(self, numbers: range) -> range:
        """Returns the lines that follow these, for as long as they are indented further."""
        depth, stop = len(self.indent(numbers.start)), numbers.stop
        while stop < len(self.lines) and (len(self.indent(stop)) > depth or not self.lines[stop].strip()):
            stop += 1
        return range(numbers.stop, stop)

    def nodes_on(self, numbers: range) -> Iterator[SgNode]:
        """Yields each node that touches these lines, the outer ones first. Comments are left out."""
        stack = [self.root] if self.root else []
        while stack:
            node = stack.pop()
            lines = lines_of(node)
            if lines.start < numbers.stop and numbers.start < lines.stop and not _is_comment(node):
                yield node
                children = [] if _is_token(node) else self._children_of(node)
                first = bisect_right(children, numbers.start, key=lambda child: lines_of(child).stop)
                stop = bisect_left(children, numbers.stop, key=lambda child: lines_of(child).start)
                stack += reversed(children[first:stop])

    def tokens_on(self, numbers: range) -> list[SgNode]:
        return list(filter(_is_token, self.nodes_on(numbers)))

    def split(self, numbers: range) -> list[Span]:
        """Returns these lines by statement. With no grammar, each line stands alone."""
        if not self.root:
            return [Span(range(number, number + 1), None, self._as_token(number)) for number in numbers]
        tokens: dict[int, list[tuple[SgNode, str]]] = {number: [] for number in numbers}
        for node in self.tokens_on(numbers):
            text = node.text() if STRING.match(node.kind()) else node.text().rstrip()
            for number, piece in enumerate(text.split("\n"), lines_of(node).start) if text else ():
                tokens.get(number, []).append((node, piece))
        found: list[Span] = []
        for number, on_line in tokens.items():
            leading = [node for node, text in on_line if text not in CLOSERS] or [node for node, _text in on_line]
            statement = statement_of(leading[0]) if leading else None
            texts = tuple(text for _node, text in on_line)
            if found and found[-1].node == statement:
                last = found.pop()
                found.append(Span(range(last.numbers.start, number + 1), statement, last.tokens + texts))
            else:
                found.append(Span(range(number, number + 1), statement, texts))
        return found

    def _as_token(self, number: int) -> tuple[str, ...]:
        line = self.lines[number]
        is_comment = line.lstrip().startswith("#") and self.path.endswith((".toml", ".yml", ".yaml", ".ini", ".cfg"))
        return () if is_comment or not line.strip() else (line,)


def lines_of(node: SgNode) -> range:
    place = node.range()
    ends_a_line = place.end.column == 0 and place.end.line > place.start.line
    return range(place.start.line, place.end.line + (not ends_a_line))


def is_statement(node: SgNode) -> bool:
    """Whether it can go without leaving a hole. An item of a list counts, if it has a line to itself."""
    parent = node.parent()
    if parent is None or not node.is_named() or node.kind() == "statement_list":
        return False
    if is_item(node):
        return lines_of(node).start != lines_of(node.prev() or parent)[-1]
    return bool(HOLDS_STATEMENTS.match(parent.kind()) or CLAUSE.match(node.kind()))


def is_item(node: SgNode) -> bool:
    parent = node.parent()
    return parent is not None and bool(HOLDS_ITEMS.match(parent.kind()))


def statement_of(token: SgNode) -> SgNode:
    around = [token, *token.ancestors()]
    return next(filter(is_statement, around), around[-1])


def functions_around(node: SgNode) -> list[SgNode]:
    """Returns the functions that hold a node, the innermost first."""
    return [each for each in node.ancestors() if FUNCTION.match(each.kind())]


def _is_token(node: SgNode) -> bool:
    return node.is_leaf() or bool(STRING.match(node.kind()))


def _is_comment(node: SgNode) -> bool:
    """Whether it is a docstring, or a comment that no tool acts on."""
    if node.kind().endswith("comment"):
        return not DIRECTIVE.search(node.text())
    is_lone_string = node.kind() == "expression_statement" and [each.kind() for each in node.children()] == ["string"]
    return is_lone_string and node.text().lstrip("r").startswith(('"""', "'''"))
