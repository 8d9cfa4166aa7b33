"""One command in a sandbox, as the server sees it. `init.py` is the other side."""

import os
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import suppress

from gate.sandbox import init
from gate.sandbox.output import Log, Output
from gate.sandbox.process import STOP_SECONDS
from gate.snapshots.disk import closing

CHUNK = 1 << 16
LARGEST_PIPE = 1 << 20


class Job:
    def __init__(
        self, control: socket.socket, request: bytes, output: Output | Log, talk: socket.socket | None
    ) -> None:
        """Starts the command. With `talk` as its standard input and output, `output` gets only its errors."""
        self.output = output
        self.pid = 0  # of its shell and process group, as commands see it
        self.began = time.monotonic()
        self.exit_code: int | None = None
        self.errno = 0  # why its shell could not be started
        self.finished = False  # none of its processes is left
        self.lost = False  # its keeper has gone
        self.printing = True
        self.line, far_line = socket.socketpair()
        self.line.settimeout(STOP_SECONDS)
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self.pipe = os.fdopen(reading, "rb", 0)
        try:
            with closing(writing), far_line:
                socket.send_fds(control, [b"."], [writing, far_line.fileno(), *([talk.fileno()] if talk else [])])
            self.line.sendall(request)
        except OSError:
            self.lost = True

    def read(self, most: int = CHUNK) -> None:
        if data := self.pipe.read(most):
            self.output.write(data)
        self.printing = data != b""

    def read_news(self) -> None:
        news = b""
        with suppress(OSError):
            news = self.line.recv(init.NEWS.size)
        if len(news) < init.NEWS.size:
            self.lost = True
            return
        kind, number = init.NEWS.unpack(news)
        if kind == init.STARTED:
            self.pid = number
        elif kind == init.FAILED:
            self.errno = number
        else:
            self.read(LARGEST_PIPE)
            if self.exit_code is None and isinstance(self.output, Log):
                self.output.write(b"\n[Exit code %d]\n" % number)
            self.exit_code, self.finished = number, kind == init.FINISHED

    def kill(self) -> bool:
        """Has its keeper kill all its processes. Returns whether that was done in time."""
        with suppress(OSError):
            self.line.shutdown(socket.SHUT_WR)
            for _ in range(4):  # there may be news that has not been heard
                if not self.line.recv(CHUNK):
                    return True
        return False

    def close(self) -> None:
        self.line.close()
        self.pipe.close()


def attend(jobs: Iterable[Job], seconds: float) -> None:
    """Waits at most that long for output or news, and takes what has come."""
    with selectors.PollSelector() as selector:
        for job in jobs:
            if job.printing:
                selector.register(job.pipe, selectors.EVENT_READ, job.read)
            selector.register(job.line, selectors.EVENT_READ, job.read_news)
        for key, _ in selector.select(seconds):
            key.data()
