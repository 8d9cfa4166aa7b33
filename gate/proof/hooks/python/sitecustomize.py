"""Has unittest record its tests. Every Python that a check starts imports this, so it suits 3.6 and loads little."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = os.path.dirname(__file__)
NESTED = "CYBERNETICS_NESTED"


class Finder:
    """Waits for unittest to be imported."""

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> None:
        if name == "unittest.main":  # which is about to import the runner itself
            runner = __import__("unittest.runner", fromlist=["TextTestRunner"]).TextTestRunner
            runner.run = recording(runner.run)


def recording(run: "Any") -> "Any":
    def run_and_record(runner: "Any", suite: "Any") -> "Any":
        if NESTED in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
            return run(runner, suite)
        import json
        import unittest

        with open(FOLDER + "/../haste.json") as file:
            haste = json.load(file)
        tests, make_result = flattened(suite), runner._makeResult
        cases: dict[str, tuple[str, str]] = {}
        if any(test.id() in haste["only"] for test in tests):
            tests = [test for test in tests if test.id() in haste["only"] or "._FailedTest." in test.id()]
            suite = unittest.TestSuite(tests)
        names = [test.id() for test in tests if not is_marked_to_skip(test)]
        del tests  # a suite frees each test that it has run

        def watched_result() -> "Any":
            result = make_result()
            start = result.startTest
            result.startTest = lambda test: (cases.setdefault(test.id(), ("passed", "")), start(test))[1]
            return result

        runner._makeResult, runner.failfast = watched_result, runner.failfast or haste["stops_early"]
        os.environ[NESTED] = "1"
        try:
            result = run(runner, suite)
        finally:
            os.environ.pop(NESTED, None)
        cases.update(not_passed(result, names))
        # A module that the command names, and that is yet to be written, has no tests.
        found = [(shown(name), *case) for name, case in cases.items()]
        lines = [json.dumps(case) for case in found if f"No module named '{case[0]}'" not in case[2]]
        with open(FOLDER + "/../cases", "ab", buffering=0) as records:
            records.write("\n".join([*lines, "\n"]).encode())
        return result

    return run_and_record


def flattened(suite: "Any") -> "list[Any]":
    if hasattr(suite, "__iter__"):
        return [test for part in suite for test in flattened(part)]
    return [suite] if hasattr(suite, "id") else []


def is_marked_to_skip(test: "Any") -> bool:
    method = getattr(test, getattr(test, "_testMethodName", ""), None)
    return any(getattr(each, "__unittest_skip__", False) for each in (test, method))


def not_passed(result: "Any", names: "list[str]") -> "Any":
    skipped = [(test, "") for test, _ in result.skipped + result.expectedFailures if not hasattr(test, "test_case")]
    failed = [(test, "") for test in result.unexpectedSuccesses] + result.errors + result.failures
    for outcome, tests in (("failed", failed), ("skipped", skipped)):
        for test, trace in tests:
            name = getattr(test, "test_case", test).id()  # a subtest stands for its test
            error = trace.rpartition('\n  File "')[2].splitlines()[1:]
            case = ("unloaded" if "._FailedTest." in name else outcome, "\n".join(x for x in error if x[:1] != " "))
            if name.startswith(("setUp", "tearDown")) and name.endswith(")"):  # of a class or module
                yield from ((each, case) for each in names if each.startswith(name.partition("(")[2][:-1] + "."))
            else:
                yield name, case


def shown(name: str) -> str:
    """A module that failed or was skipped as a whole goes by its own name."""
    return name.split(".", 3)[-1] if name.startswith("unittest.loader.") else name


sys.meta_path.insert(0, Finder())
# This file hides any other of its name, which has to run all the same.
sys.path[:] = [folder for folder in sys.path if folder != FOLDER]
this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = this
