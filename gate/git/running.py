"""Git gets a user's configuration or credentials only from its caller, and a failure is always an exception."""

import os
import re
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

OLDEST = (2, 34)
NO_VARIABLES: Mapping[str, str] = {}


class GitError(Exception):
    """The message is fit to show."""


class GitTimeout(GitError):
    pass


class Result(NamedTuple):
    code: int
    output: bytes


@cache
def version() -> tuple[int, int]:
    with _start(["version"], NO_VARIABLES) as process:
        found = re.match(rb"git version (\d+)\.(\d+)", process.communicate()[0])
    if process.returncode or not found:
        raise GitError("The git on the PATH does not tell its version. Install git again.")
    return int(found[1]), int(found[2])


def require(oldest: tuple[int, int] = OLDEST, purpose: str = "Snapshots, diffs and merges") -> None:
    if version() < oldest:
        found, needed = ("{}.{}".format(*numbers) for numbers in (version(), oldest))
        raise GitError(f"{purpose} need git {needed} or later, and this server has {found}. Install a newer git.")


def run(
    *arguments: str,
    variables: Mapping[str, str] = NO_VARIABLES,
    given: bytes = b"",
    codes: Container[int] = (0,),
    seconds: float = 60,
    folder: Path | None = None,
) -> Result:
    """`codes` are the exit codes that are no failure."""
    require()
    with _start(arguments, variables, folder=folder) as process:
        try:
            output, errors = process.communicate(given, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise GitTimeout(f"git {arguments[0]} took more than the limit of {seconds:g} seconds.") from None
    if process.returncode not in codes:
        raise _failure(arguments, process.returncode, errors)
    return Result(process.returncode, output)


def stream(*arguments: str, variables: Mapping[str, str] = NO_VARIABLES) -> Iterator[bytes]:
    """Git's output. Dropping the iterator stops git."""
    require()
    with _start(arguments, variables) as process:
        assert process.stdout
        assert process.stderr
        while chunk := process.stdout.read(2**16):
            yield chunk
        if code := process.wait():
            raise _failure(arguments, code, process.stderr.read())


class Pipe:
    """A git that keeps running, and answers one request after another. Dropping this stops it."""

    def __init__(self, *arguments: str, variables: Mapping[str, str]) -> None:
        require()
        held = ExitStack()
        self.stop = weakref.finalize(self, held.close)
        self._arguments = arguments
        self._errors = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (a full pipe would block git)
        self._process = held.enter_context(_start(arguments, variables, self._errors))
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def say(self, words: bytes) -> None:
        """Sends what git does not answer."""
        try:
            self._input.write(words)
            self._input.flush()
        except BrokenPipeError:
            raise self._failure() from None

    def ask(self, request: bytes) -> str:
        """Returns the first line of git's answer."""
        self.say(request)
        line = self._output.readline()
        if not line:
            raise self._failure()
        return line.decode().strip()

    def read(self, size: int) -> bytes:
        """The next bytes of an answer."""
        content = self._output.read(size)
        if len(content) < size:
            raise self._failure()
        return content

    def finish(self) -> None:
        """Lets git complete its work and end."""
        self._input.close()
        if self._process.wait():
            raise self._failure()
        self.stop()

    def _failure(self) -> GitError:
        code = self._process.wait()
        self._errors.seek(0)
        return _failure(self._arguments, code, self._errors.read())


def settings(values: Mapping[str, str]) -> dict[str, str]:
    """The variables that configure one run. Unlike `-c`, they show in no list of processes."""
    variables = {"GIT_CONFIG_COUNT": str(len(values))}
    for number, (key, value) in enumerate(values.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


@contextmanager
def _start(
    arguments: Sequence[str],
    variables: Mapping[str, str],
    errors: IO[bytes] | int = subprocess.PIPE,
    folder: Path | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ATTR_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        **variables,
    }
    # Unless one is named, never a folder in which it could find a repository or attributes by itself.
    folder = folder or Path(variables.get("GIT_WORK_TREE") or variables.get("GIT_DIR", "/"))
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            ["git", *arguments], cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=errors, process_group=0
        )
    except FileNotFoundError:
        raise GitError("git is not on the PATH. Install it: snapshots, diffs, merges and clones need it.") from None
    with suppress(BrokenPipeError), process:  # a git that has ended cannot take what is still buffered for it
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _failure(arguments: Sequence[str], code: int, errors: bytes) -> GitError:
    cause = errors.decode(errors="replace").strip() or f"its exit code was {code}."
    return GitError(f"git {arguments[0]} failed: {cause}")
