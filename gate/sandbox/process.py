"""Starts a sandbox, collects its output, and ends it: on time, on request, or when this worker stops answering."""

import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cybernetics.errors import Interrupted
from gate.sandbox.output import Output, storable
from gate.sandbox.plan import CannotStart, bash

POLL_SECONDS = 0.2
WATCHDOG_SECONDS = 10
STOP_SECONDS = 5
CHUNK = 1 << 16
# A separate process, so that it acts when the worker is killed (end of input) or frozen (no input).
WATCHDOG = 'while read -r -t "$1"; do :; done; kill -s "$2" -- "-$3"'

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Launch:
    """A launcher keeps standard error for its own failures, and holds it open until the command is gone."""

    argv: Callable[[int], list[str]]  # given the descriptor from which `settings` can be read
    settings: bytes
    stop_signal: signal.Signals


def execute(launch: Launch, output: Output, timeout: float, alive: Callable[[], bool]) -> int | None:
    """The exit code, or None if time ran out."""
    with _started(launch) as process, _watchdog(process, launch.stop_signal) as feed:
        deadline = time.monotonic() + timeout
        next_poll = time.monotonic() + POLL_SECONDS
        for _ in _collect(process, output):
            now = time.monotonic()
            if now >= next_poll:
                if not alive():
                    raise Interrupted
                if not feed():
                    output.write(b"\n[The command was stopped because the server did not respond for a while.]\n")
                    return 128 + signal.SIGKILL
                next_poll = now + POLL_SECONDS
            if now >= deadline:
                return None
        code = process.wait()
        return code if code >= 0 else 128 - code


def _collect(process: Process, output: Output) -> Iterator[None]:
    """Reads until the launcher has gone, yielding after each read or wait."""
    assert process.stdout and process.stderr
    complaint = b""
    with selectors.PollSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while (running := process.stderr in selector.get_map()) or selector.select(0):
            for key, _ in selector.select(POLL_SECONDS / 2 if running else 0):
                if not (data := os.read(key.fd, CHUNK)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stdout:
                    output.write(data)
                else:
                    complaint = (complaint + data)[:CHUNK]
            yield
    if complaint and process.wait():
        raise CannotStart(f"The sandbox could not start: {storable(complaint).strip()}")


@contextmanager
def _started(launch: Launch) -> Iterator[Process]:
    with tempfile.TemporaryFile() as settings:
        settings.write(launch.settings)
        settings.seek(0)
        process = subprocess.Popen(
            launch.argv(settings.fileno()),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[settings.fileno()],
            env={"LANG": "C.UTF-8"},
            cwd="/",
            start_new_session=True,
        )
    with process:
        try:
            yield process
        finally:
            _stop(process, launch.stop_signal)


def _stop(process: Process, stop_signal: signal.Signals) -> None:
    for number in (stop_signal, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=STOP_SECONDS)  # the pipes close when the last process has gone


@contextmanager
def _watchdog(process: Process, stop_signal: signal.Signals) -> Iterator[Callable[[], bool]]:
    """Gives a function that feeds the watchdog, and says false if it is too late."""
    name = stop_signal.name.removeprefix("SIG")
    with subprocess.Popen(
        [bash(), "--norc", "-c", WATCHDOG, "watchdog", str(WATCHDOG_SECONDS), name, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        env={},
        cwd="/",
        start_new_session=True,
    ) as watchdog:

        def feed() -> bool:
            assert watchdog.stdin
            try:
                return bool(watchdog.stdin.write(b"\n"))
            except BrokenPipeError:
                return False

        try:
            yield feed
        finally:
            watchdog.kill()
