"""Variants of the work: with one piece taken out, or broken in a small way.

A *way* is a list of variants that put the same question. The first of them that compiles and loads answers it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from ast_grep_py import SgNode

from gate.proof.harness import Files, file_of
from gate.proof.parts import Piece, take_apart
from gate.proof.syntax import STRING, Source, functions_around, is_item, is_statement, lines_of
from gate.snapshots import Edit


@dataclass(frozen=True)
class Splice:
    source: Source
    start: int
    stop: int
    text: str


Variant = tuple[Splice, ...]
Way = list[Variant]


@dataclass(frozen=True)
class Spelling:
    """How a language says each breakage of `%s`. The code stays there, so that no compiler finds a name unused."""

    dropped: str = ""
    true: str = "(true || (%s))"
    false: str = "(false && (%s))"
    blanks: tuple[str, ...] = ()


SPELLINGS = {
    "python": Spelling("pass", "(True or (%s))", "(False and (%s))", ("(None and (%s))",)),
    "javascript": Spelling("if (false) { %s }", blanks=("(null && (%s))",)),
    **dict.fromkeys(
        ["typescript", "tsx"],
        Spelling("if (+'0') { %s }", "(!+'0' || (%s))", "(!+'1' && (%s))", ("(+'0' ? (%s) : null as never)",)),
    ),
    "go": Spelling("if false { %s }"),
    "rust": Spelling("if false { %s; }", blanks=("(if true { Default::default() } else { %s })",)),
    "java": Spelling("if (false) { %s }", blanks=("(true ? 0 : (%s))", "(false && (%s))", "(true ? null : (%s))")),
}
HAS_OPERANDS = re.compile(r"binary_(expression|operator)|boolean_operator")
ARITHMETIC = {"+": "-", "-": "+", "*": "/", "/": "*", "//": "*", "%": "*", "|": "&", "&": "|", "<<": ">>", ">>": "<<"}
STEPS = frozenset({"(", ",", "and", "or", "&&", "||", "await", "?", "if", "elif"})
OPTIONS = ("keyword_argument", "pair", "keyed_element")
OPPOSITES = {"true": "false", "false": "true", "True": "False", "False": "True"}
FOR_PEOPLE = re.compile(r"(raise|throw|assert)\b|(panic|\w+\.Errorf|errors\.New|warn\w*\.?\w*|new \w*Error)!?\(")
"""Code whose strings are messages. Tests rarely hold their wording, so they are not changed."""
LONGEST_QUOTED = 160
GO_ZERO = "; spoiled.ValueOf(&{0}).Elem().Set(spoiled.Zero(spoiled.TypeOf(&{0}).Elem()))"


def files_of(variants: Iterable[Variant], edits: Sequence[Edit]) -> Files:
    """Returns the files that differ from the work, with all these variants at once."""
    modes = {edit.path: version.mode for edit in edits if (version := edit.after or edit.before)}
    by_path = defaultdict(set)
    for splice in (splice for variant in variants for splice in variant):
        by_path[splice.source.path].add(splice)
    return {path: file_of(_spliced(splices).encode(), modes[path]) for path, splices in by_path.items()}


def _spliced(splices: Iterable[Splice]) -> str:
    """Returns the text of their file, with all of them made."""
    last_first = sorted(splices, key=lambda splice: (splice.start, splice.stop), reverse=True)
    text = last_first[0].source.text
    for splice in last_first:
        text = text[: splice.start] + splice.text + text[splice.stop :]
    return text


def describe(variant: Variant) -> str:
    """Returns what a variant changes, as in "`13` made `33`"."""
    splice = variant[0]
    old = splice.source.text[splice.start : splice.stop]
    spelling = SPELLINGS.get(splice.source.grammar, Spelling())
    wordings = {spelling.true: "always true", spelling.false: "always false", spelling.dropped: "left out"}
    wording = next((wordings[each] for each in wordings if each.replace("%s", old) == splice.text), None)
    if len(old + splice.text) > LONGEST_QUOTED or "\n" in old:  # never cut, since a secret is only masked whole
        return f"a piece of it {wording or 'changed'}"
    if not (old and splice.text.strip()):
        return f"`{old}` left out" if old else f"`{splice.text.strip()}` put back"
    return f"`{old}` {wording or f'made `{splice.text.strip()}`'}"


def broken(edits: Sequence[Edit]) -> Iterator[Files]:
    """Yields the work with one new statement broken. Those that give a function's result come first."""
    pieces = [piece for edit in edits for piece in take_apart(edit) if not piece.state and piece.added.node]
    pieces.sort(key=lambda piece: "return" not in piece.added.tokens)
    for piece in pieces:
        assert piece.added.node
        dropped = [] if piece.has_body or piece.is_import else _dropped(piece.new, piece.added.node)
        for variant in [*dropped[-1:], *(way[0] for way in breakages(piece))]:
            yield files_of([variant], edits)


def taken_out(piece: Piece, neighbours: Sequence[Piece]) -> Way:
    """Returns the work without this piece. If that cannot load, its function or its file is put back."""
    node = piece.added.node
    if node and not piece.removed.tokens and lines_of(node).start in piece.added.numbers:
        if not piece.has_body:
            return _dropped(piece.new, node)
        statement = node.named_children()[0] if node.kind() in ("expression_statement", "else_clause") else node
        condition = statement.field("condition")
        spelling = SPELLINGS.get(piece.new.grammar)
        return [(_replaced(piece.new, condition, spelling.false),)] if condition and spelling else []
    way: Way = [(_reverted(piece),)]
    if node and (functions := functions_around(node)):
        lines = lines_of(functions[-1])
        way.append(tuple(_reverted(each) for each in neighbours if each.added.numbers.start in lines))
    if node and piece.removed.tokens:
        way.append((Splice(piece.new, 0, len(piece.new.text), piece.old.text),))
    return way


def _reverted(piece: Piece) -> Splice:
    numbers, starts = piece.added.numbers, piece.new.starts
    return Splice(piece.new, starts[numbers.start], starts[numbers.stop], piece.old.text_of(piece.removed.numbers))


def breakages(piece: Piece) -> list[Way]:
    """Returns a way for each statement, condition and value that the piece brings."""
    source, numbers, own = piece.new, piece.added.numbers, piece.added.node
    if own is None or piece.is_import:
        return []
    was = " ".join(piece.removed.tokens)
    is_rewritten = bool(was) or lines_of(own).start not in numbers
    ways = [_dropped(source, own)] if is_rewritten and not piece.has_body else []
    ways += _half_reverted(piece)
    for node in source.nodes_on(numbers):
        if lines_of(node).start not in numbers or not node.is_named():
            continue
        text = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", node.text()[:500])))
        if re.search(rf"(?<![\w.]){text}(?![\w.])", was):
            continue  # it was there before
        can_go = is_statement(node) or is_item(node) or node.kind() in OPTIONS
        if can_go and node != own and lines_of(node)[-1] in numbers and node not in own.ancestors():
            ways.append(_dropped(source, node))
        ways += _forced(source, node)
        ways.append(_changed(source, node))
    return [way for way in ways if way]


def hides_a_removal(piece: Piece) -> bool:
    """Whether a rewrite drops a call, an argument or a condition in a place from which it cannot be put back alone."""
    rewrites = dict(_rewrites(piece))
    losses = [splice for splice, loses in rewrites.items() if loses]
    if any(splice.start < splice.stop for splice in losses):
        return True  # new code stands in its place
    # Of a chain of calls, a diff cannot tell which one went and which was renamed.
    tried = {splice for [variant] in _half_reverted(piece) for splice in variant if "(" not in splice.text}
    return len(rewrites) > 1 and not tried.issuperset(losses)


def _half_reverted(piece: Piece) -> list[Way]:
    """If a statement changed in several places, returns ways that put back each of them, and all that it lost."""
    splices = [splice for splice, _loses in _rewrites(piece)]
    lost = tuple(splice for splice in splices if splice.start == splice.stop)
    variants = dict.fromkeys([*((splice,) for splice in splices), lost])
    return [[each] for each in variants if 0 < len(each) < len(splices) and piece.new.parses(_spliced(each))]


def _rewrites(piece: Piece) -> Iterator[tuple[Splice, bool]]:
    """Yields what puts back each place at which a statement changed, and whether it has fewer steps there now."""
    old, new = piece.old.tokens_on(piece.removed.numbers), piece.new.tokens_on(piece.added.numbers)
    if not (piece.removed.tokens and piece.added.tokens and old and new):
        return
    before, after = ([token.text() for token in tokens] for tokens in (old, new))
    for kind, old_start, old_stop, start, stop in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        gone, come = before[old_start:old_stop], after[start:stop]
        end = new[stop - 1].range().end.index if stop else new[0].range().start.index
        splice = Splice(piece.new, new[start].range().start.index if come else end, end, f" {' '.join(gone)} ")
        yield splice, sum(each in STEPS for each in gone) > sum(each in STEPS for each in come)


def spaced_out(pieces: Iterable[Piece]) -> Variant:
    """Returns an edit that changes the text of these pieces, and nothing that they do."""
    tokens = [(piece.new, each) for piece in pieces for each in piece.new.tokens_on(piece.added.numbers)]
    ends = [(source, token.range().end.index) for source, token in tokens if source.grammar in SPELLINGS]
    return tuple(Splice(source, end, end, " ") for source, end in ends if re.match(r" \S", source.text[end : end + 2]))


def _dropped(source: Source, node: SgNode) -> Way:
    """Returns the way to leave a statement out. In case other code needs its name or result, it may give a blank."""
    spelling = SPELLINGS.get(source.grammar, Spelling())
    if is_item(node) or node.kind() in OPTIONS:
        comma = next((each for each in (node.next(), node.prev()) if each and each.text() == ","), None)
        return [(_replaced(source, node, ""), *([_replaced(source, comma, "")] if comma else []))]
    is_executed = source.grammar == "python" or (functions_around(node) or "statement" in node.kind())
    can_be_wrapped = is_executed and not re.search("clause|case|decorator|import|export|_arm|definition$", node.kind())
    way: Way = [(_replaced(source, node, spelling.dropped if can_be_wrapped else ""),)]
    if source.grammar == "go":
        return way + _blank_in_go(source, node)
    if value := _value_of(node):
        way += [(_replaced(source, value, blank),) for blank in spelling.blanks]
    return way


def _value_of(node: SgNode) -> SgNode | None:
    """Returns what a statement assigns or returns. In Rust, a block's last expression is its value."""
    children = node.named_children()
    for each in (node, *children, *(below for child in children for below in child.named_children())):
        if re.search("assignment|declarator|let_decl|(const|static)_item", each.kind()):
            return each.field("right") or each.field("value")
        if each.kind().startswith("return") and each.named_children():
            return each.named_children()[0]
    return None if re.search("statement|decl|item|def|clause", node.kind()) else node


def _blank_in_go(source: Source, node: SgNode) -> Way:
    """Returns the way to make a statement give a zero value, for which Go has no word that fits every type."""
    functions, names = functions_around(node), re.match(r"(?:var )?(?:_, )?([a-zA-Z]\w*)", node.text())
    if not (functions and source.root and names):
        return []
    if node.kind() == "return_statement" and (result := functions[0].field("result")):
        listed = [each.field("type") or each for each in result.named_children()]
        types = listed if result.kind() == "parameter_list" else [result]
        zeros = ", ".join(f"*new({each.text()})" for each in types)
        if node.text() == "return nil" and result.text() == "error":
            zeros = "struct{ error }{}"
        return [(_replaced(source, node, f"if false {{ %s }}; return {zeros}"),)]
    package = source.root.find(kind="package_clause")
    if package and "var_declaration" in node.kind():
        zeroed = _replaced(source, node, "%s" + GO_ZERO.format(names[1]))
        return [(zeroed, _replaced(source, package, '%s; import spoiled "reflect"'))]
    return []


def _forced(source: Source, node: SgNode) -> list[Way]:
    """Returns the ways to make a condition always true and always false. A loop's is never made true."""
    spelling, parent = SPELLINGS.get(source.grammar, Spelling()), node.parent()
    if parent is None or source.grammar not in SPELLINGS:
        return []
    kind, operator, templates = parent.kind(), _operator_of(parent), []
    is_condition = node == parent.field("condition") or kind == "if_clause"
    if operator in ("and", "&&"):
        templates = [spelling.true]
    elif operator in ("or", "||") or (is_condition and re.match("while|for|do", kind)):
        templates = [spelling.false]
    elif is_condition or (kind == "conditional_expression" and node == parent.named_children()[1]):
        has_own_lines = lines_of(parent.field("consequence") or node).stop > lines_of(node).stop
        is_if = has_own_lines and "if" in kind  # its body is tried by itself
        templates = [spelling.true] if is_if else [spelling.true, spelling.false]
    elif node.kind() == "with_clause" and (keyword := parent.child(0)):
        return [[(_replaced(source, node, "True"), _replaced(source, keyword, "if"))]]
    return [[(_replaced(source, node, template),)] for template in templates]


def _changed(source: Source, node: SgNode) -> Way:
    """Returns the way to give a node another value or operator, if there is one."""
    text, operator = node.text(), node.field("operator")
    if text in OPPOSITES and node.is_leaf():
        return [(_replaced(source, node, OPPOSITES[text]),)]
    if re.fullmatch(r"\d+(\.\d+)?", text) and node.is_leaf():
        whole, point, fraction = text.partition(".")
        return [(_replaced(source, node, f"{int(whole[:18]) * 2 + 7}{point}{fraction}"),)]
    if any(FOR_PEOPLE.match(each.text()) or "type" in each.kind() for each in _up_to_statement(node)):
        return []
    if STRING.match(node.kind()) and (quote := re.search(r"\"\"\"|'''|[\"'`]", text)):
        start = node.range().start.index
        return [(Splice(source, start, start + len(text), f"{text[: quote.end()]}XX{text[quote.end() :]}"),)]
    if operator and _operator_of(node) in ARITHMETIC and (left := node.field("left")):
        return [(_replaced(source, node, left.text()),), (_replaced(source, operator, ARITHMETIC[operator.text()]),)]
    return []


def _up_to_statement(node: SgNode) -> Iterator[SgNode]:
    for each in node.ancestors():
        yield each
        if is_statement(each):
            return


def _operator_of(node: SgNode) -> str:
    operator = node.field("operator") if HAS_OPERANDS.match(node.kind()) else None
    return operator.text() if operator else ""


def _replaced(source: Source, node: SgNode, template: str) -> Splice:
    place = node.range()
    return Splice(source, place.start.index, place.end.index, template.replace("%s", node.text(), 1))
