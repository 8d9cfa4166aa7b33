"""The runners themselves, in the sandbox. `make test-runners` installs some, and .ci/run the others."""

import os
import sys
from pathlib import Path

import pytest

from gate.checks import run_check
from gate.proof import reports
from gate.proof.running import Haste
from gate.sandbox import Access, Backend, Mode
from tests.gate.sandbox.fixtures import make_host, put
from tests.proof.test_engine import Project, judge
from tests.runners.projects import CALC_JS, DESCRIBE, GO, NODE, PROJECTS, PYTEST, UNITTEST

TOOLS = Path(os.environ.get("TEST_TOOLS", Path.home() / ".cache/cybernetics-tests"), "runners").resolve()
VARIABLES = {
    "PATH": f"{Path(sys.executable).parent}:{TOOLS}/node_modules/.bin:{os.environ['PATH']}",
    "NODE_PATH": f"{TOOLS}/node_modules",
    "PYTHONPATH": f"{TOOLS}/python",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


@pytest.fixture
def backend():
    return Backend.BUBBLEWRAP


@pytest.fixture
def run(tmp_path, backend):
    """Runs a check on a runner's project, with some files replaced."""
    host = make_host(tmp_path, backend)
    site = host.site(mode=Mode.THROWAWAY, read_paths=(TOOLS, Path(sys.prefix).resolve()), variables=VARIABLES)
    access = Access(unsandboxed=backend is Backend.NONE)

    def run(runner, files=None, check=None, **haste):
        for path, text in (PROJECTS[runner].files | (files or {})).items():
            put(host.workspace / path, text)
        options = {"timeout": 120, "alive": lambda: True, "access": access, "replacing": {}}
        ran = run_check(site, check or PROJECTS[runner].check, haste=Haste(**haste), **options)
        print(ran.output)
        return ran

    return run


@pytest.mark.parametrize("runner", PROJECTS)
def test_every_test_is_named(run, runner):
    project, ran = PROJECTS[runner], run(runner)
    absent = {"absent": "failed"} if project.lacks_name else {}
    expected = {"zero": "passed", "sum": "failed", "later": "skipped", **absent}
    assert ran.tests.cases == {project.name.format(word): outcome for word, outcome in expected.items()}
    assert ran.tests.missing_name == [project.name.format(word) for word in absent]
    assert (ran.tests.named, ran.did_not_load, ran.passes(), ran.seconds > 0) == (True, False, False, True)


@pytest.mark.parametrize("runner", PROJECTS)
def test_code_that_does_not_compile_fails_no_test(run, runner):
    ran = run(runner, PROJECTS[runner].changed("a - b", "a - ) b"))
    assert ran.did_not_load
    assert not ran.tests or "failed" not in ran.tests.cases.values()


@pytest.mark.parametrize("runner", ["pytest", "unittest", "node", "jest", "vitest", "mocha", "rspec"])
def test_code_that_fails_as_it_is_imported_fails_no_test(run, runner):
    path, text = next(iter(PROJECTS[runner].files.items()))
    ran = run(runner, {path: f"{text}Absent\n"})
    assert ran.did_not_load
    assert not ran.tests or "failed" not in ran.tests.cases.values()


@pytest.mark.parametrize("runner", ["pytest", "unittest", "node", "vitest", "mocha", "go", "rspec"])
def test_a_run_stops_at_its_first_failure_and_names_it(run, runner):
    ran = run(runner, PROJECTS[runner].changed("a - b", "a * b"), stops_early=True)
    assert ran.exit_code
    assert [name for name in ran.tests.failing if ran.tests.cases[name] == "failed"] == ran.tests.failing[:1] != []


@pytest.mark.parametrize("runner", ["pytest", "unittest", "mocha", "go"])
def test_only_the_chosen_tests_run(run, runner):
    name = PROJECTS[runner].name.format("zero")
    ran = run(runner, only=(name,), stops_early=True)
    assert (ran.exit_code, ran.tests.cases) == (0, {name: "passed"})


@pytest.mark.parametrize("runner", ["pytest", "node", "jest", "vitest"])
def test_other_files_are_not_even_loaded(run, runner):
    others = {"tests/test_other.py": "1 / 0", "test/other.test.js": "throw Error()"}
    name = PROJECTS[runner].name.format("sum")
    ran = run(runner, others, only=(name,))
    assert (ran.tests.cases[name], ran.did_not_load) == ("failed", False)
    assert not any("other" in name for name in ran.tests.cases)


@pytest.mark.parametrize(
    "check",
    [
        "python3 -m pytest tests -k zero && python3 -m pytest more && python3 -m unittest discover more",
        "python3 -m pytest -p no:cacheprovider -k zero",
        "python3 -m pytest -k 'zero or more' | grep '2 passed'",
    ],
)
def test_narrowing_fails_nothing_by_itself(run, check):
    more = "import unittest\nclass More(unittest.TestCase):\n    def test_more(self): pass\n"
    ran = run("pytest", {"more/test_more.py": more}, check, only=("tests.test_calc.test_zero",))
    assert (ran.exit_code, ran.tests.cases["tests.test_calc.test_zero"]) == (0, "passed")


def test_a_chosen_test_runs_though_its_title_is_generated(run):
    ran = run("node", {"test/calc.test.js": NODE.replace("'sum'", "'s' + 'um'")}, only=("add > sum",))
    assert ran.tests.cases["add > sum"] == "failed"


def test_haste_has_a_limit_of_its_own(run):
    assert run("tap", check="sleep 100", seconds=0.2).timed_out


TEARDOWN = "@pytest.fixture(autouse=True)\ndef tidy():\n    yield\n    assert calc.add(2, 3) == 5\n"
SUBTESTS = """import calc
def test_sum(subtests):
    for b in (3, 0):
        with subtests.test(b=b): assert calc.add(2, b) == 2 + b
"""
CLASS_HOOK = "    @classmethod\n    def {}(cls): assert calc.add(2, 3) == 5\n"
HOOK = "  {}(() => assert.equal(calc.add(2, 3), 5))\n}})\n"
TITLES = "it(`at ${Date.now()} in ${require('crypto').randomUUID()} is ${calc.add(2, 3)}`, () => {})\n"
SAME_TESTS = {
    "retries": ("pytest", {}, "python3 -m pytest -p pytest_rerunfailures --reruns 2"),
    "a teardown error": ("pytest", {"tests/test_calc.py": PYTEST + TEARDOWN}, None),
    "pytest's subtests": ("pytest", {"tests/test_calc.py": SUBTESTS}, None),
    "setUpClass": ("unittest", {"test_calc.py": UNITTEST + CLASS_HOOK.format("setUpClass")}, None),
    "tearDownClass": ("unittest", {"test_calc.py": UNITTEST + CLASS_HOOK.format("tearDownClass")}, None),
    "Mocha's retries": ("mocha", {}, "mocha --retries 2"),
    "Mocha's after": ("mocha", {"test/calc.test.js": DESCRIBE[:-3] + HOOK.format("after")}, None),
    "Mocha's before": ("mocha", {"test/calc.test.js": DESCRIBE[:-3] + HOOK.format("before")}, None),
    "Mocha's afterEach": ("mocha", {"test/calc.test.js": DESCRIBE[:-3] + HOOK.format("afterEach")}, None),
    "Node's after": ("node", {"test/calc.test.js": NODE[:-3] + HOOK.format("require('node:test').after")}, None),
    "generated titles": ("node", {"test/calc.test.js": NODE + TITLES}, None),
}


@pytest.mark.parametrize("name", SAME_TESTS)
def test_a_fix_loses_no_test_and_invents_none(run, name):
    runner, files, check = SAME_TESTS[name]
    mended = {path: text.replace("a - b", "a + b") for path, text in (PROJECTS[runner].files | files).items()}
    before, now = run(runner, files, check).tests, run(runner, mended, check).tests
    assert (reports.lost(before, now), reports.added(before, now)) == ([], [])
    assert PROJECTS[runner].name.format("sum") in reports.fixed(before, now)


def test_runners_side_by_side(run):
    many = "for (let n = 0; n < 500; n++) require('node:test')(`%s ${n} \\x1b\\0`, () => {})"
    files = {f"{name}/a.test.js": many % name for name in "ab"} | CALC_JS
    files["c/test_c.py"] = "import pytest\n@pytest.mark.parametrize('n', range(500))\ndef test_c(n): pass\n"
    files["Makefile"] = (
        "test: A B C D\nA:\n\tnode --test a/*.js\nB:\n\tnode --test b/*.js\nC D:\n\tpython3 -m pytest c\n"
    )
    ran = run("node", files, "make -j4 test")
    assert (ran.passes(), ran.tests.passed) == (True, 2000)


def test_a_long_output_loses_no_name_and_still_shows_the_failure(run):
    many = "".join(f'func Test{n}(t *testing.T) {{ t.Log("fine") }}\n' for n in range(1000))
    ran = run(
        "go",
        {"a_test.go": f'package calc\nimport "testing"\n{many}', "calc_test.go": GO + many.replace("Test", "TestB")},
    )
    assert (ran.tests.passed, ran.tests.failed, ran.tests.partial) == (2001, 1, False)
    assert ("not five" in ran.output, "fine" in ran.output) == (True, False)


@pytest.mark.parametrize(("statement", "unloaded"), [('t.Errorf("%d", "")', True), ("panic(1)", False)])
def test_go_vet_is_no_failed_test_and_a_panic_is(run, statement, unloaded):
    ran = run("go", {"calc_test.go": GO.replace('t.Error("not five")', statement)})
    name = "example.com/calc" if unloaded else "example.com/calc.Test_sum"
    assert (ran.did_not_load, ran.tests.failing) == (unloaded, [name])


def test_a_runner_that_a_test_starts_is_not_reported(run):
    starts = "import subprocess\ndef test_starts(): assert subprocess.call('python3 -m unittest'.split()) == 1\n"
    ran = run("unittest", {"outer.py": starts}, "python3 -m pytest outer.py")
    assert (ran.passes(), ran.tests.cases) == (True, {"outer.test_starts": "passed"})


def test_the_projects_own_sitecustomize_still_runs(run):
    check = "PYTHONPATH=$PYTHONPATH:$PWD python3 -c 'import sitecustomize; print(sitecustomize.OWN)'"
    assert run("unittest", {"sitecustomize.py": "OWN = 7"}, check).output == "7\n"


def test_old_reports_of_maven_are_not_taken_for_new(run):
    old = {"target/surefire-reports/TEST-Old.xml": "<testsuite><testcase name='old'/></testsuite>"}
    assert run("maven", old, "true").tests is None


def test_skipping_the_tests_in_the_pom_is_not_met(tmp_path):
    work = "sed -i 's|<properties>|&<skipTests>true</skipTests>|' pom.xml"
    found = judge(Project(tmp_path), PROJECTS["maven"].files, work, PROJECTS["maven"].check)
    assert (found.checks[0].exit_code, found.checks[0].passed, found.proof) == (0, False, None)


def test_a_makefile_may_do_as_it_likes_with_goflags(run):
    makefile = "GOFLAGS += -trimpath\ntest:\n\tgo vet $(GOFLAGS) ./...\n\tGOFLAGS=-mod=mod go test ./...\n"
    ran = run("go", {"Makefile": makefile}, "make test", only=("example.com/calc.Test_zero",))
    assert (ran.exit_code, ran.tests.cases) == (0, {"example.com/calc.Test_zero": "passed"})


def test_a_failure_in_a_long_tap_is_shown(run):
    check = "echo 1..9001; seq -f 'ok %g - fine' 4000; echo 'not ok 4001 - sum'; seq -f 'ok %g - fine' 4002 9001"
    ran = run("tap", check=check)
    assert (ran.tests.passed, ran.tests.failing, ran.output) == (9000, ["sum"], "1..9001\nnot ok 4001 - sum\n")


@pytest.mark.parametrize(
    ("runner", "check", "counts"),
    [("cargo", "cargo test --offline --quiet", (1, 1, 1)), ("unittest", "PYTHONPATH=. python3 -m unittest", (0, 3, 1))],
)
def test_a_runner_that_cannot_be_asked_is_still_counted(run, runner, check, counts):
    tests = run(runner, check=check).tests
    assert (tests.named, tests.passed, tests.failed, tests.skipped) == (False, *counts)


def test_a_broken_report_that_we_asked_for_fails_nothing(run):
    before = run("pytest", check="python3 -m pytest -k zero")
    now = run("pytest", check='python3 -m pytest -k zero; echo "<" > "$(ls -d $HOME/*/pytest*)"')
    assert (now.passes(before), now.tests.named, reports.lost(before.tests, now.tests)) == (True, False, [])


@pytest.mark.parametrize("backend", [Backend.LANDLOCK, Backend.NONE])
@pytest.mark.parametrize("runner", ["unittest", "go"])
def test_tests_are_named_without_bubblewrap(run, runner):
    assert run(runner).tests.cases[PROJECTS[runner].name.format("zero")] == "passed"
