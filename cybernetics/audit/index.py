"""Searches events. The index follows each chain by a cursor, so that recording an event costs nothing more.

An entry's terms stand for each three characters of its text. The database's own inverted index, FTS5 or GIN, finds the
entries that have all of a word's terms, and the text decides. So any piece of a command is found, in any language.
"""

import re
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from zlib import crc32

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet, Subquery, Sum
from django.utils.module_loading import import_string

from cybernetics.audit.context import in_context
from cybernetics.audit.verify import was_redacted_since_read
from cybernetics.jobs.leases import held_here
from cybernetics.masking import storable
from cybernetics.models import Chain, Event, SearchEntry

BATCH = 200
SWEEP_SECONDS = 1
BUSY = 32
BLOCK = 1024
"""Events by id. Each entry has its block as a term, so that a search can ask for the newest alone."""
UNSEARCHED = ("snapshot", "snapshots", "digests")
# In these scripts one or two characters are a word.
DENSE = re.compile("[\u2e80-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]+")
WINDOWS = (2, 16, 64)
"""Blocks that are asked for in turn, before all the rest. A common word fills a page from the first."""
CHUNK = 250
TERMS_PER_WORD = 16
WORD = re.compile(r'"([^"]+)"|“([^“”]+)”|(\S+)')
# How each database writes "and", "or", and the question.
DIALECTS = {
    "sqlite": (
        " AND ",
        " OR ",
        "SELECT rowid FROM cybernetics_search WHERE cybernetics_search MATCH %s AND rowid < %s",
    ),
    "postgresql": (
        " & ",
        " | ",
        "SELECT event_id FROM cybernetics_searchentry"
        " WHERE array_to_tsvector(string_to_array(terms, ' ')) @@ %s::tsquery AND event_id + 0 < %s",  # + 0: use GIN
    ),
}


def sweep() -> None:
    """A busy worker leaves short tails for later, since a search reads those itself."""
    least = BATCH if len(held_here()) > BUSY else 1
    catch_up(Chain.objects.filter(length__gte=F("indexed") + least), SWEEP_SECONDS)


def catch_up(chains: QuerySet[Chain], seconds: float) -> int:
    """Returns how many events are left when the time is up."""
    deadline = time.monotonic() + seconds
    behind = chains.filter(indexed__lt=F("length")).annotate(left=F("length") - F("indexed"))
    for chain in behind.order_by("left"):
        while chain.indexed < chain.length:
            if time.monotonic() > deadline:
                return int(behind.aggregate(all=Sum("left"))["all"] or 0)
            if not _index_next(chain):
                chain.refresh_from_db()
    return 0


def forget(entries: QuerySet[SearchEntry]) -> None:
    """Under the locks of their chains, after a redaction: makes them again from what the events now say."""
    ids = list(entries.values_list("pk", flat=True))
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        SearchEntry.objects.filter(pk__in=batch).delete()
        SearchEntry.objects.bulk_create(_entries(list(Event.objects.filter(pk__in=batch))))
    if ids and connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            # FTS5 only marks terms as deleted, until it merges.
            cursor.execute("INSERT INTO cybernetics_search (cybernetics_search) VALUES ('optimize')")


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", storable(text)).casefold().split())


def terms_of(text: str) -> list[str]:
    pieces = {text[start : start + 3] for start in range(len(text) - 2)}
    for run in DENSE.findall(text):
        pieces.update(run, (run[start : start + 2] for start in range(len(run) - 1)))
    # Hashed, so that no database's idea of a word matters, and no entry has more than 65,536.
    return sorted({f"{crc32(piece.encode()) & 0xFFFF:04x}" for piece in pieces})


def chain_term(chain_id: str) -> str:
    return f"s{crc32(chain_id.encode()):x}"


def organisation_term(organisation_id: int) -> str:
    return f"o{organisation_id}"


def block_term(block: int) -> str:
    return f"p{block}"


def _index_next(chain: Chain) -> bool:
    """False if another process came first, or a redaction did. The chain is locked only at the very end."""
    end = min(chain.indexed + BATCH, chain.length)
    entries = _entries(list(chain.events.filter(seq__gt=chain.indexed, seq__lte=end).order_by("seq")))
    with transaction.atomic():
        SearchEntry.objects.bulk_create(entries, ignore_conflicts=True)
        moved = Chain.objects.filter(pk=chain.pk, indexed=chain.indexed).update(indexed=end)
        if not moved or was_redacted_since_read(chain):
            transaction.set_rollback(True)
            return False
    chain.indexed = end
    return True


def _entries(events: Sequence[Event]) -> list[SearchEntry]:
    entries, shown = [], import_string(settings.EVENT_AS_SHOWN)
    for each in in_context(events):
        event = each.event
        searched = [value for name, value in each.data.items() if name not in UNSEARCHED]
        parts = [event.actor_name, event.type, event.goal_id, each.goal_title, *each.call.values(), *_words(searched)]
        text = "\n".join(dict.fromkeys(folded(part) for part in [*parts, *shown(each)] if part))
        places = [organisation_term(event.organisation_id), chain_term(event.chain_id), block_term(event.pk // BLOCK)]
        entries.append(SearchEntry(event=event, text=text, terms=" ".join([*places, *terms_of(text)])))
    return entries


def _words(value: Any) -> Iterator[str]:
    """With the names of fields, by which a changed setting is found."""
    if isinstance(value, dict):
        yield from value
        yield from _words(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def words_of(query: str) -> list[str]:
    """What is between double quotes is one word. The page puts titles in curly ones, as do many keyboards."""
    found = ("".join(groups).strip() for groups in WORD.findall(folded(query)))
    return list(dict.fromkeys(filter(None, found)))


class Search:
    """An event matches if each word is in its text, or in the title of its board."""

    def __init__(self, query: str, board_titles: Mapping[str, str]) -> None:
        # A board can be renamed, so its title is not in the index.
        titles = {board: folded(title) for board, title in board_titles.items()}
        self.words = {word: [board for board in titles if word in titles[board]] for word in words_of(query)}

    @property
    def condition(self) -> Q:
        """The search as a filter on events. It does not use the inverted index, so it reads every event."""
        return Q(*(Q(entry__text__contains=word) | Q(board__in=boards) for word, boards in self.words.items()))

    def newest(
        self,
        events: QuerySet[Event],
        chains: QuerySet[Chain],
        scope: str,
        also: Sequence[str],
        before: int | None,
        count: int,
    ) -> list[Event]:
        """Returns the newest `count` matches among `events`, of those with an id below `before`.

        The rest narrows the index: all `events` lie in `chains`, have the term `scope`, and hold each of `also`.
        """
        last = Event.objects.filter(chain=OuterRef("pk")).order_by("-seq").values("pk")[:1]
        end = (chains.aggregate(last=Max(Subquery(last)))["last"] or 0) + 1
        required = [term for text in also for term in terms_of(folded(text))[:TERMS_PER_WORD]]
        candidates = self._candidates([scope, *required], min(end, before or end))
        # Asked from the entries' side, or a planner may prefer to walk the organisation's events.
        matching = SearchEntry.objects.filter(Exists(events.filter(self.condition, pk=OuterRef("pk"))))
        found: list[int] = []
        while len(found) < count and (chunk := list(islice(candidates, CHUNK))):
            found += matching.filter(pk__in=chunk).order_by("-pk").values_list("pk", flat=True)
        return list(Event.objects.filter(pk__in=found[:count]).order_by("-pk"))

    def _candidates(self, required: Sequence[str], end: int) -> Iterator[int]:
        both, either, question = DIALECTS[connection.vendor]
        wanted = list(required)
        for word, boards in self.words.items():
            if terms := terms_of(word)[:TERMS_PER_WORD]:
                wanted.append(either.join([f"({both.join(terms)})", *map(chain_term, boards)]))
        for size in (*WINDOWS, None):
            newest = (end - 1) // BLOCK
            blocks = range(max(newest - size + 1, 0), newest + 1) if size else range(0)
            window = [either.join(map(block_term, blocks))] if blocks else []
            with connection.cursor() as cursor:
                cursor.execute(question, [both.join(f"({part})" for part in wanted + window), end])
                ids = sorted((pk for (pk,) in cursor.fetchall()), reverse=True)
            yield from ids
            if not (end := blocks.start * BLOCK):
                return
