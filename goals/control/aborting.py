"""Whether a revision aborts the round that its predecessor has open."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Abort:
    abort: bool
    mode: Literal["explicit", "auto"]
    basis: str


def abort_choice(*, given: bool | None, control_mode: bool, round_open: bool, redirected: bool) -> Abort:
    """`redirected`: the objective or the depth changed."""
    if given is not None:
        return Abort(given, "explicit", f"abortPrevious was given as {str(given).lower()}.")
    if not control_mode:
        return Abort(False, "explicit", "Control mode is off, so abortPrevious has its default of false.")
    if not round_open:
        return Abort(False, "auto", "No round is open, so there is nothing to abort.")
    if redirected:
        return Abort(True, "auto", "The objective or the depth changed, so the open round works on the wrong thing.")
    return Abort(False, "auto", "The objective and the depth are the same, so the open round is still of use.")
