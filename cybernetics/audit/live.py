"""Tells open pages, and threads of this process, that something changed. The database stays the truth."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings

from cybernetics import background
from cybernetics.jobs.connections import release_connection
from cybernetics.models import Event

logger = logging.getLogger(__name__)

# A change made by another process is only found by looking.
POLL_SECONDS = 0.2

closing = threading.Event()
"""Set when the server is stopping. Waits end, so that their callers are answered."""

_changed = threading.Condition()
_changes = 0
_server_loop: asyncio.AbstractEventLoop | None = None


def board_group(board_id: str) -> str:
    return f"board.{board_id}"


def organisation_group(organisation_id: int) -> str:
    return f"organisation.{organisation_id}"


def attach_server_loop() -> None:
    """Called by a socket as it connects. The in-memory layer is only quick, and safe, on the sockets' own loop."""
    global _server_loop
    _server_loop = asyncio.get_running_loop()


def announce(event: Event) -> None:
    global _changes
    with _changed:
        _changes += 1
        _changed.notify_all()
    message = {"type": "event", "chain": event.chain_id, "seq": event.seq, "event": event.type, "goalId": event.goal_id}
    push(board_group(event.board_id) if event.board_id else organisation_group(event.organisation_id), message)


def push(group: str, message: dict[str, Any]) -> None:
    """Never waits and never fails: a page that misses a message sees the gap and catches up."""
    if settings.REDIS_URL:
        background.submit(_send(group, message))
    elif _server_loop and _server_loop.is_running():
        asyncio.run_coroutine_threadsafe(_send(group, message), _server_loop)


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Waits for something that the database will show, holding no connection meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        seen = _changes
        if condition():
            return True
        release_connection()
        if (left := deadline - time.monotonic()) <= 0 or closing.is_set():
            return False
        with _changed:
            if seen == _changes:
                _changed.wait(min(left, POLL_SECONDS))


async def _send(group: str, message: dict[str, Any]) -> None:
    try:
        await get_channel_layer().group_send(group, message)
    except Exception as error:
        logger.warning("A live update was not sent: %s", error)
