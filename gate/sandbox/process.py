"""Starts a sandbox's processes, and ends them: on request, or when this worker stops answering."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from gate.sandbox.init import NEWS
from gate.sandbox.output import text_of
from gate.sandbox.plan import CannotStart, bash

START_SECONDS = 60
STOP_SECONDS = 5
MOST_LISTENERS = 2
WATCHDOG_SECONDS = 10
# A separate process, so that it acts when the worker is killed (end of input) or frozen (no input).
WATCHDOG = 'while read -r -t "$1"; do :; done; kill -s "$2" -- "-$3"'


@dataclass(frozen=True)
class Launch:
    """How to start a launcher of `init.py`: bubblewrap, or our supervisor.

    It is given two descriptors. From the first it reads `settings`. To the second it reports, as `{"child-pid": N}`,
    the process that takes `stop_signal`. It keeps standard error for its own failures, and exits only when every
    process of the sandbox has gone.
    """

    argv: Callable[[str, str], list[str]]
    settings: bytes
    stop_signal: signal.Signals
    descriptors: tuple[int, ...] = ()  # passed to it, and closed here
    in_memory: tuple[Path, ...] = ()  # folders of the sandbox whose files take memory


class Launcher:
    """A running launcher, and the watchdog that stops it unless it is fed. Closing `stack` ends both."""

    def __init__(self, launch: Launch, stack: ExitStack) -> None:
        self.leader = 0  # the process that takes the stop signal, and the ancestor of all others
        self._stop_signal = launch.stop_signal
        with tempfile.TemporaryFile() as report:
            with ExitStack() as passed:
                for descriptor in launch.descriptors:
                    passed.callback(os.close, descriptor)
                self.control, other_end = socket.socketpair()
                stack.enter_context(self.control)
                settings = passed.enter_context(tempfile.TemporaryFile())
                settings.write(launch.settings)
                settings.seek(0)
                self.process = subprocess.Popen(
                    launch.argv(str(settings.fileno()), str(report.fileno())),
                    stdin=passed.enter_context(other_end).fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    pass_fds=[settings.fileno(), report.fileno(), *launch.descriptors],
                    env={"LANG": "C.UTF-8"},
                    cwd="/",
                    start_new_session=True,
                )
            stack.enter_context(self.process)
            stack.callback(self.stop)
            self.control.settimeout(START_SECONDS)
            ready, descriptors, _, _ = socket.recv_fds(self.control, NEWS.size, MOST_LISTENERS)
            if not ready:
                raise CannotStart(f"The sandbox could not start: {text_of(self.process.communicate()[1]).strip()}")
            self.control.settimeout(STOP_SECONDS)
            self.listeners = [stack.enter_context(socket.socket(fileno=each)) for each in descriptors]
            self.leader = json.loads(os.pread(report.fileno(), 4096, 0))["child-pid"]
        self.init: int = NEWS.unpack(ready)[1]  # the id that `init.py` has inside

        name, group = self._stop_signal.name.removeprefix("SIG"), str(self.process.pid)
        self._fed_at = time.monotonic()
        self._watchdog = subprocess.Popen(
            [bash(), "--norc", "-c", WATCHDOG, "watchdog", str(WATCHDOG_SECONDS), name, group],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env={},
            cwd="/",
            start_new_session=True,
        )
        stack.enter_context(self._watchdog)
        stack.callback(self._watchdog.kill)

    def feed_watchdog(self) -> bool:
        """Tells the watchdog that this worker is alive. Returns False if that is too late."""
        assert self._watchdog.stdin
        if (now := time.monotonic()) - self._fed_at >= WATCHDOG_SECONDS:
            return False
        self._fed_at = now
        try:
            return bool(self._watchdog.stdin.write(b"\n"))
        except BrokenPipeError:
            return False

    def stop(self) -> None:
        """Has the leader end every process, and kills the launcher if that takes too long."""
        if self.leader and self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.leader, self._stop_signal)
            with suppress(OSError):
                self.control.recv(1)  # returns as the launcher exits, sooner than `wait` would notice
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(STOP_SECONDS)
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
