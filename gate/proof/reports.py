"""Which tests a check ran: as its reports name them, and how they differ from run to run."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, get_args
from xml.parsers import expat

LARGEST_REPORT = 32 * 2**20
DEEPEST = 100
LONGEST_NAME = 300

Outcome = Literal["passed", "failed", "skipped", "unloaded"]
"""`unloaded` is a file that failed before it could say which tests it has."""

OUTCOMES: dict[str, Outcome] = {"failure": "failed", "error": "failed", "skipped": "skipped"}
SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
STRAY = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(x0*1?[\da-f]|0*[12]?\d|3[01]);", re.I)
INDEX = re.compile(r"(?<=[a-z])\d+\b")
"""As in `test[row0]`. It moves when a row is put before it."""
GENERATED = re.compile(r"\[.*\]| ?#\d+$|(?<![\w.])/\S+/|-?\b[\da-f]{4,}\b(?!\.\d)|-?\d+(?:\.\d+)?", re.S)
"""Parameters, numbers, ids and folders, which may come from the program or differ from run to run."""
MISSING_NAME = re.compile(
    r"""\b(?:NameError|ImportError|ModuleNotFoundError|ReferenceError|NoSuchMethodError|NoClassDefFoundError|LoadError)\b
      | AttributeError:\ (?!'NoneType') | NoMethodError:(?!.*\bnil\b) | unexpected\ keyword\ argument
      | is\ not\ a\ (?:function|constructor) | Cannot\ find\ (?:module|package) | does\ not\ provide\ an\ export
      | \bundefined\ [!=]== ?\ | \bundefined\ ==\  | ^\+\ undefined$ | Received:\ undefined | expected\ undefined\ to
      | \.go:\d+:\d+:\ .*(?:undefined|unknown\ field)
    """,
    re.M | re.X,
)


class BadReport(Exception):
    """The message says what is wrong with it."""


class Case(NamedTuple):
    name: str
    outcome: Outcome
    error: str = ""


@dataclass(frozen=True)
class Tests:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    cases: dict[str, Outcome] = field(default_factory=dict)
    named: bool = False
    """Whether `cases` has every test. A summary names at most those that failed."""
    partial: bool = False
    """Some of the counts were in output that was left out."""
    missing_name: list[str] = field(default_factory=list)
    """Those of `failing` whose error is only that a name does not exist."""

    @classmethod
    def of(cls, found: Iterable[Case]) -> Self:
        cases, missing, seen = dict[str, Outcome](), list[str](), Counter[str]()
        # Namesakes are numbered by outcome, since runners side by side report in any order.
        for title, outcome, error in sorted(found, key=lambda case: get_args(Outcome).index(case.outcome)):
            title = STRAY.sub("", title[:LONGEST_NAME]).encode(errors="replace").decode()
            seen[title] += 1
            name = title if seen[title] == 1 else f"{title} #{seen[title]}"
            cases[name] = outcome
            if outcome in ("failed", "unloaded") and MISSING_NAME.search(error):
                missing.append(name)
        counts = Counter(cases.values())
        failed = counts["failed"] + counts["unloaded"]
        return cls(counts["passed"], failed, counts["skipped"], cases, named=True, missing_name=missing)

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    @property
    def failing(self) -> list[str]:
        return [name for name, outcome in self.cases.items() if outcome in ("failed", "unloaded")]


def recorded(data: bytes) -> list[Case]:
    """Returns what the hooks wrote, which is a line of JSON for each test."""
    found = []
    for line in _within_limit(data).decode(errors="replace").split("\n"):
        with suppress(ValueError, TypeError, RecursionError):
            case = Case(*map(str, json.loads(line)))  # type: ignore[arg-type]
            found += [case] if case.outcome in get_args(Outcome) else []
    return found


def from_junit(data: bytes) -> Tests:
    return Tests.of(junit_cases(data) if data.strip() else _cases(data))


def junit_cases(data: bytes) -> list[Case]:
    """`data` is any number of reports in a row."""
    found = []
    for document in filter(None, re.split(rb"(?<=>)\s*(?=<\?xml )", _within_limit(data).strip())):
        try:
            found += _cases(document)
        except BadReport:  # runners copy what tests print, whether or not XML allows it
            found += _cases(STRAY.sub("", document.decode(errors="replace")).encode())
    return found


def _within_limit(data: bytes) -> bytes:
    if len(data) > LARGEST_REPORT:
        raise BadReport(f"it is larger than the limit of {LARGEST_REPORT // 2**20} MB")
    return data


def _cases(document: bytes) -> list[Case]:
    """With expat itself, which can refuse a DOCTYPE, and finds Node's test cases outside any suite."""
    found: list[Case] = []
    around: list[tuple[str, dict[str, str]]] = []
    claims, tags = set[str](), set[str]()

    def start(tag: str, attributes: dict[str, str]) -> None:
        if not around and tag not in ("testsuites", "testsuite"):
            raise BadReport(f"it begins with <{tag[:40]}>, not <testsuites> or <testsuite>")
        if len(around) >= DEEPEST:
            raise BadReport(f"it nests deeper than the limit of {DEEPEST}")
        if tag == "testcase":
            suites = [each.get("name", "") for kind, each in around if kind == "testsuite"]
            found.append(Case(_name(attributes, suites), "passed"))
        elif tag in OUTCOMES and around[-1][0] == "testcase" and found[-1].outcome != "skipped":
            name, message = found[-1].name, attributes.get("message", "")
            is_file = message == "collection failure" or SCRIPT.search(name)
            outcome = "unloaded" if is_file and tag != "skipped" else OUTCOMES[tag]
            found[-1] = Case(name, outcome, f"{attributes.get('type', '')}: {message}")
        elif tag in ("testsuites", "testsuite"):
            claims.update(attributes.get(name, "0") for name in ("failures", "errors"))
        tags.add("pytest" if attributes.get("name") == "pytest" else tag)
        around.append((tag, attributes))

    def text(data: str) -> None:
        if around[-1][0] == "error" and found and found[-1].outcome == "unloaded":
            found[-1] = found[-1]._replace(error=(found[-1].error + data)[-1000:])

    def refuse_doctype(*_declaration: object) -> None:
        raise BadReport("it has a DOCTYPE")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _tag: around.pop()
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = text, refuse_doctype
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise BadReport(f"it is not valid XML ({str(error)[:100]})") from None
    if claims - {"0", ""} and not tags & {"failure", "error"}:
        raise BadReport("it counts failures, and names none")
    if "pytest" not in tags:
        return found
    # pytest has no namesakes. It lists a test again for an error in its teardown, and as passed for each retry.
    return list(({case.name: case for case in found} | {case.name: case for case in found if case.error}).values())


def _name(case: dict[str, str], suites: list[str]) -> str:
    name, owner = case.get("name", ""), case.get("classname", "")
    if name.startswith("/") and SCRIPT.search(name):  # Node names a file by a path that differs from view to view
        name = name.rpartition("/")[2]
    # Node's reporter says "test" for every class, and tells tests apart by their suites.
    return " > ".join([*suites, name]) if owner == "test" else ".".join(filter(None, [owner, name]))


def lost(before: Tests | None, now: Tests | None) -> list[str]:
    """The tests that ran before, and are now gone or skipped."""
    if not (before and now) or now.partial:
        return []
    if not (before.named and now.named):
        return [f"{before.ran - now.ran} of the {before.ran} that ran before"] if now.ran < before.ran else []
    suites = {name[: found.start()] for name in now.cases for found in re.finditer(" > ", name)}
    ran = [name for name, outcome in before.cases.items() if outcome in ("passed", "failed") and name not in suites]
    gone = _unmatched(ran, [name for name, outcome in now.cases.items() if outcome != "skipped"])
    unloaded = (name for name, outcome in before.cases.items() if outcome == "unloaded")
    return gone + [name for name in unloaded if now.cases.get(name) == "skipped"]


def fixed(before: Tests | None, now: Tests | None) -> list[str]:
    """The tests that failed before, and pass now."""
    if not (before and now):
        return []
    # A file that loads again, or a test that a summary no longer lists, is fixed only if nothing else fails.
    absent = {name for name, outcome in before.cases.items() if outcome == "unloaded" or not now.named}
    fixed = {name for name, outcome in now.cases.items() if outcome == "passed"}
    if not now.failed:
        fixed |= absent - now.cases.keys()
    return [name for name in before.failing if name in fixed]


def added(before: Tests, now: Tests) -> list[str]:
    """The tests that pass now, and did not exist before. A file that did not load had its tests all the same."""
    unloaded = tuple(name for name, outcome in before.cases.items() if outcome == "unloaded")
    new = _unmatched(list(now.cases), list(before.cases))
    return [name for name in new if now.cases[name] == "passed" and not name.startswith(unloaded)]


def _unmatched(names: list[str], others: list[str]) -> list[str]:
    """Returns the names that are left when each of `others` has taken the one that is most like it."""
    for varying in (re.compile("$^"), INDEX, GENERATED):
        spare, left = defaultdict[str, list[str]](list), []
        for other in others:
            spare[varying.sub("", other)].append(other)
        for name in names:
            if twins := spare[varying.sub("", name)]:
                twins.pop()
            else:
                left.append(name)
        names, others = left, [other for twins in spare.values() for other in twins]
    return names
