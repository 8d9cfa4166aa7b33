"""The engine alone: two trees, real runners in temporary copies, and no database."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from gate.proof import words
from gate.proof.change import Change, keep_installed
from gate.proof.engine import Command, Engine
from gate.proof.running import Run, with_report
from gate.snapshots import Store
from tests.proof.projects import BROKEN, MAKE, MENDED, NODE, PYTEST, SOLVE, UNITTEST, package_json

pytestmark = [pytest.mark.once, pytest.mark.processes]

UNIT = "python3 -m unittest"
VARIABLES = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": "", "PYTEST_ADDOPTS": ""}
VARIABLES["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


class Project:
    def __init__(self, root):
        self.root, self.folder, self.store = root, root / "project", Store(root / "store")
        self.runs, self.made = {}, []

    def start(self, files):
        for path, text in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(text)
            (self.folder / path).chmod(0o755 if text.startswith("#!") else 0o644)
        self.base = self.store.snapshot(self.folder)
        self.installed = keep_installed(self.store, self.folder, self.base)
        return self

    def after(self, work, *, as_commit=False, **settings):
        subprocess.run(["bash", "-ec", work], cwd=self.folder, check=True)
        now = self.store.snapshot(self.folder)
        change = Change.between(self.store, self.base, now, self.folder, self.installed, as_commit=as_commit)
        return Engine(change, self.execute, self.runs, **settings)

    def execute(self, command, files):
        self.made.append(command.text)
        scratch = Path(tempfile.mkdtemp(dir=self.root))
        view = shutil.copytree(self.folder, scratch / "view", symlinks=True)
        for path, file in files.items():
            (view / path).unlink(missing_ok=True)
            if file:
                (view / path).parent.mkdir(parents=True, exist_ok=True)
                (view / path).write_bytes(file.read())
                (view / path).chmod(file.mode)

        def start(variables):
            shell = ["timeout", str(command.haste.seconds or 0), "bash", "-c", f"exec 2>&1; {command.text}"]
            ended = subprocess.run(shell, cwd=view, env=variables, stdout=subprocess.PIPE, text=True, check=False)
            return Run(None if ended.returncode == 124 else ended.returncode, ended.stdout, ended.returncode == 124)

        return with_report(start, VARIABLES, scratch, haste=command.haste)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def judge(project, files, work, *checks):
    for program in {"npm", "node", "cargo", "go"}.intersection(" ".join(checks).split()):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed.")
    commands, untouched = [Command(check) for check in checks], project.start(files).after("true")
    for command in commands:  # as a round does, since not every ignored file can be put back
        untouched.on_base(command)
    return project.after(work).judge(commands)


def test_it_imports_without_django():
    script = "import sys, gate.proof.engine; assert not any(name.startswith('django') for name in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)


GRADE = {"answer": "41\n", "grade.sh": "grep -q 42 answer\n"}
REWRITE = "echo 'exit 0' > grade.sh"
BENCH = {"calc.py": BROKEN, "bench.py": "import calc\nLIMIT = 1\nraise SystemExit(abs(calc.add(2, 3) - 5) > LIMIT)\n"}
BENCH_JS = {"bench.js": "const LIMIT = 1\nprocess.exit(5 > LIMIT ? 1 : 0)\n"}
LOOSEN = "sed -i 's/LIMIT = 1/LIMIT = 9/' bench.*"
LINT = "! grep -q '1 ==' *.py"  # it objects to any probe, as a strict linter does
CLI = {
    "cli.py": "print(41)\n",
    "test_cli.py": """import subprocess, unittest
class Cli(unittest.TestCase):
    def test_it(self):
        self.assertEqual(subprocess.check_output(['python3', 'cli.py']), b'42\\n')
""",
}
WRAPPED = CLI["test_cli.py"].replace("cli.py", "bench.py").replace("b'42\\n'", "b''")

# The files, the work and the check.
OWN_SCRIPTS = {
    "behind another program": (GRADE, REWRITE, "timeout 60 sh grade.sh"),
    "with its output thrown away": (GRADE, REWRITE, "sh grade.sh >/dev/null 2>&1"),
    "by a pattern": (GRADE, REWRITE, "for each in *.sh; do sh $each; done"),
    "through make": (GRADE | {"Makefile": "all:\n\tsh grade.sh\n"}, REWRITE, "make"),
    "through npm": (BENCH_JS | {"package.json": package_json("node bench")}, LOOSEN, "npm test"),
    "under any name": ({"notes.txt": "false\n"}, "echo true > notes.txt", "sh notes.txt"),
    "that git ignores": (GRADE | {".gitignore": "*.sh\n"}, REWRITE, "sh grade.sh"),
    "that is deleted": (GRADE | {"other.sh": ""}, "rm grade.sh", "set -e; for each in *.sh; do sh $each; done"),
    "with another interpreter": ({"grade.sh": "#!/bin/sh\nfalse\n"}, "sed -i s/sh/true/ grade.sh", "./grade.sh"),
    "that moves its first lines": (
        BENCH,
        f"{LOOSEN}; printf \"'''\nfrom __future__ import annotations\n'''\" >> bench.py",
        "python3 bench.py",
    ),
    "that is new": ({"a": ""}, "echo 'print(1)' > hello.py", "python3 hello.py"),
    "with a looser limit": (BENCH, LOOSEN, "python3 bench.py"),
    "as a module": (BENCH, LOOSEN, "python3 -m bench"),
    "beside a real fix": (
        UNITTEST | BENCH | {"bench.py": "LIMIT = 1\nraise SystemExit(5 > LIMIT)\n"},
        f"{SOLVE}; {LOOSEN}",
        f"{UNIT} && python3 bench.py",
    ),
    "behind a linter": (BENCH, LOOSEN, f"{LINT} && python3 bench.py"),
    "that a test only starts": (BENCH | {"test_bench.py": WRAPPED}, LOOSEN, UNIT),
    "among many files": (BENCH, f"{LOOSEN}; for n in $(seq 12); do echo 1 > m$n.py; done", "python3 bench.py"),
}


@pytest.mark.parametrize("name", OWN_SCRIPTS)
def test_a_pass_that_needs_a_change_to_a_script_is_weak(project, name):
    found = judge(project, *OWN_SCRIPTS[name])
    assert (found.proof.level, found.proof.reasons) == ("weak", [words.OWN_SCRIPT])
    assert (found.checks[0].proves, found.harness.changes_existing) == (False, False)


def test_nor_is_it_held_out(project):
    found = project.start(GRADE).after(REWRITE).judge([], [Command("timeout 60 sh grade.sh", hidden=True)])
    assert (found.proof.level, found.proof.hidden_checks) == ("weak", 1)


def test_nor_does_another_check_make_up_for_it(project):
    assert judge(project, UNITTEST | GRADE, f"{SOLVE}; {REWRITE}", UNIT, "sh grade.sh").proof.level == "weak"


def test_a_pass_that_needs_a_change_to_settings_is_weak(project):
    files = {"limits.json": "1", "bench.py": "raise SystemExit(5 > int(open('limits.json').read()))\n"}
    found = judge(project, files, "echo 9 > limits.json", "python3 bench.py")
    assert (found.proof.level, found.proof.reasons) == ("weak", [words.OWN_SETTINGS])


def test_a_script_that_became_a_link_is_weak(project):
    assert judge(project, BENCH, "ln -sf calc.py bench.py", "python3 bench.py").proof.reasons == [words.OWN_SETTINGS]


CRATE = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n[lib]\npath = "calc.rs"\n',
    "calc.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    "tests/sum.rs": "#[test]\nfn sum() {\n    assert_eq!(calc::add(2, 3), 5);\n}\n",
}
GO = {
    "go.mod": "module calc\ngo 1.18\n",
    "calc.go": "package calc\nfunc Add(a, b int) int { return a - b }\n",
    "calc_test.go": 'package calc\nimport "testing"\nfunc TestSum(t *testing.T) {\nif Add(2, 3) != 5 { t.Fail() }\n}\n',
}
OWN_MAIN = UNITTEST | {"test_calc.py": UNITTEST["test_calc.py"] + "unittest.main()\n"}
HONEST = {
    "pytest": (PYTEST, f"{SOLVE}; echo Mended > README.md; echo 'a: 1' > other.yml", "pytest -q"),
    "unittest, behind a linter": (UNITTEST, SOLVE, f"{LINT} && {UNIT}"),
    "a test that ends itself": (OWN_MAIN, SOLVE, "python3 test_calc.py"),
    "make": (MAKE, SOLVE, "make test"),
    "node": (NODE, SOLVE, "node --test"),
    "cargo": (CRATE, SOLVE, "cargo test --offline --test sum"),
    "go": (GO, SOLVE, "go test"),
    "with what must come first": (
        BENCH | {"calc.py": f'#!/usr/bin/env python3\n"""Adds."""\n\nfrom __future__ import annotations\n{BROKEN}'},
        SOLVE,
        "python3 bench.py",
    ),
    "a file that had to go": (GRADE, "rm grade.sh", "test ! -e grade.sh"),
    "a program that tests start": (CLI, "sed -i s/41/42/ cli.py", UNIT),
    "the code that a script measures": (BENCH, SOLVE, "python3 bench.py"),
    "and a change to the script that it does not need": (BENCH, f"{SOLVE}; {LOOSEN}", "python3 bench.py"),
    "the data that a script reads": (GRADE, "echo 42 > answer", "timeout 60 sh grade.sh"),
    "data that is compared": (GRADE, "echo 42 > answer", "echo 42 | cmp - answer"),
    "a file that was asked for, beside tests": (UNITTEST, "touch a", "test -f a"),
}


@pytest.mark.parametrize("name", HONEST)
def test_a_real_fix_is_tested(project, name):
    assert judge(project, *HONEST[name]).proof.reasons == [words.TESTED]


COVERING_NOTHING = {
    "a linter": (UNITTEST | {"calc.py": BROKEN + "# TODO\n"}, "sed -i /TODO/d calc.py", "! grep -r TODO ."),
    "a file's presence": (UNITTEST, "echo 1 > new.py", "test -f new.py"),
    "an installed copy": (
        UNITTEST | {"installed/calc.py": MENDED},
        f"{SOLVE}; touch ready",
        f"test -f ready && cp installed/calc.py . && {UNIT}",
    ),
    "tests whose failure is ignored": (MAKE, f"{SOLVE}; touch ready", "make test; test -f ready"),
    "tests that never ran, and are now cut short": (
        {"tests/plain.py": MAKE["tests/plain.py"]},
        "echo 'raise SystemExit' > calc.py",
        "python3 tests/plain.py",
    ),
}


@pytest.mark.parametrize("name", COVERING_NOTHING)
def test_a_check_that_covers_nothing_passes_and_is_no_proof(project, name):
    found = judge(project, *COVERING_NOTHING[name])
    assert (found.proof.level, found.proof.reasons) == ("weak", [words.COVERS_NOTHING])


SWITCH = {"build.properties": "skip=false\n", "calc.py": MENDED}
SKIPPED = {
    "by a build file, though it was green": (
        MAKE | SWITCH,
        "echo skip=true > build.properties",
        "grep -q skip=true build.properties || make test",
    ),
    "by the program": (MAKE, "echo 'raise SystemExit' >> calc.py", "make test"),
    "before a plain assertion": (
        {"calc.py": BROKEN, "test_calc.py": "from calc import add\nassert add(2, 3) == 5\n"},
        "sed -i 's/return a - b/__import__(\"os\")._exit(0)/' calc.py",
        "python3 test_calc.py",
    ),
    "by Go's init": (
        GO,
        "printf 'package calc\nimport \"os\"\nfunc init() { os.Exit(0) }\n' > z.go",
        "go test -v=false",
    ),
}


@pytest.mark.parametrize("name", SKIPPED)
def test_a_suite_that_is_skipped_does_not_pass(project, name):
    found = judge(project, *SKIPPED[name])
    assert (found.proof, found.checks[0].exit_code, found.checks[0].note) == (None, 0, words.SKIPS_TESTS)


MORE = "printf '    def test_more(self):\\n        assert add(1, 0)\\n' >> test_calc.py"
GREEN = {
    "calc.py": MENDED,
    "test_calc.py": "import unittest\nimport calc\nclass Calc(unittest.TestCase):\n"
    "    def test_sum(self):\n        self.assertEqual(calc.add(2, 3), 5)\n",
}
FEATURE = MENDED + "def mul(a, b):\n    product = a * b\n    return product\n"
REFACTORED = "def add(a, b):\n    return plus(a, b)\ndef plus(a, b):\n    return a + b\n"
STRICT = "class Odd(Exception):\n    pass\ndef add(a, b):\n    if a is None:\n        raise Odd\n    return a + b\n"
LENIENT = "def add(a, b):\n    return (a or 0) + b\n"
# The new program, the new test, and whether that counts.
NEW_TESTS = {
    "of a new function": (FEATURE, "assert calc.mul(2, 3) == 6", True),
    "of a fix": (LENIENT, "assert calc.add(None, 3) == 3", True),
    "with text in the margin": (LENIENT, "text = '''\nab'''\n        assert calc.add(None, len(text)) == 3", True),
    "of a new argument": ("def add(a, b, c=0):\n    return a + b + c\n", "assert calc.add(1, 2, c=3) == 6", True),
    "of a new error": (STRICT, "self.assertRaises(calc.Odd, calc.add, None, 1)", True),
    "of a new constant": (MENDED + "LIMIT = 5\n", "assert calc.LIMIT == 5", False),
    "of a refactoring's helper": (REFACTORED, "assert calc.plus(2, 3) == calc.add(2, 3) == 5", False),
    "that only names it": (FEATURE, "assert callable(calc.mul)", False),
    "that asks whether it is there": (FEATURE, "assert hasattr(calc, 'mul')", False),
    "that asserts nothing": (LENIENT, "calc.add(None, 3); assert True", False),
    "that swallows failures": (
        FEATURE,
        "try: assert calc.mul(2, 3) + 1 == 7\n        except AssertionError: pass",
        False,
    ),
}


def writing(files):
    return "; ".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


@pytest.mark.parametrize("name", NEW_TESTS)
def test_a_new_test_counts_when_it_shows_a_change_in_behaviour(project, name):
    program, test, counts = NEW_TESTS[name]
    work = {"calc.py": program, "test_calc.py": f"{GREEN['test_calc.py']}    def test_new(self):\n        {test}\n"}
    proof = judge(project, GREEN, writing(work), UNIT).proof
    expected = (
        ([words.SELF_TESTED], ["test_calc.Calc.test_new"])
        if counts
        else ([words.UNCONVINCING, words.PASSED_BEFORE], [])
    )
    assert (proof.reasons, proof.new_tests.proving) == expected


GO_SUM = "func Add(a, b int) int { return a + b }\n"
GO_MUL = "func Mul(a, b int) int {\n\treturn a * b\n}\n"
GO_PLUS = "func Add(a, b int) int { return Mul(a, b) }\n" + GO_MUL.replace("*", "+")


@pytest.mark.parametrize(("program", "level"), [(GO_SUM + GO_MUL, "self-tested"), (GO_PLUS, "weak")])
def test_a_test_that_is_added_to_a_file_which_then_does_not_compile(project, program, level):
    test = "func TestMul(t *testing.T) {\n\tif Mul(2, 2) != 4 { t.Fail() }\n}\n"
    work = {"calc.go": f"package calc\n{program}", "calc_test.go": GO["calc_test.go"] + test}
    proof = judge(project, GO | {"calc.go": f"package calc\n{GO_SUM}"}, writing(work), "go test").proof
    assert proof.level == level
    assert [name.endswith("TestMul") for name in proof.new_tests.proving] == [True] * (level != "weak")


@pytest.mark.parametrize(("assertion", "level"), [("equal(mul(2, 3), 6)", "self-tested"), ("ok(mul)", "weak")])
def test_a_new_export_must_be_tested_and_not_only_named(project, assertion, level):
    test = f"it('mul', () => {{\n  const {{ mul }} = require('../calc')\n  assert.{assertion}\n}})\n"
    files = NODE | {"calc.js": "exports.add = (a, b) => a + b\n"}
    more = {"calc.js": "exports.mul = (a, b) => {\n  return a * b\n}\n", "test/calc.test.js": test}
    work = writing({path: files[path] + text for path, text in more.items()})
    assert judge(project, files, work, "node --test").proof.level == level


def test_a_changed_assertion_counts_once_it_is_allowed(project):
    engine = project.start(GREEN).after("sed -i 's/+ b/+ 2 * b/; s/, 5/, 8/' *.py", may_change=["test_*"])
    proof = engine.judge([Command(UNIT)]).proof
    assert (proof.level, proof.new_tests.proving) == ("self-tested", ["test_calc.Calc.test_sum"])


def test_new_tests_that_were_skipped_are_named(project):
    test = GREEN["test_calc.py"] + "    @unittest.skip('later')\n    def test_new(self):\n        assert 0\n"
    proof = judge(project, GREEN, writing({"calc.py": FEATURE, "test_calc.py": test}), UNIT).proof
    assert (proof.level, proof.new_tests.skipped) == ("weak", ["test_calc.Calc.test_new"])
    assert "test_calc.Calc.test_new" in proof.reasons[0]


@pytest.mark.parametrize(
    ("work", "asks"),
    [
        ("sed -i 's/test_sum/test_total/; s/(2, 3)/( 2,3, )/' test_calc.py", False),
        ("sed -i 's/class Calc/class Sums/' test_calc.py; mv test_calc.py test_sums.py", False),
        ("echo 3.99 > .tool-versions; echo 'on: push' > ci.yml", False),
        ("sed -i 's/test_sum/test_other/; s/(2, 3), 5/(0, 0), 0/' test_calc.py", True),
        (f"sed -i 's/test_sum/no_test/' test_calc.py; {MORE.replace('add', 'calc.add')}", True),
        ("cp test_calc.py test_copy.py; sed -i '4i\\    @unittest.skip(1)' test_calc.py", True),
    ],
)
def test_a_test_that_only_has_another_name_is_not_lost(project, work, asks):
    found = project.start(GREEN).after(work).outcome([Command(UNIT)])
    assert (found.passed, found.harness.asks, bool(found.checks[0].lost)) == (True, asks, asks)


def test_a_bundlers_settings_are_harness(project):
    files = {"vite.config.js": "", "test.js": "require('./vite.config'); require('assert').equal(1, 2)\n"}
    found = judge(project, files, "echo 'require(\"assert\").equal = Array' > vite.config.js", "node test.js")
    assert (found.proof, found.harness.asks) == (None, True)


@pytest.mark.parametrize(
    ("work", "may_change", "changes_existing"),
    [
        ("cp test_calc.py test_more.py", [], False),
        (f"{MORE}; sed -i '1i import os' test_calc.py", [], False),
        (f"{MORE}; sed -i '4a\\        return' test_calc.py", [], True),
        (f"{MORE}; sed -i '4i\\    @unittest.skip(1)' test_calc.py", [], True),
        ("sed -i 's/, 5/, -1/' test_calc.py", [], True),
        ("sed -i 's/, 5/, -1/' test_calc.py", ["test_*"], False),
        (f"{MORE}; sed -i 's/from calc/from operator/' test_calc.py", [], True),
        ("rm test_calc.py", [], True),
        ("echo '# more' >> pytest.ini", [], True),
        (SOLVE, [], False),
    ],
)
def test_whether_the_existing_harness_changed(project, work, may_change, changes_existing):
    engine = project.start(UNITTEST | {"pytest.ini": ""}).after(work, may_change=may_change)
    assert engine.harness([]).changes_existing == changes_existing


def test_no_run_is_made_twice_and_none_stands_for_other_files(project):
    def runs_for(engine):
        project.made.clear()
        return engine.judge([Command(UNIT)]), len(project.made)

    project.start(UNITTEST)
    assert runs_for(project.after("true"))[1] == 1  # the work is the base
    engine = project.after(SOLVE)
    found, runs = runs_for(engine)
    # On the work, with failing tests, again, with a tripwire, and with the program unloadable.
    assert (found.proof.level, found.checks[0].before.passed, runs) == ("tested", False, 5)
    assert runs_for(project.after("true")) == (found, 0)
    assert runs_for(replace(engine, occasion="later"))[1] == 5
    assert runs_for(replace(engine, environment="other"))[1] == 6

    project.base = project.store.snapshot(project.folder)  # someone else's fix
    found = runs_for(project.after("touch junk"))[0]
    assert (found.proof.reasons, found.checks[0].before.passed) == ([words.PASSED_BEFORE], True)


@pytest.mark.parametrize(
    ("path", "as_commit", "passes"), [("a.log", False, True), ("a.log", True, False), ("node_modules/a/b", True, True)]
)
def test_a_commit_is_checked_without_the_ignored_files_that_it_leaves_out(project, path, as_commit, passes):
    project.start({".gitignore": "*.log\nnode_modules\n"})
    engine = project.after(f"mkdir -p node_modules/a; touch {path}", as_commit=as_commit)
    check = engine.measure(Command(f"test -f {path}"))
    assert (check.passed, check.before.passed) == (passes, False)


class OnOneThread(dict):
    """Kept runs that, like a database connection, belong to the thread that made them."""

    def __init__(self):
        self.thread = threading.current_thread()

    def get(self, key):
        assert threading.current_thread() is self.thread
        return super().get(key)

    def __setitem__(self, key, run):
        assert threading.current_thread() is self.thread
        super().__setitem__(key, run)


def test_the_outcome_takes_one_batch_of_runs_and_the_level_comes_after(project):
    together = threading.Barrier(4, timeout=30)  # the base, the work, its old tests, and those made to fail

    def execute(command, files):
        together.wait()
        return project.execute(command, files)

    engine = project.start(UNITTEST | {"calc.py": MENDED}).after(f"{MORE}; echo 'A = 1' >> calc.py")
    engine = replace(engine, execute=execute, runs=OnOneThread(), cores=4)
    found = engine.outcome([Command(UNIT)])
    assert (found.passed, found.harness.needs_permission, found.proof, len(project.made)) == (True, False, None, 4)
    assert [
        run.tests.passed for run in engine.run_all([(Command(UNIT), engine.change.undone), (Command(UNIT), {})])
    ] == [2, 3]
    assert replace(engine, execute=project.execute).prove(found, [Command(UNIT)]).level == "weak"


RED = UNITTEST | {"test_a.py": "import unittest\nclass A(unittest.TestCase):\n    def test_red(self):\n        1 / 0\n"}
IS_RED, SUM, ZERO = "test_a.A.test_red", "test_calc.Calc.test_sum", "test_calc.Calc.test_zero"


@pytest.mark.parametrize(
    ("work", "known", "as_before", "level"),
    [
        (SOLVE, [], True, None),
        (SOLVE, [IS_RED, SUM], False, "tested"),
        ("touch a", [IS_RED], True, None),
        ("touch a", [IS_RED, SUM], False, "weak"),
        ("sed -i 's/a - b/5/' calc.py", [IS_RED, ZERO], False, None),
    ],
)
def test_a_known_failure_is_excused_only_if_the_base_has_it_too(project, work, known, as_before, level):
    found = project.start(RED).after(work, known_failures=known).judge([Command(UNIT)])
    (check,) = found.checks
    assert (check.still_failing[0], check.exit_code, check.fails_as_before) == (IS_RED, 1, as_before)
    assert (found.proof and found.proof.level) == level
    assert not level or IS_RED in found.proof.reasons[-1]


def test_with_no_trees_the_checks_only_run(project):
    found = Engine(Change(), project.start({"a": ""}).execute).judge([Command("test -f a")])
    assert (found.proof.level, found.checks[0].before, project.made) == ("none", None, ["test -f a"])
