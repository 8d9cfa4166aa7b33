"""The machine's slots for checks and set-ups. All its processes share them, through files in the data directory.

Work that waits keeps touching a file in `line`, and work that runs keeps a file in `held` locked. So a crash leaves
nothing that counts.
"""

import fcntl
import os
import re
import secrets
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from django.conf import settings

from gate.proof.engine import Command
from gate.proof.running import Run
from gate.snapshots.disk import closing

POLL_SECONDS = 0.2
KEPT_SECONDS = 1.0
"""How long a ticket counts after its last touch. A run ends with one, so that work keeps its slot for the next."""
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
MACHINE = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()
"""Machines may share a data directory. Containers on one machine have names of their own, but one boot."""
TIMEOUT_EXIT_CODE = 124
OUT_OF_TIME = re.compile(
    r"timed out|time-?out ?(error|expired|exception|\(?>|of \d|exceeded)"
    r"|deadline ?exceeded|too (slow|long)|elapsed\)? [<>]",
    re.IGNORECASE,
)


class Ticket(NamedTuple):
    """A request for slots. It is stored as a file's name."""

    since: int
    """When the work began, in microseconds. It also tells one piece of work from another."""
    organisation: int
    size: int
    is_map: int

    @classmethod
    def of(cls, file: Path) -> Self:
        return cls(*map(int, file.stem.split("-")))

    def __str__(self) -> str:
        return "-".join(map(str, self))


class Turns:
    """The turns that one piece of work takes at the slots, from any number of threads."""

    def __init__(self, since: float, organisation: int) -> None:
        self._ticket = Ticket(int(since * 1e6), organisation, size=1, is_map=0)
        self._waited = self._counted_until = 0.0

    def clock(self) -> float:
        """Returns seconds on a clock that stands still while the work only waits."""
        return time.monotonic() - self._waited

    @contextmanager
    def slot(
        self, waiting: Callable[[], None], *, alone: bool = False, is_map: bool = False
    ) -> Iterator[Callable[[], bool]]:
        """Holds a slot, or all of them to be `alone`. Until then it keeps calling `waiting`, which may raise.

        It yields a function that says whether any other run has had a slot meanwhile.
        """
        ticket = self._ticket._replace(size=settings.CHECK_SLOTS if alone else 1, is_map=int(is_map))
        if ticket != self._ticket:
            self.leave()
            self._ticket = ticket
        place, held = _folder("line") / str(ticket), _folder("held")
        for folder in (place.parent, held):
            folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as holding:
            while (others := _take(place, holding)) is None:
                began = time.monotonic()
                waiting()
                time.sleep(POLL_SECONDS)
                self._count_wait(began)
            holding.callback(_keep, place, time.monotonic())
            taken_at = held.stat().st_mtime_ns
            yield lambda: bool(others) or held.stat().st_mtime_ns != taken_at

    def leave(self) -> None:
        """Gives up its place in the line at once."""
        (_folder("line") / str(self._ticket)).unlink(missing_ok=True)

    def _count_wait(self, began: float) -> None:
        if not any(_folder("held").glob(f"{self._ticket.since}-*")):
            began, self._counted_until = max(began, self._counted_until), time.monotonic()
            self._waited += self._counted_until - began

    def free_slots(self) -> int:
        """Returns how many slots no other work holds or waits for."""
        others = [ticket for ticket in (*_held(), *filter(_still_waits, _line())) if ticket.since != self._ticket.since]
        return max(int(settings.CHECK_SLOTS) - sum(ticket.size for ticket in others), 0)


def despite_load(
    check: Callable[[], Run], slot: Callable[..., AbstractContextManager[Callable[[], bool]]], command: Command
) -> Run:
    """Runs a check in a slot. If load may have made it fail, it runs again alone, and that result counts."""
    with slot() as had_company:
        run, was_shared = check(), had_company()
    if run.exit_code == 0:
        return run
    if run.timed_out:
        was_slow = not command.haste.seconds  # that limit is for broken code, whose timeout shows nothing
    else:
        was_slow = run.exit_code == TIMEOUT_EXIT_CODE or bool(OUT_OF_TIME.search(run.output))
    was_busy = was_shared or os.getloadavg()[0] > settings.CORES
    if (was_slow and was_busy) or (command.has_passed and was_shared):
        with slot(alone=True):
            return check()
    return run


def _take(place: Path, holding: ExitStack) -> list[Ticket] | None:
    """Returns the others who hold slots, or None if it is not this ticket's turn."""
    ticket = Ticket.of(place)
    place.touch()
    if not _is_next(ticket, _held()):  # so that a long line does not queue for the lock as well
        return None
    with _locked(place.parent):
        if not _is_next(ticket, held := _held(tidies=True)):
            return None
        file = _folder("held") / f"{ticket}.{secrets.token_hex(4)}"
        file.touch()
        holding.enter_context(_locked(file))
        holding.callback(file.unlink, missing_ok=True)
        place.unlink(missing_ok=True)
        return held


def _keep(place: Path, began: float) -> None:
    """Puts the ticket back after a run. After a short one it soon lapses, or slots would mostly stand idle."""
    share = min(0.2 + (time.monotonic() - began) / 4, 1)
    touched_at = time.time() - KEPT_SECONDS * (1 - share)
    place.touch()
    with suppress(FileNotFoundError):  # another thread of the work has used it
        os.utime(place, (touched_at, touched_at))


def _is_next(ticket: Ticket, held: list[Ticket]) -> bool:
    """Whether there is room for it beside all who hold slots, and all who are ahead of it."""
    room = settings.CHECK_SLOTS - sum(each.size for each in held) - ticket.size
    for ahead in _in_order({ticket, *_line()}, held) if room >= 0 else ():
        if ahead == ticket or room < 0:
            break
        room -= ahead.size if _still_waits(ahead) else 0
    return bool(room >= 0)


def _in_order(line: set[Ticket], held: list[Ticket]) -> list[Ticket]:
    """Organisations take turns, each with its oldest work first. Maps come last.

    Where there are several slots, the oldest work keeps one for its map, or no goal of a backlog would end early.
    """
    oldest = min([*line, *held])
    ahead, ranks = Counter(each.organisation for each in held), {}
    for ticket in sorted(line):
        is_leading = ticket == oldest and ticket not in held and settings.CHECK_SLOTS > 1
        ranks[ticket] = (bool(ticket.is_map) and not is_leading, ahead[ticket.organisation], ticket)
        ahead[ticket.organisation] += 1
    return sorted(line, key=ranks.__getitem__)


def _line() -> list[Ticket]:
    return list(map(Ticket.of, _folder("line").glob("*")))


def _still_waits(ticket: Ticket) -> bool:
    file = _folder("line") / str(ticket)
    with suppress(FileNotFoundError):
        if abs(time.time() - file.stat().st_mtime) < KEPT_SECONDS:
            return True
        file.unlink()
    return False


def _held(*, tidies: bool = False) -> list[Ticket]:
    """Returns the tickets that hold slots. Only tidy under the line's lock: a new file looks like a dead process's."""
    tickets = []
    for file in _folder("held").glob("*"):
        try:
            with suppress(FileNotFoundError), _locked(file, fcntl.LOCK_SH | fcntl.LOCK_NB):
                if tidies:
                    file.unlink()
        except BlockingIOError:
            tickets.append(Ticket.of(file))
    return tickets


@contextmanager
def _locked(path: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    with closing(os.open(path, os.O_RDONLY)) as descriptor:
        fcntl.flock(descriptor, how)
        yield


def _folder(name: str) -> Path:
    return Path(settings.HOME, "slots", MACHINE, name)
