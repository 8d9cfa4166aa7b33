"""What a check's output says of its tests, for the runners that write no report."""

import re
from collections import Counter
from collections.abc import Iterator

from gate.proof.reports import LONGEST_NAME, Case, Outcome, Tests

COLOUR = re.compile(r"\x1b\[[\d;]*m")
PROGRESS = re.compile(r"^(?:(?:\S+ )?[.sxXFE]+ *\[ *\d+%\]|(?=.*\.{3})[.sxXFE*]+)\r?$\n?", re.M)
NUMBER = re.compile(r"\d[\d.,]*(?: ?(?:[nuµm]?s(?:ec)?|[kKMG]i?B)\b)?")
MOST_FIGURES, LONGEST_FIGURE = 10, 300
UNITTEST = re.compile(r"^Ran (\d+) tests? in \S+\s+(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?", re.M)
UNITTEST_FAILURE = re.compile(r"^(?:FAIL|ERROR): ([\w.]+) \(([\w.]+?)(?:\.\1)?\)", re.M)
SUMMARIES = re.compile(
    r"""^[= ]*(?:\d+\ [a-z]+,?\ )+in\ [\d.]+s.*  # pytest
      | ^\ *Tests:?\ +\d.*                       # Jest, Vitest
      | ^\ +\d+\ (?:passing|failing|pending)\b.* # Mocha
      | ^test\ result:\ .*                       # Cargo
      | ^[\#ℹ]\ (?:pass|fail|skipped|todo)\ +\d+$  # TAP, node --test
    """,
    re.M | re.X,
)
WORDS = {
    **dict.fromkeys(["passed", "passing", "pass", "xpassed"], "passed"),
    **dict.fromkeys(["failed", "failing", "fail", "error", "errors"], "failed"),
    **dict.fromkeys(["skipped", "pending", "ignored", "todo", "xfailed"], "skipped"),
}

GO_TEST = re.compile(r"(?:=== RUN  |--- (PASS|FAIL|SKIP):) (\S+)(?: \([\d.]+s\))?$", re.M)
GO_PACKAGE = re.compile(r"^(ok  |FAIL)\t(\S+)(?:\t| \[).*", re.M)
GO_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "SKIP": "skipped"}
CARGO = re.compile(
    r"^ +(?:Running .*/(\w+)-\w+\)?|Doc-tests (\S+))$"
    r"|^test (.+?)(?: \(line \d+\))?(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)",
    re.M,
)
CARGO_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
TAP = re.compile(r"^(TAP version \d+|1\.\.\d+)$", re.M)
TAP_RESULT = re.compile(r"( *)(not )?ok \d+(?: -)? ?(.*?)(?: ?(?<!\\)# *(?:(skip|todo)|time=).*)?", re.I)
TAPE = re.compile(r"^TAP version 13\n# (?!Subtest)", re.M)
TAPE_TEST = re.compile(r"^# (?!(?:tests|pass|fail|todo|skip) +\d+$|ok$)(SKIP |TODO )?(.*)", re.M)
RSPEC_UNLOADED = re.compile(r"^(?:An error occurred w|W)hile loading (\S+?)\.?(?: a `raise.*)?$", re.M)
ECHOED = re.compile(r"^=+ (?:FAILURES|ERRORS) =+$.*?(?=^=+ |\Z)", re.M | re.S)

ASKED_FOR = re.compile(
    r"""^(?:-+\ generated\ xml\ file:\ | (?:Test\ results|JSON\ report)\ written\ to).*\n
      | ^===\ RUN\ +(\S+)\n (?:\ {4}.*\n)*+ (?=---\ PASS:\ \1\ )  # with what a Go test logged that passed
      | ^(?:===\ (?:RUN|PAUSE|CONT)\ | \ *---\ PASS:\ ).*\n
    """,
    re.M | re.X,
)

DID_NOT_COMPILE = re.compile(
    r"""^(?:E\ )?[ \t]*(?:Syntax|Indentation|Tab)Error\b(?!.*JSON)   # Python, JavaScript, Ruby
      | \[(?:build|setup)\ failed\] | ^(?:vet:\ )?\S+\.go:\d+:\d+:\  # Go
      | ^error(?:\[E\d+\]|:\ could\ not\ compile)                    # Rust
      | COMPILATION\ ERROR | Compilation\ failed | ^e:\ \S+\.kt      # Maven, Gradle
      | \berror\ TS\d+: | Transform\ failed\ with                    # TypeScript
      | ^\S+:\d+(?::\d+)?:\ (?:fatal\ )?error: | undefined\ reference\ to  # javac, C
      | :\ syntax\ error\b                                           # shells
    """,
    re.M | re.X,
)
DID_NOT_IMPORT = re.compile(
    r"""^(?:E\ +)?(?:ImportError|ModuleNotFoundError|LoadError)\b | Cannot\ find\ (?:module|package)
      | ,\ in\ <module>\n\ +(?:import|from)\  | Exception\ during\ run:
      | \A(?!(?s:.*)AssertionError)(?s:.*)\ at\ (?:Module\.)?require\ \(node:
    """,
    re.M | re.X,
)


def shortened(output: str) -> str:
    """Returns it without the lines that we asked for, and without the passes that would bury a failure in TAP."""
    output = ASKED_FOR.sub("", output)
    return re.sub(r"(?m)^ *ok \d+\b.*\n", "", output) if re.search(r"(?m)^ *not ok \d", output) else output


def without_progress(output: str) -> str:
    """Returns it without colours, and without the rows of dots by which a runner shows its progress."""
    return PROGRESS.sub("", COLOUR.sub("", output)).strip()


def figures(before: str, now: str) -> list[tuple[str, str]]:
    """Returns the last lines that differ between two outputs only in their numbers, each as it was and as it is."""
    old, new = (
        {NUMBER.sub("0", " ".join(line.split())): line.strip() for line in without_progress(output).splitlines()}
        for output in (before, now)
    )
    pairs = [(old[shape], line) for shape, line in new.items() if old.get(shape, line).split() != line.split()]
    return [pair for pair in pairs if len(pair[1]) <= LONGEST_FIGURE][-MOST_FIGURES:]


def did_not_load(output: str, *, names_failures: bool) -> bool:
    output = COLOUR.sub("", output)
    return bool(DID_NOT_COMPILE.search(output) or (not names_failures and DID_NOT_IMPORT.search(output)))


def is_partial(output: str) -> bool:
    """Whether it was cut, and has results that are known from nowhere else."""
    return "bytes left out" in output and any(each.search(output) for each in (CARGO, GO_PACKAGE, TAP))


def cases(output: str, *, tap: bool) -> list[Case]:
    """Returns the tests that Go, Cargo and TAP list, and the files that RSpec could not load."""
    output = ECHOED.sub("", COLOUR.sub("", output).replace("\r\n", "\n"))  # pytest repeats what a failed test printed
    found = [*_go(output), *_cargo(output), *(Case(name, "unloaded") for name in RSPEC_UNLOADED.findall(output))]
    if tap and TAP.search(output):
        found += _tape(output) if TAPE.search(output) else _tap(output)
    return found


def _go(output: str) -> Iterator[Case]:
    parts = GO_PACKAGE.split(output)
    for text, verdict, package in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        # A test that began and never ended took its process with it.
        ends = {name: word for word, name in GO_TEST.findall(text) if word or verdict == "FAIL"}
        if "=== RUN" in text:  # or else only those that failed are listed
            yield from (Case(f"{package}.{name}", GO_OUTCOMES.get(word, "failed")) for name, word in ends.items())
        elif verdict == "FAIL" and not ends:
            yield Case(package, "unloaded", output)


def _cargo(output: str) -> list[Case]:
    found, target = [], ""
    for binary, documented, name, word in CARGO.findall(output):
        target = binary or documented or target
        if name:
            found.append(Case(f"{target}::{name}", CARGO_OUTCOMES[word]))
    # With --quiet or --nocapture, some are not listed.
    counts = re.findall(r"^test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ignored", output, re.M)
    return found if len(found) >= sum(int(count) for each in counts for count in each) else []


def _tap(output: str) -> Iterator[Case]:
    parents, last_depth = dict[int, str](), 0
    for line in output.splitlines():
        if subtest := re.fullmatch(r"( *)# Subtest: (.*)", line):
            parents[len(subtest[1])] = subtest[2]
        elif result := TAP_RESULT.fullmatch(line[:1000]):
            depth = len(result[1])
            titles = [title for indent, title in sorted(parents.items()) if indent < depth]
            if depth >= last_depth:  # or else it sums up its subtests
                outcome: Outcome = "skipped" if result[4] else "failed" if result[2] else "passed"
                yield Case(" > ".join([*titles, result[3] or "unnamed"]), outcome)
            last_depth = depth


def _tape(output: str) -> Iterator[Case]:
    """tape prints a comment for each test, and a result for each assertion. An exception ends it with no plan."""
    parts = TAPE_TEST.split(output[output.index("TAP version 13") :])
    for number in range(1, len(parts), 3):
        skipped, name, text = parts[number : number + 3]
        crashed = number == len(parts) - 3 and not TAP.search(text)
        failed = crashed or any(case.outcome == "failed" for case in _tap(text))
        yield Case(name, "skipped" if skipped else "failed" if failed else "passed", text)


def summary(output: str) -> Tests | None:
    """Returns the counts that a runner printed at its end."""
    output, counts = COLOUR.sub("", output), Counter[str]()
    runs, lines = UNITTEST.findall(output), SUMMARIES.findall(output)
    for total, details in runs:
        given = Counter({word.strip(): int(count) for word, count in re.findall(r"([a-z ]+)=(\d{1,9})", details)})
        ran = int(total[:9])
        skipped = min(given["skipped"] + given["expected failures"], ran)
        failed = min(given["failures"] + given["errors"], ran - skipped)  # one test can fail in several subtests
        counts.update(passed=ran - skipped - failed, failed=failed, skipped=skipped)
    for line in lines:
        words = re.findall(r"([a-z]+) +(\d{1,9})$", line) or [
            pair[::-1] for pair in re.findall(r"(\d{1,9}) ([a-z]+)", line)
        ]
        for word, count in words:
            counts[WORDS.get(word, "")] += int(count)
    if not runs and not any(word in counts for word in WORDS.values()):
        return None
    failing: dict[str, Outcome] = {}
    for name, owner in UNITTEST_FAILURE.findall(output):
        is_module = owner.endswith("._FailedTest")
        failing[(name if is_module else f"{owner}.{name}")[:LONGEST_NAME]] = "unloaded" if is_module else "failed"
    return Tests(counts["passed"], counts["failed"], counts["skipped"], failing, partial=is_partial(output))
