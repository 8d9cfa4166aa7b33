"""The audit history as JSON Lines, with all that is needed to verify it elsewhere. See docs/daily-work/audit.md."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import UTC
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce

from cybernetics.jobs.connections import release_connection
from cybernetics.models import Chain, Event

Row = dict[str, Any]

BATCH = 250


def batches(chains: list[Chain], events: QuerySet[Event], description: Row) -> Iterator[list[Row]]:
    """Ends at the heads that `chains` hold, so events that arrive meanwhile are left for the next export."""
    yield [{"record": "export", "payload": json.dumps(description, ensure_ascii=False)}]
    before = Event.objects.filter(chain=OuterRef("chain"), seq=OuterRef("seq") - 1).values("hash")
    linked = events.annotate(previous=Coalesce(Subquery(before), Value("")))
    for chain in chains:
        yield [{"record": "chain", "chain": chain.pk, "seq": chain.length, "hash": chain.head}]
        for found in along(chain, linked):
            yield [_row(event, event.previous) for event in found]
    yield [{"record": "end"}]


def along(chain: Chain, events: QuerySet[Event]) -> Iterator[list[Any]]:
    """Yields the chain's events in batches, by ranges of numbers, so that each query is short under any filter."""
    for start in range(0, chain.length, BATCH):
        yield list(events.filter(chain=chain, seq__gt=start, seq__lte=min(start + BATCH, chain.length)).order_by("seq"))


def as_json_lines(rows: Iterable[list[Row]]) -> Iterator[str]:
    for batch in rows:
        # ASCII, since some readers also end a line at U+2028.
        yield "".join(f"{json.dumps(row)}\n" for row in batch)


async def streamed(chunks: Iterator[str]) -> AsyncIterator[str]:
    """Under ASGI, Django reads a plain iterator to its end before it sends anything."""

    def take() -> str | None:
        try:
            return next(chunks, None)
        finally:
            release_connection()

    while (chunk := await sync_to_async(take)()) is not None:
        if chunk:
            yield chunk


def _row(event: Event, previous: str) -> Row:
    return {
        "record": "event",
        "chain": event.chain_id,
        "seq": event.seq,
        "at": event.at.astimezone(UTC).isoformat(timespec="microseconds"),
        "type": event.type,
        "actorKind": event.actor_kind,
        "actorName": event.actor_name,
        "actorToken": event.actor_token,
        "goalId": event.goal_id,
        "payload": event.payload,
        "version": event.version,
        "salt": event.salt,
        "digest": event.digest,
        "previous": previous,
        "hash": event.hash,
    }
