"""One run of a check, on a view of its own, with the report of its tests."""

import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from django.utils.translation import gettext_noop

from gate.removal import remove_tree
from gate.sandbox import Access, CommandResult, Site, run_command
from gate.sandbox.views import Replacements
from gate.tools.disk import open_file
from goals.checks import reports
from goals.checks.reports import LARGEST_REPORT, BadReport, Tests

# pytest expands variables in this name, so one that a test starts writes elsewhere.
PIPE = "runners${PYTEST_CURRENT_TEST}"
ASKING_FAILED = re.compile(
    r"--test-reporter\S* (is not allowed|must match)|Cannot find package 'junit'|unrecognized arguments:.*--junitxml"
)
LAST_WORDS_SECONDS = 5  # with no sandbox, a process can outlive its check and keep the pipe open
OUR_LINE = re.compile(r"^-+ generated xml file: .*\n", re.M)


@dataclass(frozen=True)
class Run:
    exit_code: int | None
    output: str
    timed_out: bool = False
    start_error: str = ""
    tests: Tests | None = None
    bad_report: str = ""
    """Why its report could not be read."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), tests=stored["tests"] and Tests(**stored["tests"]))

    def passes(self, before: "Run | None" = None) -> bool:
        return self.exit_code == 0 and not self.fault(before)

    def fault(self, before: "Run | None" = None) -> str:
        """Why its exit code cannot be believed. `before` is its run at the baseline."""
        if self.bad_report:
            return f"Its JUnit report cannot be used: {self.bad_report}."
        if self.exit_code != 0 or before is None:
            return ""
        if before.tests and not self.tests:
            return gettext_noop("It ended with success before its tests were reported, as they were before any work.")
        # A check may be written to pass whatever some of its tests do.
        if self.tests and self.tests.failed and not (before.exit_code == 0 and before.tests and before.tests.failed):
            return gettext_noop("It ended with success, but reported tests that fail.")
        return ""


def run_check(
    site: Site, command: str, *, timeout: float, alive: Callable[[], bool], access: Access, replacing: Replacements
) -> Run:
    """`site.private` is made anew and removed, so no run leaves anything for another."""
    site = site.resolved
    own_report = site.scratch / "junit.xml"

    def attempt(asking: Callable[[Site, Path], dict[str, str]]) -> tuple[CommandResult, bytes]:
        remove_tree(site.private)
        site.prepare()
        with _collecting(site.scratch / PIPE) as collected:
            variables = {**site.variables, **asking(site, site.scratch / PIPE), "CYBERNETICS_JUNIT": str(own_report)}
            asked = replace(site, variables=variables)
            result = run_command(
                asked, command, timeout=timeout, alive=alive, access=access, fresh_view=True, replacing=replacing
            )
        return result, bytes(collected)

    try:
        result, collected = attempt(_asking_runners)
        if ASKING_FAILED.search(result.output):  # an old Node, or a project that chooses its own reporters
            result, collected = attempt(lambda _site, _pipe: {})
        run = Run(result.exit_code, OUR_LINE.sub("", result.output), result.timed_out, result.start_error)
        try:
            return replace(run, tests=_tests(own_report, collected, run))
        except BadReport as error:
            return replace(run, bad_report=str(error))
    finally:
        remove_tree(site.private)


def _asking_runners(site: Site, pipe: Path) -> dict[str, str]:
    """The variables that have pytest and Node write a report unasked."""
    destination = str(pipe).replace("\\", "\\\\").replace('"', '\\"')
    options = {
        "PYTEST_ADDOPTS": shlex.quote(f"--junitxml={pipe}"),
        "NODE_OPTIONS": "--test-reporter=spec --test-reporter-destination=stdout "
        f'--test-reporter=junit --test-reporter-destination="{destination}"',
    }
    return {name: f"{ours} {site.variables.get(name, '')}".strip() for name, ours in options.items()}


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
    if os.path.lexists(own_report):
        try:
            with open_file(own_report) as file:
                return reports.from_junit(file.read(LARGEST_REPORT + 1))
        except OSError:
            raise BadReport("it is not a regular file that can be read") from None
    return reports.from_junit(collected) if collected else reports.from_output(run.output)
