"""Starts a sandbox, collects its output, and ends it: on time, on request, or when this worker stops answering."""

import json
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

from cybernetics.errors import Interrupted
from gate.sandbox.output import Output, storable
from gate.sandbox.plan import CannotStart, bash

POLL_SECONDS = 0.2
WATCHDOG_SECONDS = 10
STOP_SECONDS = 5
CHUNK = 1 << 16
LARGEST_PIPE = 1 << 20
# A separate process, so that it acts when the worker is killed (end of input) or frozen (no input).
WATCHDOG = 'while read -r -t "$1"; do :; done; kill -s "$2" -- "-$3"'

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Launch:
    """How to start a launcher: bubblewrap, or our supervisor.

    It is given two descriptors. From the first it reads `settings`. To the second it reports, as `{"child-pid": N}`,
    the process that takes `stop_signal`. It keeps standard error for its own failures, and exits only when every
    process of the command has gone.
    """

    argv: Callable[[str, str], list[str]]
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
    assert process.stdout
    assert process.stderr
    complaint = b""
    with selectors.PollSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while process.stderr in selector.get_map():
            for key, _ in selector.select(POLL_SECONDS / 2):
                if not (data := os.read(key.fd, CHUNK)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stdout:
                    output.write(data)
                else:
                    complaint = (complaint + data)[:CHUNK]
            yield
        if selector.select(0):
            output.write(os.read(process.stdout.fileno(), LARGEST_PIPE))
    if complaint and process.wait():
        raise CannotStart(f"The sandbox could not start: {storable(complaint).strip()}")


@contextmanager
def _started(launch: Launch) -> Iterator[Process]:
    with tempfile.TemporaryFile() as settings, tempfile.TemporaryFile() as report:
        settings.write(launch.settings)
        settings.seek(0)
        with subprocess.Popen(
            launch.argv(str(settings.fileno()), str(report.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[settings.fileno(), report.fileno()],
            env={"LANG": "C.UTF-8"},
            cwd="/",
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                _stop(process, report, launch.stop_signal)


def _stop(process: Process, report: IO[bytes], stop_signal: signal.Signals) -> None:
    if process.poll() is not None:
        return
    # With no report yet, the command has not started and there is nothing to wait for.
    with suppress(ValueError, ProcessLookupError, subprocess.TimeoutExpired):
        os.kill(json.loads(os.pread(report.fileno(), CHUNK, 0))["child-pid"], stop_signal)
        process.wait(STOP_SECONDS)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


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
