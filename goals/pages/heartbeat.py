"""One timer for all the sockets of a process, so that an open page costs no query of its own.

Each beat tells a page how long its chains are, which is how it learns of a lost message or of a change made by
another process. It also ends the sockets of people who may no longer read, and keeps their presence fresh.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.utils import timezone

from cybernetics.models import Board, Organisation, User
from goals.projections import chains, inbox
from relay import presence

logger = logging.getLogger(__name__)

SECONDS = 2.0
Beat = dict[str, Any] | None
"""Nothing, for a watcher who may no longer read."""


@dataclass(frozen=True)
class Watcher:
    channel: str
    user_id: int
    session_key: str
    board: Board | None
    is_present: bool
    """Their page shows the board's requests for approval."""
    tell: Callable[[Beat], Awaitable[None]]


class Heartbeat:
    def __init__(self) -> None:
        self.watchers: dict[str, Watcher] = {}
        self._task: asyncio.Task[None] | None = None
        self._due = asyncio.Event()
        self._presence_at = 0.0
        self._waiting: dict[int, tuple[int, int]] = {}
        """By organisation: the summed length of its boards' chains, and what waited at that length."""

    def add(self, watcher: Watcher) -> None:
        self.watchers[watcher.channel] = watcher
        if self._task is None:
            self._due = asyncio.Event()
            self._task = asyncio.create_task(self._run())

    def remove(self, channel: str) -> None:
        self.watchers.pop(channel, None)
        if self._task and not self.watchers:
            self._task.cancel()
            self._task, self._waiting = None, {}

    def hurry(self) -> None:
        self._due.set()

    async def _run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS):
                    await self._due.wait()
            self._due.clear()
            watchers = list(self.watchers.values())
            try:
                beats = await database_sync_to_async(self.read)(watchers)
            except Exception:
                logger.exception("A heartbeat failed")
                continue
            told = (
                each.tell(beat) for each, beat in zip(watchers, beats, strict=True) if each.channel in self.watchers
            )
            await asyncio.gather(*told, return_exceptions=True)

    def read(self, watchers: Sequence[Watcher]) -> list[Beat]:
        places = _places_of(watchers)
        organisations = {organisation for each in places.values() for organisation in each}
        lengths = chains.lengths_of(*{each.board.organisation.chain_id for each in watchers if each.board})
        totals: Counter[int] = Counter()
        for board_id, organisation, length in chains.board_lengths(
            Board.objects.filter(organisation__in=organisations)
        ):
            lengths[board_id] = length
            totals[organisation] += length
        self._count_waiting(totals)
        self._refresh_presence(watchers)
        return [self._beat(watcher, places.get(watcher.channel), lengths, totals) for watcher in watchers]

    def _beat(
        self, watcher: Watcher, places: dict[int, bool] | None, lengths: dict[str, int], totals: Counter[int]
    ) -> Beat:
        board = watcher.board
        if places is None or (board and board.organisation_id not in places):
            return None
        if board:
            own = {chain: lengths[chain] for chain in (board.chain_id, board.organisation.chain_id)}
        else:
            own = {chains.ALL_BOARDS: sum(totals[organisation] for organisation in places)}
        waiting = sum(self._waiting[place][1] for place, decides in places.items() if decides and place in totals)
        return {"type": "beat", "chains": own, "waiting": inbox.count_label(waiting)}

    def _count_waiting(self, totals: Counter[int]) -> None:
        for organisation, total in totals.items():
            if organisation not in self._waiting or self._waiting[organisation][0] != total:
                self._waiting[organisation] = (total, inbox.waiting_count(inbox.open_boards([organisation])))

    def _refresh_presence(self, watchers: Sequence[Watcher]) -> None:
        if time.monotonic() - self._presence_at >= presence.REFRESH_SECONDS:
            presence.all_seen(
                (each.channel, each.board.pk, each.user_id) for each in watchers if each.board and each.is_present
            )
            self._presence_at = time.monotonic()


def _places_of(watchers: Sequence[Watcher]) -> dict[str, dict[int, bool]]:
    """By channel, for those still signed in: the organisations they can read, and whether they decide there."""
    sessions = Session.objects.filter(pk__in={each.session_key for each in watchers}, expire_date__gt=timezone.now())
    signed_in = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(pk__in={each.user_id for each in watchers}, is_active=True)
    rows = users.values_list("pk", "is_superuser", "memberships__organisation", "memberships__role")
    everywhere = Organisation.objects.values_list("pk", flat=True)
    places: dict[int, dict[int, bool]] = {}
    for user_id, is_operator, organisation, role in rows:
        own = places.setdefault(user_id, {})
        if is_operator:
            own |= dict.fromkeys(everywhere, True)
        elif organisation:
            own[organisation] = role in inbox.DECIDING_ROLES
    return {
        each.channel: places[each.user_id]
        for each in watchers
        if each.user_id in places and each.session_key in signed_in
    }


heartbeat = Heartbeat()
