"""One run of a check, with the report of its tests."""

import fcntl
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from gate.proof import printed, reports, runners, words
from gate.proof.reports import LARGEST_REPORT, BadReport, Tests
from gate.proof.runners import Haste as Haste
from gate.snapshots.disk import open_file

MOST_ATTEMPTS = 4
LAST_WORDS_SECONDS = 5  # with no sandbox, a process can outlive its check and keep the pipe open


@dataclass(frozen=True)
class Run:
    exit_code: int | None
    output: str
    timed_out: bool = False
    start_error: str = ""
    tests: Tests | None = None
    bad_report: str = ""
    """Why its report could not be read."""
    seconds: float = 0

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), tests=stored["tests"] and Tests(**stored["tests"]))

    @property
    def cases(self) -> Mapping[str, reports.Outcome]:
        return self.tests.cases if self.tests else {}

    @property
    def failing(self) -> list[str]:
        return self.tests.failing if self.tests else []

    @property
    def names_tests(self) -> bool:
        return bool(self.tests and self.tests.named)

    @property
    def did_not_load(self) -> bool:
        """Whether some code did not compile or load, so that a failure says nothing of what the code does."""
        outcomes = set(self.cases.values())
        if "unloaded" in outcomes:
            return True
        return self.exit_code != 0 and printed.did_not_load(self.output, names_failures="failed" in outcomes)

    def passes(self, before: "Run | None" = None) -> bool:
        return self.exit_code == 0 and not self.fault(before)

    def fault(self, before: "Run | None" = None) -> str:
        """Returns why the exit code cannot be believed, or "" if it can. `before` is the run on the base."""
        if self.bad_report:
            return f"Its JUnit report cannot be used: {self.bad_report}."
        if self.exit_code != 0 or before is None:
            return ""
        if before.tests and not self.tests:
            return words.UNREPORTED
        # A check may be written to pass whatever some of its tests do.
        if self.tests and self.tests.failed and not (before.exit_code == 0 and before.tests and before.tests.failed):
            return words.REPORTS_FAILURES
        return ""


def with_report(
    start: Callable[[dict[str, str]], Run],
    variables: Mapping[str, str],
    scratch: Path,
    *,
    haste: Haste = Haste(),
    uncut: Callable[[str], str] = str,
) -> Run:
    """Returns the run that `start` makes in bash with the variables that it is given, and the tests that it reported.

    `scratch` is a new folder that the command can write to. `uncut` returns the whole of an output that was cut.
    """
    refusals, scratch = "", scratch.resolve()
    for _attempt in range(MOST_ATTEMPTS):
        folder = Path(tempfile.mkdtemp(dir=scratch))  # a new one, since a command may have left links in the last
        pipe = folder / f"pytest{runners.UNLESS_NESTED}"
        given = runners.asking(variables, folder / "hooks", pipe, haste, refusals)
        with _collecting(pipe) as collected:
            began = time.monotonic()
            run = start(given | {"CYBERNETICS_JUNIT": str(folder / "junit.xml")})
            run = replace(run, seconds=time.monotonic() - began)
        run = _with_tests(run, folder, bytes(collected), uncut(run.output))
        if refusal := runners.REFUSAL.search(run.output):
            refusals += refusal[0]
        elif haste.only and not _answers(run, haste):
            haste = replace(haste, only=())
        else:
            break
    return run


def _answers(run: Run, haste: Haste) -> bool:
    """Whether a narrowed run says what became of its tests. It may have missed one, or a threshold of coverage."""
    tests = run.tests or Tests()
    if run.timed_out or run.did_not_load or (haste.stops_early and tests.failed):
        return True
    missed_one = tests.named and any(name not in tests.cases for name in haste.only)
    return not missed_one and (run.exit_code == 0 or bool(tests.failed))


@contextmanager
def _collecting(pipe: Path) -> Iterator[bytearray]:
    """Makes a named pipe, and yields all that is written to it. In a file, a second runner would erase the first."""
    collected = bytearray()
    os.mkfifo(pipe, 0o600)
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with suppress(AttributeError, OSError):  # Linux mixes no reports that fit
        fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, 2**20)

    def drain() -> None:
        os.set_blocking(reading, True)
        with os.fdopen(reading, "rb", buffering=0) as file:
            while chunk := file.read(1 << 16):
                collected.extend(chunk[: LARGEST_REPORT + 1 - len(collected)])

    reader = threading.Thread(target=drain, daemon=True)
    with pipe.open("wb"):  # held open, so that it does not end with the first runner
        reader.start()
        yield collected
    reader.join(LAST_WORDS_SECONDS)


def _with_tests(run: Run, folder: Path, collected: bytes, output: str) -> Run:
    # Without the lines that say little, the whole output may be shorter than what was kept of it.
    shown = printed.shortened(output)
    run = replace(run, output=shown if len(shown) <= len(run.output) else printed.shortened(run.output))
    try:
        if os.path.lexists(folder / "junit.xml"):
            return replace(run, tests=reports.from_junit(_read(folder / "junit.xml")))
    except BadReport as error:
        return replace(run, bad_report=str(error))
    try:
        recorded = _read(folder / "hooks/cases")
        cases = [*reports.junit_cases(collected + _read(folder / "hooks/java.xml")), *reports.recorded(recorded)]
    except BadReport:  # we asked for it, so the work is not to blame
        return replace(run, tests=printed.summary(output) or Tests(partial=True))
    cases += printed.cases(output, tap=not recorded)
    if not (cases or collected or recorded):
        return replace(run, tests=printed.summary(output))
    return replace(run, tests=replace(Tests.of(cases), partial=printed.is_partial(output)))


def _read(report: Path) -> bytes:
    """Returns a report's bytes, or none if it is missing. The command could write here, so no link is followed."""
    if not os.path.lexists(report):
        return b""
    with suppress(OSError), open_file(None, str(report)) as file:
        if report.parent.resolve() == report.parent:
            return file.read(LARGEST_REPORT + 1)
    raise BadReport("it is not a regular file that can be read")
