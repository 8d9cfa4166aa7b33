"""What the chain hashes: an envelope with a salted digest of the payload, so that a payload can be redacted."""

import hashlib
import json
from datetime import UTC

from cybernetics.models import Event

VERSION = 1


def payload_digest(event: Event) -> str:
    return _sha256(event.salt + event.payload)


def event_hash(event: Event, *, previous: str) -> str:
    envelope = {
        "version": event.version,
        "chain": event.chain_id,
        "seq": event.seq,
        "at": event.at.astimezone(UTC).isoformat(timespec="microseconds"),
        "type": event.type,
        "actor": event.actor,
        "goalId": event.goal_id,
        "digest": event.digest,
        "previous": previous,
    }
    return _sha256(json.dumps(envelope, sort_keys=True, separators=(",", ":")))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
