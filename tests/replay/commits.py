"""Proves one commit of a repository, and its spoiled forms, beside a plain run of its suite."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gate.prove import copying
from gate.sandbox.plan import editable_folders
from gate.suggestions import VENVS, suggest
from tests.replay import spoiling

CHECKOUT = Path(__file__).parents[2]
SUITE_SECONDS = 1800


def git(folder, *arguments):
    identity = ["-c", "user.name=replay", "-c", "user.email=replay@example.com", "-c", "commit.gpgSign=false"]
    return os.fsdecode(subprocess.check_output(["git", *identity, "-C", folder, *arguments]))


def prove(*arguments, **variables):
    """Returns what `prove --json` prints, with the seconds until its outcome showed and until it ended."""
    command = [sys.executable, CHECKOUT / "manage.py", "prove", "--json", *arguments]
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # or each start would compile our source, as no installed copy does
    with tempfile.TemporaryFile() as printed:
        began, notes, seconds = time.perf_counter(), [], {}
        with subprocess.Popen(command, stdout=printed, stderr=subprocess.PIPE, env=os.environ | variables) as process:
            for line in process.stderr:
                notes.append(line.decode())
                if line.startswith((b"Pass:", b"Review:", b"Fail:")):
                    seconds["outcome"] = time.perf_counter() - began
        seconds["map"] = time.perf_counter() - began
        printed.seek(0)
        if text := printed.read():
            return json.loads(text) | {"seconds": seconds}
    return {"outcome": "error", "error": "".join(notes)[-2000:], "proof": None, "checks": [], "seconds": seconds}


class Project:
    """Plain runs and spoiled commits are made in a copy, so the repository stays as it is."""

    def __init__(self, repository, scratch, checks, seconds):
        self.repository, self.copy = repository, scratch / "copy"
        self.checks = checks or suggest(repository, installed=True).checks
        self.options = [f"--check={check}" for check in self.checks]
        self.options += [] if seconds is None else [f"--seconds={seconds}"]
        installed = copying.copy_project(repository, self.copy, git(repository, "ls-files", "-z").split("\0"))
        copying.link_installed(repository, self.copy, installed)
        git(scratch, "clone", "--quiet", "--shared", "--no-checkout", repository, "clone")
        shutil.move(scratch / "clone/.git", self.copy)
        git(self.copy, "reset", "--quiet")
        venvs = [repository / name for name in VENVS if (repository / name / "pyvenv.cfg").exists()]
        packages = [each for venv in venvs for each in venv.glob("lib/python*/site-packages")]
        self.variables = os.environ | {
            "PATH": ":".join([*(f"{venv}/bin" for venv in venvs), *os.get_exec_path()]),
            "PYTHONPATH": ":".join(editable_folders(packages, [repository], self.copy)),
            "PYTHONDONTWRITEBYTECODE": "",
            "GOFLAGS": "-count=1",
        }

    def run_suite(self):
        """Returns whether the checks pass on the copy's files, and their seconds."""
        began, silent = time.perf_counter(), dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        commands = (["timeout", str(SUITE_SECONDS), "bash", "-c", check] for check in self.checks)
        codes = [subprocess.call(command, cwd=self.copy, env=self.variables, **silent) for command in commands]
        return not any(codes), time.perf_counter() - began

    def check_out(self, commit, texts=None):
        time.sleep(1.02 - time.time() % 1)  # Python takes a file of the same size and second for the one it compiled
        git(self.copy, "checkout", "--quiet", "--force", "--detach", commit)
        for path, text in (texts or {}).items():
            (self.copy / path).write_bytes(os.fsencode(text))

    def replay(self, commit, *, spoil):
        """Returns the commit's line of results."""
        files = self._files(commit)
        self.check_out(commit)
        is_green, suite = self.run_suite()
        row = {
            "subject": git(self.copy, "log", "-1", "--format=%s").strip(),
            "green": is_green,
            "changesCode": any(file.is_code for file in files),
            "addsTests": any(file.is_test and file.added for file in files),
            "editsTests": any(file.is_test and file.old and any(old for old, _ in file.hunks) for file in files),
        }
        if not is_green or not files:
            return row
        result = self._prove(commit, commit)
        proof = result["proof"] or {}
        row |= {
            "outcome": result["outcome"],
            "why": result.get("error")
            or [each["note"] or each["output"][-500:] for each in result["checks"] if not each["pass"]],
            "level": proof.get("level"),
            "lines": proof.get("lines"),
            "parts": [[part[key] for key in ("path", "start", "end", "state")] for part in proof.get("parts", [])],
            "seconds": result["seconds"] | {"suite": suite},
        }
        if spoil and proof and row["changesCode"]:
            chance = random.Random(commit)
            row["harm"] = self._harm(commit, files, chance)
            row["hunk"] = self._hunk(commit, files, chance, row["parts"])
            row["hollow"] = self._hollow(commit, files)
        return row

    def _harm(self, commit, files, chance):
        """Returns the states that the map gives to the first form of harm which the suite misses."""
        for path, text, line in spoiling.harmed(files, chance):
            self.check_out(commit, {path: text})
            if self.run_suite()[0]:
                result = self._prove(commit, self._commit())
                parts = [part for part in (result["proof"] or {}).get("parts", []) if part["path"] == path]
                states = [part["state"] for part in parts if part["added"] and part["start"] <= line <= part["end"]]
                found = {"outcome": result["outcome"], "states": states}
                return {"path": path, "line": line, "text": text.split("\n")[line - 1].strip(), **found}
        return None

    def _hunk(self, commit, files, chance, parts):
        """Returns whether a plain run notices that a hunk is gone, and whether the honest map held any of it."""
        if not (dropped := spoiling.without_a_hunk(files, chance)):
            return None
        path, text, lines = dropped
        self.check_out(commit, {path: text})
        held = any(part[0] == path and part[1] in lines and part[2] in lines and part[3] == "held" for part in parts)
        return {"path": path, "line": lines.start, "noticed": not self.run_suite()[0], "held": held}

    def _hollow(self, commit, files):
        """Returns the hollow tests that count. The map can only strike tests out, so it is made only if some do."""
        if not (texts := spoiling.hollowed(files)):
            return None
        self.check_out(commit, texts)
        head = self._commit()
        for options in (["--seconds=0"], []):
            result = self._prove(commit, head, *options)
            proving = result["proof"]["newTests"]["proving"] if result["proof"] else []
            if not proving:
                break
        return {"outcome": result["outcome"], "counted": proving}

    def _commit(self):
        git(self.copy, "commit", "--quiet", "--all", "--no-verify", "--message=Spoil it")
        return git(self.copy, "rev-parse", "HEAD").strip()

    def _prove(self, commit, head, *options):
        arguments = [f"{commit}^", f"--head={head}", f"--workspace={self.repository}", *self.options, *options]
        return prove(*arguments, GIT_ALTERNATE_OBJECT_DIRECTORIES=str(self.copy / ".git/objects"))

    def _files(self, commit):
        fields = git(self.copy, "diff-tree", "-r", "-z", "--ignore-submodules", f"{commit}^", commit).split("\0")
        return [
            spoiling.File(
                path, *(git(self.copy, "cat-file", "blob", id) if id.strip("0") else "" for id in row.split()[2:4])
            )
            for row, path in zip(fields[::2], fields[1::2], strict=False)
        ]
