"""The functions and tests that files define, and what a change did to them. Indentation tells, in any language."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from gate.proof import harness, reports
from gate.proof.harness import Files
from gate.snapshots import Edit, Version

LINE = r"""(?:"{3}(?s:.*?)"{3}|'{3}(?s:.*?)'{3}|[=(,:]\ ?`[^`]*`|.)*+"""
"""The rest of a line, with any string that goes on below it."""
FUNCTION = re.compile(
    r"""^(?P<indent>[ \t]*+)(?:
        (?:[\w()]+\ ){0,4}?(?:def|func|fn|function)\b[ *]*(?:\([^)\n]*\)\ *)?(\w+)
      | (?:it|test)[.\w]*[( ]\s*["'`](.{1,300}?)["'`](?=\s*,|\ do)
      | (?:\w+[ .]){0,4}(\w+)(?=\ *[=:]\ *(?:async\ )?(?:function\b|lambda\b|(?:\(.{0,300}\)|\w+)\ *=>))
      | (?:[\w<>\[\]]+\ ){0,5}(?!(?:if|for|while|switch)\b)(\w+)(?=\([^"'`\n]{0,300}\)[^;=\n]{0,100}\{)  # a method
    )"""
    rf"(?P<body>{LINE}(?:\n\s*?^(?P=indent)(?=[ \t]+\S|[)\]}}]){LINE})*+)",
    re.M | re.X,
)
CLASS = re.compile(r"\b(?:class|struct|type) (\w+)")
ASSIGNED = re.compile(r"\b(\w+) *(?::[^=\n]{1,80})?=(?![=>])")
WORD = re.compile(r"\w+")
MEANING = re.compile(r"(?!self\b)\b\w+|[^\s\w'\"`(),;]")
"""What stays of a test when it is formatted anew, or moved into a class."""
PARAMETERS = re.compile(r"(\bTest\w*)/.*|(?:\[.*\]|\(\))?(?: #\d+)?$", re.S)
SWALLOWED = re.compile(
    r"\btry\b(?s:(?!\bfinally\b).)*?\b(except|catch)\b[^:{]*|( +)with .*suppress\(.*(\n\2 .*)*|#.*|//.*"
)
"""Where a failure would be caught, and comments."""
ASSERTS = re.compile(
    r"""assert(?!\w*[ (.!]*(ok\()?(true|1)\)?;?$) | expect | raise | throw | reject | warns | should | must | fail
      | panic | check | verify | compare | equal | match | \bt\.(?!Log|Run|Parallel|Helper|end\b|pass\b)\w | \(t[,)]""",
    re.I | re.M | re.X,
)
READS_CODE = re.compile(r"""getsource|\b(open|[rR]ead\w*|Path)\(.*(\.(py|[cm]?[jt]s|go|rs)["']|\w\.__file__)""")

Functions = Mapping[str, Sequence[str]]
"""By name, the text after the name of each function that has it. A test's title is its name."""


def functions(files: Iterable[Version | None]) -> Functions:
    found = defaultdict(list)
    for match in (match for file in files for match in FUNCTION.finditer(_text(file))):
        found[next(filter(None, match.groups()[1:]))].append(match["body"])
    return dict(found)


def with_functions_of(other: Files, edits: Sequence[Edit], only: Container[str] | None = None) -> Files:
    """Returns the edited files with each function replaced by its form in `other`. `only` names those to replace."""
    files = {}
    for edit in edits:
        if edit.after and other.get(edit.path):
            text = _text(edit.after)
            for name, ours, theirs in _rewritten(functions([edit.after]), functions([other[edit.path]])):
                if only is None or name in only:
                    text = text.replace(name + ours, name + theirs, 1)
                    files[edit.path] = harness.file_of(text.encode(errors="surrogateescape"), edit.after.mode)
    return files


def _rewritten(ours: Functions, theirs: Functions) -> Iterator[tuple[str, str, str]]:
    """Yields the name and both texts of each function that the two have in different forms."""
    for name in ours.keys() & theirs.keys():
        changed = (body for body in ours[name] if body not in theirs[name])
        for body, other in zip(changed, (body for body in theirs[name] if body not in ours[name]), strict=False):
            yield name, body, other


class NewNames:
    """The names that a change to the program brings, by what they are for."""

    def __init__(self, program: Sequence[Edit]) -> None:
        edits = [edit for edit in program if harness.is_source(edit.path)]
        old, new = functions(edit.before for edit in edits), functions(edit.after for edit in edits)
        before = {word for edit in edits for word in WORD.findall(_text(edit.before))}
        after = "\n".join(_text(edit.after) for edit in edits)
        added = {name for name in new if len(new[name]) > len(old.get(name, ()))} | set(CLASS.findall(after)) - before
        self.helpers = added & {word for _name, body, _old in _rewritten(new, old) for word in WORD.findall(body)}
        """New functions and classes that the functions which were there have begun to use."""
        self.features = added - self.helpers
        self.all = added | set(ASSIGNED.findall(after)) - before


class WrittenTests:
    """The tests in some changed files, before and after. Each is asked for by the name that its runner gives it."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        scripts = [edit for edit in edits if harness.is_test_script(edit.path) or edit.path.endswith(".rs")]
        self._old, self._new = functions(edit.before for edit in scripts), functions(edit.after for edit in scripts)
        self.words = {word for edit in scripts for word in WORD.findall(_text(edit.after))}

    def is_changed(self, name: str) -> bool:
        return bool(_meanings(_bodies(name, self._new)) - _meanings(_bodies(name, self._old)))

    def asserts(self, name: str) -> bool:
        """Whether it, or a function that it calls, seems to assert what code does and to let a failure through."""
        bodies = _bodies(name, self._new)
        called = (body for word in WORD.findall(" ".join(bodies)) for body in self._new.get(word, ()))
        if any(map(READS_CODE.search, bodies)):
            return False
        return not bodies or any(ASSERTS.search(SWALLOWED.sub("", body)) for body in (*bodies, *called))

    def words_of(self, name: str) -> set[str]:
        """Returns the words in a test or, if it cannot be found, in all of these files."""
        return set(WORD.findall(" ".join(_bodies(name, self._new)))) or self.words

    def renamed(self, before: reports.Tests | None, now: reports.Tests | None) -> dict[str, str]:
        """Returns the new name, by the old one, of each test that was only renamed, moved or given a new parameter."""
        if not (before and now and before.named and now.named):
            return {}
        gone = [name for name in reports.lost(before, now) if name not in now.cases]
        kept = _meanings(body for bodies in self._new.values() for body in bodies)
        free, found = {name: _marks(name, self._new) for name in reports.added(before, now)}, {}
        for name in gone:
            marks = _marks(name, self._old) if _meanings(_bodies(name, self._old)) <= kept else {_stem(name)}
            if twin := next((each for each in free if free[each] & marks), None):
                found[name] = twin
                del free[twin]
        return found


def _marks(name: str, known: Functions) -> set[str]:
    """Returns what a test is recognised by: its text or, where its title is generated, either half of its name."""
    *place, title = re.split(r" > |[.:]", _stem(name))
    return {_stem(name), *(_meanings(_bodies(name, known)) or (f"in {place}", f"called {title}"))}


def _bodies(name: str, known: Functions) -> Sequence[str]:
    """Returns the functions whose name is the longest ending of a test's."""
    stem = _stem(name)
    endings = (stem[start.end() :] for start in re.finditer(r"^|[ .:/#]", stem))
    return next((known[ending] for ending in endings if ending in known), ())


def _stem(name: str) -> str:
    return PARAMETERS.sub(r"\1", name, count=1)


def _meanings(bodies: Iterable[str]) -> set[str]:
    return {" ".join(MEANING.findall(body)) for body in bodies}


def _text(file: Version | None) -> str:
    return harness.content(file).decode(errors="surrogateescape")
