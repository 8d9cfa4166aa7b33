"""What the engine finds. Rounds store it as JSON, and the API shows it, so names stay."""

from collections.abc import Collection
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from gate.proof import printed, reports
from gate.proof.harness import is_test
from gate.proof.running import Run
from gate.snapshots.summaries import INSTALL_FOLDER

NAMED_TESTS = 200

Level = Literal["none", "weak", "self-tested", "tested", "held-out"]
RestsOn = Literal["original", "new-tests", "new-runner", "changed", "script", "settings", "nothing", "unknown"]
State = Literal["held", "inert", "exercised", "untested", "harness", "untried"]


def still_failing(before: Run, now: Run) -> list[str]:
    """Returns the tests that fail in both runs."""
    earlier = set(before.failing)
    return [name for name in now.failing if name in earlier]


def fails_only_in(run: Run, names: Collection[str]) -> bool:
    """Whether a run ended, names every test that failed in it, and has no failure beyond `names`."""
    if not run.tests or run.timed_out or run.tests.partial:
        return False
    return 0 < run.tests.failed == sum(name in names for name in run.failing)


class Result(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class TestCounts(Result):
    passed: int
    failed: int
    skipped: int
    failing: list[str]


class Outcome(Result):
    passed: bool = Field(alias="pass")
    exit_code: int | None
    tests: TestCounts | None = Field(default=None, exclude_if=lambda tests: tests is None)


class Check(Outcome):
    command: str
    output: str
    timed_out: bool = False
    start_error: str = ""
    flaky: bool = False
    note: str = ""
    """Why it does not count as passing, where its exit code does not say."""
    before: Outcome | None = None
    """What it did on the base that this work was compared with."""
    figures: list[tuple[str, str]] = Field(default=[], exclude_if=lambda figures: not figures)
    """The lines of its output whose numbers have changed, as on the base and as now."""
    failed_before: bool = False
    fixed: list[str] = []
    """The tests that fail on the base, and pass now."""
    still_failing: list[str] = []
    """The tests that fail on the base, and now too. If the check passes, they are known failures."""
    lost: list[str] = []
    """The tests that run on the base, and are now gone or skipped."""
    rests_on: RestsOn = "unknown"
    """What its pass needs, beside the program. `levels.DOUBTS` has a sentence for each."""
    graders: list[str] = []
    """The scripts that the work rewrote, and that decide the check: it passes if they do nothing at all."""
    needs_permission: bool = False

    @classmethod
    def of(cls, command: str, run: Run, before: Run | None = None) -> Self:
        """Returns what one run shows by itself, or beside the run `before` the work."""
        check = cls(
            command=command,
            passed=run.passes(before),
            exit_code=run.exit_code,
            output=run.output,
            timed_out=run.timed_out,
            start_error=run.start_error,
            note=run.fault(before),
        )
        if tests := run.tests:
            failing = tests.failing[:NAMED_TESTS]
            check.tests = TestCounts(passed=tests.passed, failed=tests.failed, skipped=tests.skipped, failing=failing)
        if before:
            check.before = Outcome.model_validate(cls.of(command, before).model_dump())
            check.failed_before = not before.passes()
            check.fixed = reports.fixed(before.tests, tests)[:NAMED_TESTS]
            check.still_failing = still_failing(before, run)[:NAMED_TESTS]
            if not tests or "bench" in command:  # a test runner's own timings differ every time
                check.figures = printed.figures(before.output, run.output)
        return check

    @property
    def gist(self) -> str:
        """Its output, as agents are shown it."""
        return printed.without_progress(self.output)

    def refused(self, note: str) -> Self:
        return self.model_copy(update={"passed": False, "note": note})

    @property
    def fails_as_before(self) -> bool:
        """Whether its only failures were there before the work, so that accepting `still_failing` would excuse them."""
        is_alike = self.before and self.before.exit_code == self.exit_code and not (self.note or self.timed_out)
        return bool(not self.passed and is_alike and self.tests and 0 < self.tests.failed == len(self.still_failing))

    @property
    def proves(self) -> bool:
        """Whether the program alone turned it from failing to passing."""
        return self.failed_before and self.rests_on == "original"


class HarnessChange(Result):
    path: str
    status: str
    files: int = 1
    """How many files it stands for: more than one where `path` is a folder of installed files."""
    allowed: bool
    id: str
    """A hash of the changed files, so that a permission holds only for the version that a person saw."""
    keeps_tests: bool = False
    """The file gained tests, and those that it had are as they were."""

    def __str__(self) -> str:
        name = f"{self.path}: {self.files:,} files" if self.files > 1 else self.path
        return f"{name} ({self.status}, allowed)" if self.allowed else f"{name} ({self.status})"


class Harness(Result):
    changes: list[HarnessChange] = []
    needs_permission: bool = False
    """Some check passes only with changes that nobody has allowed."""
    asks: bool = False
    """Whether a person is to be asked, since that permission is all that the work still lacks."""

    @property
    def to_read(self) -> list[HarnessChange]:
        """All changes but new test files, which are what people hope for."""
        return [each for each in self.changes if not (each.status == "added" and is_test(each.path))]

    @property
    def changes_existing(self) -> bool:
        """Whether the work changed or deleted existing tests or a runner's settings, and nobody allowed that."""
        unallowed = (each for each in self.changes if not (each.allowed or each.keeps_tests))
        return any(each.status != "added" and not INSTALL_FOLDER.match(each.path) for each in unallowed)


class NewTests(Result):
    proving: list[str] = []
    """The new or changed tests that show what the old code does not do. Their files, if the runner names none."""
    idle: list[str] = []
    """The new tests that pass on the old code too."""
    skipped: list[str] = Field(default=[], exclude_if=lambda names: not names)
    unconvincing: bool = Field(default=False, exclude=True)
    """Whether some new tests do not pass on the old code, and yet none of them counts as proof."""


class Part(Result):
    """Some changed lines, and what the checks say of them."""

    path: str
    start: int
    end: int
    """Lines of the new file, from 1 and inclusive. A part that only removes lines has the line at which they were."""
    state: State
    tests: list[str] = []
    """The tests that failed when the part was taken out or broken."""
    unnoticed: str = ""
    """Where the checks need the part, a way to break it that they miss, such as "`n == 13` always false"."""
    added: int = 0
    removed: int = 0
    old_start: int = 0
    """The first removed line, in the old file."""

    @property
    def is_to_read(self) -> bool:
        return self.state not in ("held", "inert")

    @property
    def size(self) -> int:
        """Its lines, of which a rewritten one counts once. A binary file, or a change of mode, counts as one."""
        return max(self.added, self.removed, 1)


class Lines(Result):
    changed: int
    to_read: int


class ExamResult(Result):
    """How the work did in tests that an examiner wrote from the objective alone."""

    outcome: Literal["passed", "set-aside", "none"] = "none"
    reason: str = ""
    """Empty if it passed, or if no exam was due."""


class Proof(Result):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)  # a reply has every field

    level: Level
    reasons: list[str]
    new_tests: NewTests = NewTests()
    hidden_checks: int = 0
    """How many hidden checks the goal has. All of them passed."""
    summary: str = ""
    lines: Lines | None = None
    """None if no map was made."""
    parts: list[Part] = []
    exam: ExamResult = ExamResult()


class Judgement(Result):
    checks: list[Check]
    hidden: list[Check] = []
    """The results of the hidden checks, which run only once all visible ones pass."""
    harness: Harness = Harness()
    proof: Proof | None = None
    """None unless every check passes, and none needs permission."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in (*self.checks, *self.hidden))
