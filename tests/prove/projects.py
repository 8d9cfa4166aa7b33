"""Repositories with a change to prove, and the command as a person calls it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.gate.snapshots.folders import git, write

PROGRAM = [sys.executable, str(Path(__file__).parents[2] / "manage.py"), "prove"]
CALC = "def add(a, b):\n    return a - b\n"
MENDED = "def add(a, b):\n    return a + b\n"
TEST = """import unittest
from calc import add
class Calc(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(1, 0), 1)
"""
NEW_TEST = "    def test_sum(self):\n        self.assertEqual(add(2, 3), 5)\n"
BASE = {"calc.py": CALC, "test_calc.py": TEST}
FIX = {"calc.py": MENDED, "test_calc.py": TEST + NEW_TEST}


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-m", "Change it")


def repository(folder, files=BASE, branch="main"):
    """It is on a branch off the default one, with no change yet."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-b", branch)
    commit(folder, files)
    git(folder, "switch", "-c", "work")
    return folder


def stamps(folder):
    """What changes when anything in the folder is written, or even touched."""
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in (folder, *folder.rglob("*"))}


class Person:
    """Has a home and a temporary folder, which the command must leave empty."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.home.mkdir()
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TMPDIR": str(self.home)}

    def start(self, folder, *arguments, **variables):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*PROGRAM, *arguments], cwd=folder, env=self.variables | variables, **streams)

    def call(self, folder, *arguments, **variables):
        with self.start(folder, *arguments, **variables) as process:
            printed, notes = process.communicate()
        assert "\nTraceback" not in f"\n{notes}", notes
        assert not list(self.home.glob("*cybernetics*"))
        return subprocess.CompletedProcess(arguments, process.returncode, printed, notes)

    def prove(self, folder, *arguments, **variables):
        done = self.call(folder, "--json", *arguments, **variables)
        assert done.stdout, done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == (result["outcome"] != "pass")
        return result
