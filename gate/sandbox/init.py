"""The first process in a sandbox. It starts each command that the server sends, under a keeper of its own.

This is a program, started with `python -I -S` once a sandbox, so it imports little, and nothing of the project.
Commands can tamper with it, so the server relies on it for nothing that confines them.

Standard input is a socket. For each command the server passes two descriptors over it: one for the output, and a
line to the keeper. The line brings the request and takes back news. Closing it kills all that the command started.
A third, if there is one, becomes the command's standard input and output.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` and `socket` are slow to import
import _socket as socket
import ctypes
import marshal
import os
import resource
import select
import struct
import sys

LINUX = sys.platform == "linux"
SET_CHILD_SUBREAPER = 36

NEWS = struct.Struct("=ci")  # one of the kinds below, and a number
READY = b"r"  # this process's id
STARTED = b"s"  # the shell's process id
FAILED = b"f"  # errno
EXITED = b"x"  # the shell's exit code; other processes of the command live on
FINISHED = b"z"  # the shell's exit code; none does
DESCRIPTORS = struct.Struct("iii")


def main(addresses: list[str]) -> None:
    # A careless `pkill python` should not end the sandbox.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
    signal.signal(signal.SIGCHLD, lambda *_: reap())
    os.closerange(3, 1024)
    control = socket.socket(fileno=os.dup(0))
    for standard in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    report_ready(control, addresses)
    lifeline, held_here = os.pipe()
    while passed := control.recvmsg(1, socket.CMSG_SPACE(DESCRIPTORS.size))[1]:
        descriptors = memoryview(passed[0][2]).cast("i").tolist()
        if os.fork() == 0:
            try:
                control.close()
                os.close(held_here)
                keep(lifeline, *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def report_ready(control: socket.socket, addresses: list[str]) -> None:
    """Passes the server a listener for each address. Made in here, they are on the sandbox's own loopback."""
    listeners = [socket.socket() for _ in addresses]
    for listener, address in zip(listeners, addresses, strict=True):
        listener.bind((address, 0))
        listener.listen(socket.SOMAXCONN)
    passed = b"".join(struct.pack("i", listener.fileno()) for listener in listeners)
    control.sendmsg([NEWS.pack(READY, os.getpid())], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, passed)] if passed else [])


def keep(lifeline: int, output: int, line: int, talk: int = 0) -> None:
    """Runs one command. Its orphans become our children, so they can be told from those of other commands."""
    os.setsid()
    adopt_orphans()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    with os.fdopen(line, "rb", closefd=False) as file:
        argv, variables, limits = marshal.load(file)
    if (shell := os.fork()) == 0:
        become_shell(argv, variables, limits, output, line, talk)
    os.close(output)
    if talk:
        os.close(talk)
    try:
        code = None
        while select.select([woken, line, lifeline], [], [])[0] == [woken]:
            os.read(woken, 4096)
            ended, more = reap()
            if shell in ended or (code is not None and not more):
                code = ended.get(shell, code)
                os.write(line, NEWS.pack(EXITED if more or not LINUX else FINISHED, code))
    finally:
        kill_descendants(shell)


def become_shell(
    argv: list[bytes], variables: dict[bytes, bytes], limits: dict[int, int], output: int, line: int, talk: int
) -> None:
    try:
        os.setsid()
        keep_niceness()
        os.write(line, NEWS.pack(STARTED, os.getpid()))
        for descriptor in (output, line):
            os.set_inheritable(descriptor, False)
        for standard in (1, 2):
            os.dup2(output, standard)
        if talk:
            os.dup2(talk, 0)
            os.dup2(talk, 1)
            os.close(talk)
        for kind, most in limits.items():
            lowest = min(each for each in (most, *resource.getrlimit(kind)) if each != resource.RLIM_INFINITY)
            resource.setrlimit(kind, (lowest, lowest))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execve(argv[0], argv, variables)
    except OSError as error:
        os.write(line, NEWS.pack(FAILED, error.errno))
    finally:
        os._exit(126)


def keep_niceness() -> None:
    """Where Linux shares the processors between sessions first, a new one begins with a full share."""
    try:
        if niceness := os.nice(0):
            os.write(os.open("/proc/self/autogroup", os.O_WRONLY), b"%d" % niceness)
    except OSError:
        return


def adopt_orphans() -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(*map(ctypes.c_long, (SET_CHILD_SUBREAPER, 1, 0, 0, 0)))


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether there are others."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1])
            ended[child[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return ended, False
    return ended, True


def kill_descendants(first: int) -> None:
    """Orphans become our children, whatever session they moved to, so go on until there are none."""
    if not LINUX:
        kill(first)
    while LINUX and reap()[1]:
        for child in children():
            kill(child)
        os.waitpid(-1, 0)


def kill(process: int) -> None:
    for target in (-process, process):
        try:
            os.kill(target, signal.SIGKILL)
        except OSError:
            continue


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (pathlib is slow to import)
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        if parent == os.getpid():
            found.append(int(name))
    return found


if __name__ == "__main__":
    main(sys.argv[1:])
    os._exit(0)
