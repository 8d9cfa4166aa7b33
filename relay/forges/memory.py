"""What was read of pull requests and issues, so that those that do not change cost no request."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar, cast

from django.core.cache.backends.locmem import LocMemCache

QUIET = timedelta(minutes=15)
"""How long a thing must have been unchanged to be remembered, and how long it then is.

A forge's times are in whole seconds, and neither CI nor every edit of a comment moves them.
"""

T = TypeVar("T")
Thing = tuple[str, int | str]

_read = LocMemCache(__name__, {"TIMEOUT": QUIET.total_seconds(), "OPTIONS": {"MAX_ENTRIES": 5000}})


class Memory:
    """One client's view of it. What was read belongs to the process, and so outlives the client."""

    def __init__(self, reader: str) -> None:
        self._reader = reader
        self.updated: dict[Thing, datetime | None] = {}
        """When each pull request, issue or head commit last changed, as the forge has told this client."""

    def recall(self, thing: Thing, part: str, read: Callable[[], T]) -> T:
        """What `read` gave before, if the thing is known not to have changed since. Otherwise what it gives now."""
        updated = self.updated.get(thing)
        if not updated or datetime.now(UTC) - updated < QUIET:
            return read()
        return cast(T, _read.get_or_set(self._key(thing, part), read))

    def forget(self, thing: Thing, part: str) -> bool:
        """Has that part read anew. Tells whether it was remembered."""
        was_remembered = _read.delete(self._key(thing, part))
        self.updated.pop(thing, None)
        return was_remembered

    def _key(self, thing: Thing, part: str) -> str:
        return hashlib.sha256(ascii((self._reader, thing, part, self.updated.get(thing))).encode()).hexdigest()
