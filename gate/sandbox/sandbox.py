"""A running sandbox. One thread starts it, runs its commands and closes it; a second tends it all the while."""

import logging
import marshal
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cybernetics.errors import Alive, Interrupted
from gate.removal import remove_tree
from gate.sandbox import bubblewrap, supervised
from gate.sandbox.hosts import PROXY_AT, java_proxy_options, through_our_proxy
from gate.sandbox.jobs import LARGEST_PIPE, Job, attend
from gate.sandbox.meter import Meter
from gate.sandbox.output import LOG_FILES, Log, Output
from gate.sandbox.plan import CannotStart, Plan, bash
from gate.sandbox.process import Launcher
from gate.sandbox.proxy import Proxy
from gate.sandbox.site import Backend

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
# Between reads of background output, so that a flood slows its writer and not the server.
BREATH_SECONDS = 0.01
KILLED = 128 + signal.SIGKILL
SHELL_ERRORS = {126: "A program could not be executed", 127: "A program was not found"}

# Why a sandbox ended. Each follows "because".
FROZEN = "the server did not respond for a while"
BROKEN = "a process that runs the sandbox was killed or did not answer"
INTERRUPTED = "its run was interrupted"


@dataclass(frozen=True)
class Background:
    """Processes that a command left running."""

    group: int  # the process group, as commands see it
    log: Path


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None  # None if it timed out, never ran, or runs in the background
    output: str
    timed_out: bool = False
    start_error: str = ""  # the sandbox could not start it, or the shell said 126 or 127
    background: Background | None = None
    refused_hosts: tuple[str, ...] = ()


class Sandbox:
    def __init__(self, plan: Plan, alive: Alive) -> None:
        self.site, self.alive = plan.site, alive
        self.ended_because = ""
        self.variables = dict(plan.variables)
        self._background: list[Job] = []
        self._lock = threading.RLock()
        self._closing = threading.Event()
        # Java takes no notice of HOME or the proxy's variables, and its launchers split options at spaces.
        home = self.variables["HOME"]
        java = [] if " " in home else [f"-Duser.home={home}"]
        launch = (bubblewrap if self.site.backend is Backend.BUBBLEWRAP else supervised).launch(plan)
        with ExitStack() as stack:
            stack.callback(remove_tree, plan.overlay_work)
            self._launcher = Launcher(launch, stack)
            self._meter = Meter(self.site, self._launcher, launch.in_memory, stack)
            self.proxy = Proxy(plan.hosts, public=plan.public_hosts)
            self.listeners = dict(zip(self.site.listens_at, self._launcher.listeners, strict=False))
            if listener := self.listeners.get(PROXY_AT):
                # Also with no hosts, so that a person learns which ones a command wanted.
                stack.enter_context(self.proxy).serve(listener)
                port = listener.getsockname()[1]
                self.variables |= through_our_proxy(port, plan.hosts, plan.public_hosts)
                java += java_proxy_options(port, plan.hosts)
            for name in ("MAVEN_OPTS", "GRADLE_OPTS"):  # JAVA_TOOL_OPTIONS would add a line to every program's output
                self.variables[name] = " ".join([*java, self.variables.get(name, "")])
            self._tender = threading.Thread(target=self._tend, name="sandbox", daemon=True)
            self._tender.start()
            self._resources = stack.pop_all()

    def run(self, command: str, timeout: float, *, background: bool = False, may_linger: bool = False) -> CommandResult:
        """Runs one command. Raises `Interrupted`, with every process gone, once `alive` says false."""
        if background and len(self._background) >= LOG_FILES:
            raise CannotStart(f"{LOG_FILES} commands are running in the background, which is the limit. Stop some.")
        output, left = Output(self.site.outputs, self.site.masker), None
        job = self._start(command, Log(self.site.outputs, self.site.masker) if background else output)
        with ExitStack() as stack:
            stack.callback(job.close)
            in_time = self._wait(job, timeout, until_started=background)
            self.inspect()
            if self.ended_because == INTERRUPTED:
                raise Interrupted
            if job.errno:
                raise CannotStart(f"bash could not be started: {os.strerror(job.errno)}.")
            if job.lost or not (in_time or job.kill()):
                self.end(BROKEN)
            code, lingers = job.exit_code, may_linger and not job.finished
            if self.ended_because or not in_time:
                job.read(LARGEST_PIPE)
                code = KILLED if in_time else None
            elif lingers and len(self._background) >= LOG_FILES:
                output.write(b"\n[What it left running was stopped: too many commands run in the background.]\n")
            elif lingers:
                job.output = job.output if background else Log(self.site.outputs, self.site.masker)
                left = Background(job.pid, job.output.path)
                self._background.append(job)
                stack.pop_all()

        text, start_error, refused = output.text(), "", self.proxy.take_refused()
        if code in SHELL_ERRORS:
            last_line = text.strip().rpartition("\n")[2][-300:]
            start_error = f"{SHELL_ERRORS[code]}: {last_line}".rstrip(": ")
        notes = [f"[Refused: {host} {reason}.]\n" for host, reason in refused.items()]
        if code == KILLED and self.ended_because:
            notes.append(f"[The command was killed because {self.ended_because}.]\n")
        if notes:
            text = "".join([text.rstrip("\n"), "\n", *notes]).lstrip("\n")
        return CommandResult(code, text, not in_time, start_error, left, tuple(refused))

    def leave_running(self, command: str, errors: Output, talk: socket.socket) -> Job:
        """Starts a command in the background, with `talk` as its standard input and output."""
        job = self._start(command, errors, talk)
        self._background.append(job)
        return job

    def _start(self, command: str, output: Output | Log, talk: socket.socket | None = None) -> Job:
        if any("\0" in text for text in (command, *self.variables, *self.variables.values())):
            raise CannotStart("The command or a variable contains a NUL character.")
        argv = [os.fsencode(text) for text in (bash(), "-c", command)]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in self.variables.items()}
        return Job(self._launcher.control, marshal.dumps((argv, variables, self._meter.limits)), output, talk)

    def _wait(self, job: Job, timeout: float, *, until_started: bool) -> bool:
        """Waits until the job has ended, or only until it has started. Returns False if time ran out."""
        deadline = time.monotonic() + timeout
        while job.exit_code is None and not (job.lost or self.ended_because or (until_started and job.pid)):
            if (left := deadline - time.monotonic()) <= 0:
                return False
            attend([job], min(left, POLL_SECONDS))
        return True

    def inspect(self) -> None:
        """Ends the sandbox if it should not go on. Otherwise feeds the watchdog."""
        with self._lock:
            if self.ended_because:
                return
            if not self.alive():
                self.end(INTERRUPTED)
            elif not self._launcher.feed_watchdog():
                self.end(FROZEN)
            elif excess := self._meter.excess():
                self.end(excess)
            elif self._launcher.process.poll() is not None:
                self.end(BROKEN)

    @property
    def background_seconds(self) -> float:
        """How long the latest of the jobs in the background has run, or 0 if there is none."""
        return min((time.monotonic() - job.began for job in list(self._background)), default=0)

    def _tend(self) -> None:
        try:
            due = time.monotonic() + POLL_SECONDS
            while not self._closing.wait(BREATH_SECONDS if self._background else max(due - time.monotonic(), 0)):
                if self.ended_because:
                    return
                if jobs := list(self._background):
                    attend(jobs, POLL_SECONDS)
                for job in jobs:
                    if job.finished or job.lost:
                        self._background.remove(job)
                        job.close()
                if (began := time.monotonic()) >= due:
                    self.inspect()
                    # Measuring takes longer with more processes, and should stay a small share of the time.
                    due = time.monotonic() + min(max(POLL_SECONDS, (time.monotonic() - began) * 20), 1)
        except Exception:
            logger.exception("A sandbox could not be tended")
            self.end(BROKEN)

    def end(self, because: str) -> None:
        with self._lock:
            self.ended_because = self.ended_because or because
            self._launcher.stop()

    def close(self) -> None:
        self._closing.set()
        with self._resources:
            self.end(INTERRUPTED)
            self._tender.join()
            for job in self._background:
                job.read(LARGEST_PIPE)
                job.close()
