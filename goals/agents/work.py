import time
from typing import Any

from cybernetics.jobs.leases import Lease
from cybernetics.masking import Masker

SECRETS_FRESH_SECONDS = 1.0


class Work:
    """A lease, and what goes with it for as long as one worker holds it."""

    def __init__(self, lease: Lease[Any]) -> None:
        self.lease, self.board = lease, lease.board
        self._masker, self._masker_until = Masker(()), 0.0

    @property
    def masker(self) -> Masker:
        if time.monotonic() > self._masker_until:
            self._masker = Masker.of(self.board.organisation_id)
            self._masker_until = time.monotonic() + SECRETS_FRESH_SECONDS
        return self._masker
