"""Runs `init.py` under Landlock and seccomp, and in the end kills all that it started.

This is a program of its own, started with `python -I -S`, because a threaded worker cannot safely run code between
fork and exec. It starts once a sandbox, so it imports little, and nothing of the project. Whatever it writes to
standard error means that the sandbox could not start.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` is slow to import
import ctypes
import errno
import marshal
import os
import stat
import struct
import sys

libc = ctypes.CDLL(None, use_errno=True)

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, IO_URING_SETUP = 444, 445, 446, 425
SET_PDEATHSIG, SET_SECCOMP, SET_NO_NEW_PRIVS = 1, 22, 38

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_FILE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 5
MAKE_CHAR, MAKE_REG, MAKE_BLOCK = 1 << 6, 1 << 8, 1 << 11
TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV
RIGHTS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": ~(MAKE_CHAR | MAKE_BLOCK),
    "semaphores": READ_FILE | WRITE_FILE | TRUNCATE | MAKE_REG | REMOVE_FILE,
}
# How many file system rights each version of Landlock knows, newest first.
RIGHTS_BY_VERSION = ((9, 17), (5, 16), (3, 15), (2, 14), (1, 13))
TCP, SIGNALS_AND_ABSTRACT_SOCKETS = 0b11, 0b11

AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, SOCK_STREAM, SOCK_SEQPACKET = 1, 2, 10, 16, 1, 5
# The audit architecture, then the numbers of socket, socketpair, truncate and the three keyring calls.
SYSCALLS = {
    "x86_64": (0xC000003E, 41, 53, 76, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, 199, 45, (217, 218, 219)),
}
LOAD, MASK, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, DENY = (RETURN, 0, 0, 0x7FFF0000), (RETURN, 0, 0, 0x50000 | errno.EACCES)
Instruction = tuple[int, int, int, int]


def call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(f"{function}({arguments[0]!r}): {os.strerror(ctypes.get_errno())}")
    return result


def landlock_version() -> int:
    return call("syscall", CREATE_RULESET, None, 0, 1)


def confine(rules: list[tuple[str, str]], network: bool) -> None:
    version = landlock_version()
    handled = (1 << next(count for since, count in RIGHTS_BY_VERSION if version >= since)) - 1
    ports = TCP if version >= 4 and not network else 0
    attributes = struct.pack("QQQ", handled, ports, SIGNALS_AND_ABSTRACT_SOCKETS if version >= 6 else 0)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules:
        allow(ruleset, path, RIGHTS[rights] & handled)
    call("prctl", SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # root keeps its capabilities otherwise
    call("syscall", RESTRICT_SELF, ruleset, 0)
    if os.uname().machine in SYSCALLS:
        program = seccomp_filter(handled, network)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        call("prctl", SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= FILE_RIGHTS
    call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)


def seccomp_filter(handled: int, network: bool) -> list[Instruction]:
    """Closes what Landlock leaves open: UDP and other sockets, io_uring (which can make them) and the keyring."""
    architecture, socket, socketpair, truncate, keyring = SYSCALLS[os.uname().machine]
    families = [AF_INET, AF_INET6, AF_NETLINK] if network else []
    program = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, architecture), DENY]
    program += [(LOAD, 0, 0, 0), (IF_AT_LEAST, 0, 1, 0x40000000), DENY]
    for number in (IO_URING_SETUP, *keyring, *([] if handled & TRUNCATE else [truncate])):
        program += [(IF_EQUAL, 0, 1, number), DENY]
    if handled & RESOLVE_UNIX:
        families.append(AF_UNIX)
    else:  # one end of a datagram pair could still send to any named socket
        program += only(socketpair, [(LOAD, 0, 0, 24), (MASK, 0, 0, 0xF)], [SOCK_STREAM, SOCK_SEQPACKET])
    return [*program, *only(socket, [(LOAD, 0, 0, 16)], families), ALLOW]


def only(syscall: int, load_argument: list[Instruction], values: list[int]) -> list[Instruction]:
    body = [*load_argument, *(step for value in values for step in ((IF_EQUAL, 0, 1, value), ALLOW)), DENY]
    return [(IF_EQUAL, 0, len(body), syscall), *body]


def become_init(descriptor: int) -> None:
    try:
        with os.fdopen(descriptor, "rb") as file:
            settings = marshal.loads(file.read())
        os.setsid()
        os.chdir(settings["folder"])
        if settings["rules"] is not None:
            confine(settings["rules"], settings["network"])
        init.main(addresses=[])
    except Exception as error:
        os.write(2, str(error).encode(errors="replace"))
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS drops a signal that has no handler, even while blocked
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, signal.SIGTERM})
    init.adopt_orphans()
    if init.LINUX:
        call("prctl", SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    with os.fdopen(int(sys.argv[2]), "wb") as report:
        report.write(b'{"child-pid": %d}' % os.getpid())
    if (first := os.fork()) == 0:
        become_init(int(sys.argv[1]))
    while signal.sigwait({signal.SIGCHLD, signal.SIGTERM}) == signal.SIGCHLD and first not in init.reap()[0]:
        pass
    init.kill_descendants(first)
    os._exit(0)


if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))  # noqa: PTH120
    import init  # type: ignore[import-not-found]

    main()
