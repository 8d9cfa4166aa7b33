"""Proof, as `run` takes and shows it."""

import io
import re

import pytest
from django.core.management import CommandError

from gate.sandbox.toolchains import PYTHON
from goals.models import Goal, HiddenCheck
from tests.loop.test_terminal_environment import project, run  # noqa: F401
from tests.proof.projects import MENDED, UNITTEST
from tests.proof.test_allowing import CHECK, DOUBLE
from tests.proof.test_hidden import HELD_OUT, SPECIAL_CASE
from tests.support.driving import by_round, does, put, write
from tests.support.model_server import call
from tests.support.scripts import runs

pytestmark = [pytest.mark.once, pytest.mark.processes]

# ruff: noqa: F811


class Keyboard(io.StringIO):
    def isatty(self):
        return True


def test_a_hidden_check_overturns_the_verifier_and_then_gives_the_level(run, project, model, tmp_path):
    put(project, UNITTEST)
    saved = b"\xef\xbb\xbf" + HELD_OUT.replace("\n", "\r\n").encode()
    put(hidden := tmp_path / "hidden", {"more/test_more.py": saved, "more/__pycache__/a.pyc": b"\xff"})
    model.task = by_round(
        does(call("read", path=f"{hidden}/more/test_more.py"), write("calc.py", SPECIAL_CASE)),
        does(write("calc.py", MENDED), call("bash", command="chmod 600 test_calc.py")),
    )
    printed = run("--check", CHECK, "--hidden-check", f"{CHECK} more/test_more.py", "--hidden-files", hidden)
    assert HiddenCheck.objects.get().files == {"more/test_more.py": HELD_OUT}
    assert "cannot be asked for" in model.asked("task")[1].results[0]
    assert re.search(
        r"1 passed, 1 failed.\s+Failing:\s+test_calc.Calc.test_sum.*Round 1.*✓ 2 passed.*say otherwise.*hidden check"
        r".*Round 2.*Permissions.*test_calc.py.*Verifier: met.*Proof level: held-out.*pass with it:\s+test_calc"
        r".*Hidden check, as of round 2:\n[^\n]+✓",
        printed,
        re.S,
    ), printed
    assert printed.count("Verifier: met") == 1


@pytest.mark.parametrize("typed", ["y\n", "n\n", None])
def test_the_person_at_the_terminal_is_asked_about_changed_tests(typed, run, project, model, monkeypatch, capsys):
    put(project, UNITTEST | {"calc.py": MENDED})
    model.task = runs(DOUBLE)
    monkeypatch.setattr("sys.stdin", Keyboard(typed) if typed else io.StringIO("y\n"))
    if typed == "y\n":
        assert re.search("Measuring again.*met after 1 round.*Proof level: self-tested", run("--check", CHECK), re.S)
    else:
        with pytest.raises(SystemExit, match="1"):
            run("--check", CHECK)
        printed = capsys.readouterr()
        assert ("--may-change test_calc.py" in printed.out, "Allow these" in printed.err) == (True, bool(typed))


def test_may_change_asks_nothing(run, project, model):
    put(project, UNITTEST | {"calc.py": MENDED})
    model.task = runs(DOUBLE)
    assert "test_calc.py (modified, allowed)" in run("--check", CHECK, "--may-change", "test_*.py")


def test_hidden_files_that_would_not_be_hidden_or_cannot_be_read_are_a_wrong_call(run, project, tmp_path):
    put(tmp_path, {"project/inside/a": "", "latin/notes.txt": b"caf\xe9", "large/a": "x" * 2_000_001})
    for name in ("empty", "linking"):
        (tmp_path / name).mkdir()
    (tmp_path / "linking/a").symlink_to(project / "inside/a")
    for folder, words in {
        "project/inside": "would not be hidden",
        ".": "would not be hidden",
        "linking": "would not be hidden",
        PYTHON.parent: "would not be hidden",
        "latin": "notes.txt is not UTF-8",
        "large": "2,000,000",
        "empty": "holds no file",
        "absent": "is not a folder",
    }.items():
        with pytest.raises(CommandError, match=words) as refusal:
            run("--hidden-check", "true", "--hidden-files", tmp_path / folder)
        assert refusal.value.returncode == 2
    with pytest.raises(CommandError, match="needs a --hidden-check"):
        run("--hidden-files", tmp_path / "latin")
    assert not Goal.objects.exists()
