"""A small host for sandbox and tool tests: a data directory, a workspace, a root, and a canary in each closed place."""

import fcntl
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from gate.sandbox import Access, Backend, Mode, Site, problem_with, run_command

CANARY = "canary-7f3a"


@dataclass
class Host:
    base: Path
    backend: Backend

    def __post_init__(self):
        self.data = self.base / "data"
        self.root = self.base / "root"
        self.workspace = self.root / "project"
        self.other = self.root / "boards" / "other"
        self.shared = self.root / "shared"
        self.home = self.base / "home"
        for folder in (self.data, self.other, self.shared, self.home):
            put(folder / "secret", CANARY)
        put(self.workspace / "notes.txt", "first\n")
        self.default = Site(
            workspace=self.workspace,
            folder=self.workspace,
            private=self.data / "sites" / "one",
            mode=Mode.WRITE,
            backend=self.backend,
            hidden=(self.data, self.other),
            roots=(self.root,),
        )

    def site(self, **changes):
        return replace(self.default, **changes)

    def run(self, command, site=None, *, access=None, timeout=30, alive=lambda: True, **options):
        access = (access or Access()) | Access(unsandboxed=self.backend is Backend.NONE)
        return run_command(site or self.default, command, timeout=timeout, alive=alive, access=access, **options)


def put(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_host(folder, backend):
    if problem := problem_with(backend):
        pytest.skip(f"{backend} does not work here: {problem}")
    return Host(folder.resolve(), backend)


def is_locked(path):
    """Whether some process still holds `flock` on the file."""
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def holder(name):
    """A command that leaves a process in a session of its own, with no parent, which locks `name` while it lives."""
    hold = f"setsid flock {name} sh -c 'touch {name}.ready; sleep 100'"
    return f"({hold} >/dev/null 2>&1 &); until [ -e {name}.ready ]; do sleep .01; done"
