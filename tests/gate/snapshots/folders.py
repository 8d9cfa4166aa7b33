"""Building folders from dictionaries, and reading them back."""

import os
import subprocess
from typing import NamedTuple


class Link(NamedTuple):
    target: str


class Script(NamedTuple):
    text: str


ODD_NAMES = [
    "new\nline",
    "-rf",
    "报告.txt",
    ":(glob)*",
    'tab\t"quote"',
    "back\\slash",
    " space ",
    os.fsdecode(b"caf\xe9"),
]


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        elif isinstance(content, Script):
            path.write_text(content.text)
            path.chmod(0o755)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def contents(folder):
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = Link(str(path.readlink()))
        elif path.is_file():
            text = path.read_bytes().decode("latin-1")
            found[name] = ("script", text) if path.stat().st_mode & 0o100 else text
    return found


def git(folder, *arguments, **options):
    command = ["git", "-c", "user.name=member", "-c", "user.email=member@example.com", *arguments]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, **options).stdout


def commit_all(folder):
    git(folder, "init")
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "-m", "Start")


def statuses(diff):
    return {change.path: change.status for change in diff.files}


def undo(store, folder, before, after):
    now = store.snapshot(folder)
    store.apply(folder, current=now, target=store.plan(base=after, ours=now, theirs=before))


class Crash(Exception):
    pass


def crash_at(monkeypatch, step):
    """Fail the given one of the steps that change a folder."""
    left = [step]

    def failing(real):
        def call(*arguments, **options):
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            return real(*arguments, **options)

        return call

    for name in ("replace", "rename", "unlink", "rmdir", "mkdir"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
