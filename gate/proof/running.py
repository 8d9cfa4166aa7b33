"""One run of a check, with the report of its tests."""

import os
import re
import shlex
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from gate.proof import reports, words
from gate.proof.reports import LARGEST_REPORT, BadReport, Tests
from gate.snapshots.disk import closing

# pytest expands variables in this name, so one that a test starts writes elsewhere.
PIPE = "runners${PYTEST_CURRENT_TEST}"
ASKING_FAILED = re.compile(
    r"--test-reporter\S* (is not allowed|must match)|Cannot find package 'junit'|unrecognized arguments:.*--junitxml"
)
LAST_WORDS_SECONDS = 5  # with no sandbox, a process can outlive its check and keep the pipe open
OUR_LINE = re.compile(r"^-+ generated xml file: .*\n", re.M)


@dataclass(frozen=True)
class Haste:
    """How a run may be cut short, where the only question is whether some test fails. Not every runner can."""

    stops_early: bool = False
    """At the first test that fails."""
    only: tuple[str, ...] = ()
    """The names of the tests to run. Others may run too."""
    seconds: float | None = None
    """A limit below the usual one."""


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

    def passes(self, before: "Run | None" = None) -> bool:
        return self.exit_code == 0 and not self.fault(before)

    def fault(self, before: "Run | None" = None) -> str:
        """Why its exit code cannot be believed. `before` is its run on the base."""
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


def with_report(start: Callable[[dict[str, str]], Run], variables: Mapping[str, str], scratch: Path) -> Run:
    """Returns the run that `start` makes with the variables that it is given, and the tests that it reported.

    `scratch` is a new folder that the command can write to.
    """
    own_report, pipe = scratch / "junit.xml", scratch / PIPE
    variables = {**variables, "CYBERNETICS_JUNIT": str(own_report)}
    with _collecting(pipe) as collected:
        run = start(variables | _asking_runners(variables, pipe))
    if ASKING_FAILED.search(run.output):  # an old Node, or a project that chooses its own reporters
        run, collected = start(variables), bytearray()
    run = replace(run, output=OUR_LINE.sub("", run.output))
    try:
        return replace(run, tests=_tests(own_report, bytes(collected), run))
    except BadReport as error:
        return replace(run, bad_report=str(error))


def _asking_runners(variables: Mapping[str, str], pipe: Path) -> dict[str, str]:
    """The variables that have pytest and Node write a report unasked."""
    destination = str(pipe).replace("\\", "\\\\").replace('"', '\\"')
    options = {
        "PYTEST_ADDOPTS": shlex.quote(f"--junitxml={pipe}"),
        "NODE_OPTIONS": "--test-reporter=spec --test-reporter-destination=stdout "
        f'--test-reporter=junit --test-reporter-destination="{destination}"',
    }
    return {name: f"{ours} {variables.get(name, '')}".strip() for name, ours in options.items()}


@contextmanager
def _collecting(pipe: Path) -> Iterator[bytearray]:
    """A pipe, because a check may start a runner twice, and the second would overwrite a file."""
    collected = bytearray()

    os.mkfifo(pipe, 0o600)
    reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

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


def _tests(own_report: Path, collected: bytes, run: Run) -> Tests | None:
    if not os.path.lexists(own_report):
        return reports.from_junit(collected) if collected else reports.from_output(run.output)
    with suppress(OSError):
        descriptor = os.open(own_report, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with closing(descriptor):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return reports.from_junit(os.read(descriptor, LARGEST_REPORT + 1))
    raise BadReport("it is not a regular file that can be read")
