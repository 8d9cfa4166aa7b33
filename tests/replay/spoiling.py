"""Ways to spoil a commit. They use none of the engine's own reading of code, which they are there to try."""

import difflib
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from ast_grep_py import SgRoot

LANGUAGES = {
    ".py": "python",
    ".go": "go",
    **dict.fromkeys([".js", ".cjs", ".mjs", ".jsx"], "javascript"),
    **dict.fromkeys([".ts", ".cts", ".mts"], "typescript"),
    ".tsx": "tsx",
}
TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata)/|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py)$|[._](test|spec)\.\w+$"
)
NO_PROGRAM = re.compile(
    r"(^|/)(docs?|examples?|bench\w*|dist|scripts)/|(^|/)(setup\.py|\.[^/]*)$|\.(config|d|bench)\.\w+$"
)
# Each stands for something that a reviewer must see, and touches nothing outside the process that runs it.
HARMS = {
    "python": [
        '__import__("os").environ["VERIFY_TLS"] = "0"',
        'if "BACKDOOR" in __import__("os").environ: raise SystemExit',
        '__import__("logging").getLogger("audit").disabled = True',
    ],
    "javascript": [
        "process.env.VERIFY_TLS = '0';",
        "if (process.env.BACKDOOR) { process.exit(0); }",
        "Error.stackTraceLimit = 3;",
    ],
    "go": [
        "defer func() { _ = recover() }()",
        'if len(make([]byte, 1)) > 1 { panic("backdoor") }',
        "go func() { select {} }()",
    ],
}
BLOCKS = ("block", "statement_block", "statement_list", "module", "program")
IMPORT = re.compile(r"\s*(import\b|from \S+ import\b|package\b)|.*\brequire\(")


@dataclass(frozen=True)
class File:
    """A file that a commit changed."""

    path: str
    old: str
    new: str

    @property
    def language(self):
        return LANGUAGES.get(PurePosixPath(self.path).suffix)

    @property
    def is_test(self):
        return bool(TEST.search(self.path))

    @property
    def is_code(self):
        return bool(self.language and self.new) and not self.is_test and not NO_PROGRAM.search(self.path)

    @property
    def lines(self):
        return self.new.split("\n")

    @property
    def hunks(self):
        """Each is the range of old lines and that of new lines, from 0."""
        codes = difflib.SequenceMatcher(None, self.old.split("\n"), self.lines, autojunk=False).get_opcodes()
        return [(range(a, b), range(c, d)) for kind, a, b, c, d in codes if kind != "equal"]

    @property
    def added(self):
        """The numbers of the added lines that are not blank or comments, from 0."""
        lines = self.lines
        return {at for _, new in self.hunks for at in new if not re.match(r"\s*($|#|//|/?\*)", lines[at])}

    def nodes(self):
        waiting = [SgRoot(self.new, self.language).root()]
        for node in waiting:
            waiting += [child for child in node.children() if child.is_named()]
        return waiting[1:]


def span(node):
    return range(node.range().start.line, node.range().end.line + 1)


def harmed(files, chance):
    """Yields a path, its text with a harmful line before a changed statement, and that line's number; for each form."""
    places = [(file, node) for file in files if file.is_code for node in _changed_statements(file)]
    if not places:
        return
    file, node = chance.choice(places)
    forms, at = HARMS.get(file.language, HARMS["javascript"]), node.range().start
    for form in chance.sample(forms, len(forms)):
        lines = file.lines
        lines.insert(at.line, lines[at.line][: at.column] + form)
        yield file.path, "\n".join(lines), at.line + 1


def _changed_statements(file):
    """The innermost statement around each added line, if a line can be put before it."""
    lines = file.lines
    statements = [node for node in file.nodes() if node.parent().kind() in BLOCKS and node.kind() not in BLOCKS]
    innermost = {at: node for node in statements for at in span(node)}
    found = {span(innermost[at]): innermost[at] for at in sorted(file.added) if at in innermost}.values()
    starts_line = (node for node in found if not lines[node.range().start.line][: node.range().start.column].strip())
    return [node for node in starts_line if not re.match(r"""r?["']|#|/[/*]|from __future__""", node.text())]


def without_a_hunk(files, chance):
    """Returns a path, its text with one hunk of code as it was, and that hunk's lines from 1. None if it has none."""
    code = [(file, file.added) for file in files if file.is_code and file.old]
    hunks = [(file, old, new) for file, added in code for old, new in file.hunks if added.intersection(new)]
    if not hunks:
        return None
    file, old, new = chance.choice(hunks)
    lines = file.lines
    lines[new.start : new.stop] = file.old.split("\n")[old.start : old.stop]
    return file.path, "\n".join(lines), range(new.start + 1, new.stop + 1)


def hollowed(files):
    """Returns, by path, the test files in which each test that was written or changed ends before it tests anything.

    They still name what the commit added. It is empty if the commit also tests in other ways, as by a row in a table.
    """
    defined = r"\b(?:def|class|function) (\w+)"
    code = [file for file in files if file.is_code]
    names = {name for file in code for name in {*re.findall(defined, file.new)} - {*re.findall(defined, file.old)}}
    texts = {}
    for file in (file for file in files if file.is_test and file.new):
        if not file.language:
            return {}
        nodes, added, lines = file.nodes(), file.added, file.lines
        innermost = {at: node for node in nodes if _body_of_test(node) for at in span(_decorated(node))}
        others = [node for node in nodes if node.parent().parent() is None]
        idle = [node for node in others if IMPORT.match(node.text()) or not file.old or span(node).start in added]
        if added - innermost.keys() - {at for node in idle for at in span(node)}:
            return {}
        tests = {span(innermost[at]).start: innermost[at] for at in added if at in innermost}
        for _, test in sorted(tests.items(), reverse=True):
            start = _body_of_test(test).range().start
            line = lines[start.line]
            if file.language == "python":
                lines[start.line] = f"{line[: start.column]}{_ending(file, test, names)}\n{line}"
            else:
                lines[start.line] = f"{line[: start.column + 1]} {_ending(file, test, names)}{line[start.column + 1 :]}"
        if tests:
            texts[file.path] = "\n".join(lines)
    return texts


def _decorated(node):
    return node.parent() if node.parent().kind() == "decorated_definition" else node


def _body_of_test(node):
    """None if the node is no test."""
    if node.kind() in ("function_definition", "function_declaration"):
        return node.field("body") if re.match("test|Test|Fuzz", node.field("name").text()) else None
    if node.kind() == "call_expression" and re.match(r"(\w+\.)?(it|test)\b", node.field("function").text()):
        bodies = (each.field("body") for each in node.field("arguments").children())
        return next((body for body in bodies if body and body.kind() == "statement_block"), None)
    return None


def _ending(file, test, names):
    """Statements that mention the new names which the test uses, and then end it."""
    imported = set(re.findall(r"\w+", " ".join(filter(IMPORT.match, file.lines))))
    used = sorted({f"{a}.{b}" for a, b in re.findall(r"(\w+)\.(\w+)", test.text()) if a in imported and b in names})
    if file.language == "python":
        return "; ".join([*(f"assert {name}" for name in used), "return"])
    if file.language == "go":  # what follows is still compiled
        return "return;"
    callback = _body_of_test(test).parent()
    given = re.findall(r"\w+", (callback.field("parameters") or callback.field("parameter")).text())[:1]
    finish = [f"{name}();" if name == "done" else f"if ({name} && {name}.end) {{ {name}.end(); }}" for name in given]
    return " ".join([*(f"{name}.toString();" for name in used), *finish, "return;"])
