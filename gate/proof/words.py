"""What the engine says. Results keep the English, and pages translate it."""

from collections.abc import Sequence

MOST_NAMED = 30


def gettext_noop(text: str) -> str:
    """Marks text for translation, as Django's function of this name does."""
    return text


def named(items: Sequence[str]) -> str:
    """Returns the first few, as a list in a sentence."""
    return ", ".join(items[:MOST_NAMED]) + (" and more" if len(items) > MOST_NAMED else "")


# Why an exit code of 0 does not count
UNREPORTED = gettext_noop("It ended with success before its tests were reported, as they were before any work.")
REPORTS_FAILURES = gettext_noop("It ended with success, but reported tests that fail.")
SKIPS_TESTS = gettext_noop("It passes even when its tests are made to fail, so the work skips them or ends them early.")
FLAKY = gettext_noop("It is flaky: it passed, and then failed on the same files.")
LOST = "Tests that ran before any work are now gone or skipped: {}."
NEEDS_IGNORED = "It passes only with changes to ignored files, which never replace those in the workspace: {}."

# Why a proof has its level
NO_CHECKS = gettext_noop("The goal has no checks, so this is a model's opinion.")
NO_BASE = gettext_noop("The files before the work were not recorded, so the checks only ran.")
HELD_OUT = gettext_noop("A hidden check, which no agent could see, failed before the work and passes now.")
TESTED = gettext_noop("A check failed before the work, and passes now with the tests as they were then.")
SELF_TESTED = gettext_noop("A test that came with the work fails on the code as it was before, and passes now.")
PASSED_BEFORE = gettext_noop("The checks passed before the work too, so they only show that nothing broke.")
CHANGED = gettext_noop("A check passes only with changes to the tests or to how they run.")
UNKNOWN = gettext_noop("The checks were not compared with a run of the tests as they were before the work.")
OWN_TESTS = gettext_noop("A check had no tests to run before the work, so it rests on those that came with it.")
NEW_RUNNER = gettext_noop(
    "The agent installed the program that runs a check. A set-up command would do that before the work, and prove more."
)
OWN_SCRIPT = gettext_noop(
    "The work changed a script that a check runs. Read that change: it decides whether the check passes."
)
OWN_SETTINGS = gettext_noop(
    "The work changed a build file or settings. Read that change: it decides whether a check passes."
)
COVERS_NOTHING = gettext_noop("A check passes even when the changed code or its tests are broken, so it is no proof.")
IDLE = gettext_noop("Some new tests pass on the code as it was before, so they show nothing about this work.")
KNOWN_FAILURES = "These tests fail, as they did before the work, and a person accepted that: {}."
UNCONVINCING = gettext_noop(
    "The new tests were not seen to check a change in behaviour. It is not enough to name new code, "
    "to assert nothing, or to test only a new helper."
)
SKIPPED = "These new tests were skipped, so they show nothing: {}."
