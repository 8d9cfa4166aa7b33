"""Finds events by their words, newest first, in the index that `index.py` fills."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from django.db import connection
from django.db.models import Exists, Max, OuterRef, Q, QuerySet, Subquery

from cybernetics.audit import index
from cybernetics.models import Chain, Event, SearchEntry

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


def words_of(query: str) -> list[str]:
    """What is between double quotes is one word. The page puts titles in curly ones, as do many keyboards."""
    found = ("".join(groups).strip() for groups in WORD.findall(index.folded(query)))
    return list(dict.fromkeys(filter(None, found)))


class Search:
    """An event matches if each word is in its text, or in the title of its board."""

    def __init__(self, query: str, board_titles: Mapping[str, str]) -> None:
        # A board can be renamed, so its title is not in the index.
        titles = {board: index.folded(title) for board, title in board_titles.items()}
        self.words = {word: [board for board in titles if word in titles[board]] for word in words_of(query)}

    @property
    def condition(self) -> Q:
        """On events. By itself it reads every one."""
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
        """Of `events`, which all lie in `chains`, have the term `scope`, and have each of `also` in their text."""
        last = Event.objects.filter(chain=OuterRef("pk")).order_by("-seq").values("pk")[:1]
        end = (chains.aggregate(last=Max(Subquery(last)))["last"] or 0) + 1
        candidates = self._candidates(
            [scope, *(term for text in also for term in _terms(index.folded(text)))], min(end, before or end)
        )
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
            if terms := _terms(word):
                wanted.append(either.join([f"({both.join(terms)})", *map(index.chain_term, boards)]))
        for size in (*WINDOWS, None):
            newest = (end - 1) // index.BLOCK
            blocks = range(max(newest - size + 1, 0), newest + 1) if size else range(0)
            window = [either.join(map(index.block_term, blocks))] if blocks else []
            with connection.cursor() as cursor:
                cursor.execute(question, [both.join(f"({part})" for part in wanted + window), end])
                ids = sorted((pk for (pk,) in cursor.fetchall()), reverse=True)
            yield from ids
            if not (end := blocks.start * index.BLOCK):
                return


def _terms(text: str) -> list[str]:
    return sorted(index.terms_of(text))[:TERMS_PER_WORD]
