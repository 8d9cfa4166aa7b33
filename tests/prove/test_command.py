import json
import shutil
import signal
import sys
import venv

import pytest

from gate.sandbox import Backend, problem_with
from tests.gate.snapshots.folders import git, write
from tests.prove.projects import BASE, CALC, FIX, MENDED, NEW_TEST, TEST, Person, commit, repository, stamps

pytestmark = [pytest.mark.processes, pytest.mark.once]
NO_MAP = "--seconds=0"


@pytest.fixture
def person(tmp_path):
    return Person(tmp_path)


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project")


def make_venv(folder):
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


def test_with_no_arguments_it_shows_the_outcome_and_then_the_lines_to_read(person, project):
    write(project, FIX | {"calc.py": MENDED.replace("    return", "    print('leaked')\n    return")})
    before = stamps(project)

    done = person.call(project)

    assert done.returncode == 0
    order = ["Pass: ", "python3 -m unittest", "calc.py:2  untested", "print('leaked')", "self-tested", "test_sum"]
    assert sorted(order, key=done.stdout.index) == order
    assert "return a + b" not in done.stdout
    assert stamps(project) == before
    assert list(person.home.iterdir()) == []


def test_a_changed_test_goes_to_review_with_its_map(person, project):
    write(project, {"calc.py": MENDED.replace("a + b", "b"), "test_calc.py": TEST.replace("0), 1", "0), 0")})

    result = person.prove(project)

    assert (result["outcome"], result["harness"]["needsPermission"]) == ("review", True)
    assert not result["harness"]["changes"][0]["allowed"]
    assert ("test_calc.py", "harness") in [(part["path"], part["state"]) for part in result["proof"]["parts"]]


def test_it_fails_on_a_red_check_and_below_the_required_level(person, project):
    write(project, {"test_calc.py": TEST + NEW_TEST})
    red = person.prove(project)
    assert (red["outcome"], red["proof"], red["checks"][0]["pass"]) == ("fail", None, False)

    write(project, FIX)
    done = person.call(project, "--require=tested", "--markdown", NO_MAP)
    assert done.returncode == 1
    assert done.stdout.startswith("### Fail: the proof is self-tested, and tested is required.")


def test_no_change_no_check_and_a_check_that_cannot_start_get_a_sentence(person, tmp_path):
    project = repository(tmp_path / "project", {"notes.txt": ""})
    unchanged = person.call(project)
    write(project, {"notes.txt": "more"})
    unchecked, unstarted = person.call(project), person.call(project, "--check=no-such-runner")

    assert [done.returncode for done in (unchanged, unchecked, unstarted)] == [2, 2, 1]
    assert "There is no change to prove" in unchanged.stderr
    assert "suggest no check" in unchecked.stderr
    assert "a check could not start" in unstarted.stdout
    assert "no-such-runner: command not found" in unstarted.stdout


@pytest.mark.parametrize("backend", list(Backend))
def test_an_editable_install_leads_to_the_variant_and_never_to_the_folder(person, tmp_path, backend):
    if problem := problem_with(backend):
        pytest.skip(problem)
    project = repository(tmp_path / "project", {"src/calc.py": CALC, "test_calc.py": TEST})
    # The new test fails on the base only if the new module is missing there.
    test = "    def test_more(self):\n        import more\n        self.assertEqual(more.two(), 2)\n"
    commit(project, {"src/more.py": "def two():\n    return 2\n", "test_calc.py": TEST + test + "        import dep\n"})
    write(project, {"src/calc.py": "raise SystemExit('uncommitted')"})
    write(make_venv(project / ".venv"), {"calc.pth": f"{project}/src\n", "dep.py": ""})
    before = stamps(project)

    done = person.call(project, "--head=work", "--json", NO_MAP, CYBERNETICS_SANDBOX=backend)

    assert json.loads(done.stdout)["proof"]["level"] == "self-tested"
    assert ("There is no sandbox" in done.stderr) == (backend is Backend.NONE)
    assert stamps(project) == before


def test_a_package_of_a_monorepo_uses_what_is_installed_at_the_top(person, tmp_path):
    if not shutil.which("node"):
        pytest.skip("Node is not installed.")
    files = {
        "packages/calc/index.js": "exports.add = (a, b) => a - b + require('zero');\n",
        "packages/calc/test.js": "require('assert').equal(require('@own/calc').add(2, 3), 5);\n",
    }
    project = repository(tmp_path / "project", files)
    write(project, {"node_modules/zero/index.js": "module.exports = 0;", "node_modules/@own/.keep": ""})
    (project / "node_modules/@own/calc").symlink_to(project / "packages/calc")
    commit(project, {"packages/calc/index.js": files["packages/calc/index.js"].replace("-", "+"), "other.txt": ""})

    for backend in ("", "none"):
        result = person.prove(project / "packages/calc", "--check=node test.js", NO_MAP, CYBERNETICS_SANDBOX=backend)
        assert result["proof"]["level"] == "tested"


def test_a_set_up_runs_in_a_copy_even_of_the_virtual_environment(person, tmp_path):
    project = repository(tmp_path / "project", BASE | {"test_calc.py": f"import dep\n{TEST}{NEW_TEST}"})
    packages = make_venv(project / ".venv")
    write(project, {"calc.py": MENDED, ".venv/bin/install-dep": f"#!/bin/sh\ntouch {packages}/dep.py\n"})
    (project / ".venv/bin/install-dep").chmod(0o755)
    before = stamps(project)

    result = person.prove(project, "--setup=install-dep && git describe --always", NO_MAP, CYBERNETICS_SANDBOX="none")
    failed = person.call(project, "--setup=echo no registry; false")

    assert result["proof"]["level"] == "tested"
    assert failed.returncode == 1
    assert failed.stderr.endswith("The set-up `echo no registry; false` failed with exit code 1. no registry\n")
    assert stamps(project) == before


def test_ctrl_c_ends_the_checks_and_leaves_nothing(person, project):
    write(project, FIX)
    git(project, "add", ".")
    check = f"{sys.executable} -c 'import time; time.sleep(600)'"

    with person.start(project, f"--check={check}") as process:
        assert any("Running the checks" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Stopped. Nothing was changed.\n"

    assert process.returncode == 1
    assert list(person.home.iterdir()) == []
