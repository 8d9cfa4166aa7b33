"""What a benchmark yields, and how the two sides of a ratio are timed."""

import time
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    limit: float | None = None
    """The most that meets the target, if there is one."""
    detail: str = ""

    @property
    def met(self):
        return self.limit is None or self.value <= self.limit

    def __str__(self):
        value = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:,.2f}"
        target = "" if self.limit is None else f"at most {self.limit:<5,} {'met' if self.met else 'MISSED'}"
        return f"  {self.what:<54}{value:>8}  {target:<21} {self.detail}".rstrip()


def ratio(what, ours, theirs, limit=None, unit="ms"):
    return Figure(what, ours / theirs, limit, f"{ours:,.1f} against {theirs:,.1f} {unit}")


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - start) * 1000


def in_turn(*sides, repeats, warm_up=2):
    """The median of what each side returns. They take turns, so that a busy machine slows all alike."""
    results = [[side() for side in sides] for _ in range(warm_up + repeats)]
    return [median(column) for column in zip(*results[warm_up:], strict=True)]
