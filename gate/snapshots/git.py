"""Running git on the store alone, and reading a workspace's own repository as plain data."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gate.snapshots import disk
from gate.snapshots.objects import digest
from gate.snapshots.values import MAX_TEXT_BYTES, SnapshotError, printable

SETTINGS = (f"core.attributesFile={os.devnull}", "core.quotePath=false", f"core.bigFileThreshold={MAX_TEXT_BYTES}")
FINGERPRINTED = ("HEAD", "config", "config.worktree", "packed-refs", "commondir", "refs", "reftable", "hooks", "info")


@contextmanager
def _start(git_dir: Path, *arguments: str, **variables: str) -> Iterator[subprocess.Popen[bytes]]:
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_DIR": str(git_dir),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        **variables,
    }
    command = ["git", "--bare", *(part for setting in SETTINGS for part in ("-c", setting)), *arguments]
    with subprocess.Popen(
        command, cwd=git_dir, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(git_dir: Path, *arguments: str, **variables: str) -> tuple[int, bytes]:
    with _start(git_dir, *arguments, **variables) as process:
        try:
            output, _ = process.communicate(timeout=60)
        except subprocess.TimeoutExpired as error:
            raise SnapshotError(f"git {arguments[0]} took more than {error.timeout:g} seconds.") from error
        return process.returncode, output


def stream(git_dir: Path, *arguments: str) -> Iterator[bytes]:
    """Git's output. Dropping the iterator stops git."""
    with _start(git_dir, *arguments) as process:
        assert process.stdout
        assert process.stderr
        while chunk := process.stdout.read(2**16):
            yield chunk
        if process.wait():
            raise SnapshotError(f"git {arguments[0]} failed: {printable(process.stderr.read(1000)).strip()}")


def repository_of(folder: Path) -> Path:
    """The folder's `.git`, or where it points in a submodule or a linked worktree."""
    pointer = disk.read_start(None, str(folder / ".git"), 4096).partition(b"\0")[0]
    return folder / (os.fsdecode(pointer[8:].strip()) if pointer.startswith(b"gitdir: ") else ".git")


def tracked_names(git_dir: Path, index: Path, prefix: str) -> dict[str, str]:
    """The names in a repository's index, by folder, joined with slashes. Its configuration is never read."""
    _, output = run(git_dir, "ls-files", "-z", "--sparse", GIT_INDEX_FILE=str(index))
    names = defaultdict(list)
    for path in os.fsdecode(output).split("\0")[:-1]:
        parent, name = disk.split(disk.join(prefix, path))
        names[parent].append(name)
    return {parent: "/".join(inside) for parent, inside in names.items()}


def fingerprint(folder: Path) -> str:
    if not os.path.lexists(folder / ".git"):
        return ""
    repository = repository_of(folder)
    common = os.fsdecode(disk.read_start(None, str(repository / "commondir"), 4096).partition(b"\0")[0].strip())
    roots = dict.fromkeys([repository, repository / common])
    return digest(part for root in roots for name in FINGERPRINTED for part in _describe(root, name))


def _describe(root: Path, name: str) -> Iterator[bytes]:
    waiting = [name]
    while waiting:
        path = root / (name := waiting.pop())
        try:
            yield b"%s\0%o\0" % (os.fsencode(name), path.lstat().st_mode)
            if path.is_symlink():
                yield os.fsencode(path.readlink())
            elif path.is_dir():
                waiting += sorted(f"{name}/{child.name}" for child in path.iterdir())
            else:
                yield disk.read_start(None, str(path), min(path.stat().st_size, MAX_TEXT_BYTES))
        except OSError:
            yield b"absent"
