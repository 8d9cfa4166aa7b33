"""Finds the first altered or missing event of a chain."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from django.db.models import OuterRef, QuerySet, Subquery

from cybernetics.audit import hashing
from cybernetics.models import Chain, Event

REDACTED = "audit.redacted"
"""Its data has `digests`: by seq, the digest of each payload of this chain as the redaction left it."""


@dataclass(frozen=True)
class Break:
    seq: int
    cause: str


def first_break(chain: Chain) -> Break | None:
    # Events that arrive while we read are left for the next time.
    events = chain.events.filter(seq__lte=chain.length).order_by("seq")
    redacted: dict[str, str] = {}
    for redaction in events.filter(type=REDACTED):
        redacted |= _stated_digests(redaction)
    previous, expected = "", 1
    for event in events.iterator(chunk_size=2000):
        if event.seq != expected:
            return Break(expected, "missing")
        if event.hash != hashing.event_hash(event, previous=previous) or not _is_filed_under_its_chain(event):
            return Break(event.seq, "altered")
        if hashing.payload_digest(event) != redacted.get(str(event.seq), event.digest):
            return Break(event.seq, "altered")
        previous, expected = event.hash, expected + 1
    if expected <= chain.length:
        return Break(expected, "missing")
    if previous != chain.head or _outruns_its_head(chain):
        return Break(chain.length, "not the recorded head")
    return None


def state_of(event: Event) -> Literal["whole", "redacted", "altered"]:
    """Of one event and its link to the one before."""
    previous = event.chain.events.filter(seq=event.seq - 1).values_list("hash", flat=True).first() or ""
    if event.hash != hashing.event_hash(event, previous=previous) or not _is_filed_under_its_chain(event):
        return "altered"
    stated = redacted_digests(event.organisation_id)[event.chain_id].get(str(event.seq))
    if hashing.payload_digest(event) != (stated or event.digest):
        return "altered"
    return "redacted" if stated else "whole"


def with_last_hash(chains: QuerySet[Chain]) -> QuerySet[Chain]:
    """The check that costs nothing: `last_hash` should be the recorded head."""
    last = Event.objects.filter(chain=OuterRef("pk")).order_by("-seq").values("hash")[:1]
    return chains.annotate(last_hash=Subquery(last))


def redacted_digests(organisation_id: int) -> defaultdict[str, dict[str, str]]:
    """By chain and seq, for a whole organisation."""
    digests: defaultdict[str, dict[str, str]] = defaultdict(dict)
    redactions = Event.objects.filter(organisation_id=organisation_id, type=REDACTED)
    for redaction in sorted(redactions, key=lambda event: event.seq):
        digests[redaction.chain_id] |= _stated_digests(redaction)
    return digests


def _stated_digests(redaction: Event) -> dict[str, str]:
    return dict(redaction.data["digests"]) if hashing.payload_digest(redaction) == redaction.digest else {}


def _is_filed_under_its_chain(event: Event) -> bool:
    return event.chain_id == (event.board_id or f"org-{event.organisation_id}")


def _outruns_its_head(chain: Chain) -> bool:
    return chain.events.filter(seq__gt=Chain.objects.filter(pk=chain.pk).values("length")).exists()
