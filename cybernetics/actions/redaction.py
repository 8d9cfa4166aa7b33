"""Replaces a pasted secret wherever an organisation stores it: the one exception to the append-only record."""

import json
import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db import IntegrityError, models, transaction
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.debug import sensitive_variables

from cybernetics.access import Actor, Right
from cybernetics.audit import changing, hashing, index, record
from cybernetics.audit.leaks import Secret, path_to, text_columns
from cybernetics.audit.verify import REDACTED, redacted_digests
from cybernetics.errors import Conflict
from cybernetics.models import Board, Chain, Event, Organisation, Redacting, SearchEntry

OUT_OF_REACH = (
    gettext_lazy("Files: workspaces, isolated copies, attachments and artifacts."),
    gettext_lazy("Snapshots of the workspaces."),
    gettext_lazy("Backups, logs, and the database's own journal and freed space."),
    gettext_lazy("What has left the server: exports, webhooks, and requests to model providers."),
    gettext_lazy("Keys and secret variables in the settings, which are stored encrypted."),
    gettext_lazy("Agents that are at work now. They may store it again, so repeat this once they have stopped."),
)


@dataclass
class Redaction:
    """Rows are counted by `app.model.column`."""

    replaced: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)
    """Where it is an identifier, a field name, a number or part of what a chain hashes."""
    digests: defaultdict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By chain and seq, the digest of each rewritten payload."""
    boards: set[str] = field(default_factory=set)
    """Those with any other rewritten row."""


@sensitive_variables()
def redact(organisation: Organisation, text: str, *, actor: Actor, dry_run: bool = False) -> Redaction:
    result = Redaction()
    try:
        with changing(organisation, actor=actor, right=Right.OPERATE):
            secret = Secret(text)
            chains = Chain.objects.filter(pk__in=organisation.boards.values("pk"))
            list(chains.select_for_update().order_by("pk"))
            permit = Redacting.objects.create()
            for rows, column in text_columns(organisation):
                _redact_column(rows, column, secret, result)
            _redact_payloads(organisation, secret, result)
            permit.delete()
            if dry_run:
                transaction.set_rollback(True)
            elif result.replaced:
                entries = SearchEntry.objects.filter(event__organisation=organisation)
                index.forget(entries.filter(text__contains=index.folded(secret.hint)))
                _record(organisation, result, actor)
    except IntegrityError:
        raise Conflict(_("Replacing it would make two names the same. Rename one of them first.")) from None
    return result


def _redact_column(
    rows: models.QuerySet[Any], column: "models.Field[Any, Any]", secret: Secret, result: Redaction
) -> None:
    if rows.model is SearchEntry or (rows.model is Event and column.name not in ("actor_name", "goal_id")):
        return
    place = f"{rows.model._meta.label_lower}.{column.name}"
    fixed = rows.model is Event or column.primary_key or isinstance(column, models.SlugField)
    board = path_to(Board, rows.model)
    for pk in _holders(rows, column.name, secret):
        row = rows.model._base_manager.filter(pk=pk)
        for stored in row.select_for_update().values_list(column.name, flat=True):
            cleaned = stored if fixed else secret.removed_from(stored)
            if cleaned != stored:
                row.update(**{column.name: cleaned[: column.max_length] if column.max_length else cleaned})
                result.replaced[place] += 1
                result.boards.update(row.values_list(board, flat=True) if board else ())
            if secret.is_in(cleaned):
                result.left[place] += 1


def _redact_payloads(organisation: Organisation, secret: Secret, result: Redaction) -> None:
    place = "cybernetics.event.payload"
    stated = redacted_digests(organisation.pk)
    for pk in _holders(organisation.events.exclude(type=REDACTED), "payload", secret):
        event = Event.objects.get(pk=pk)
        was_whole = hashing.payload_digest(event) == stated[event.chain_id].get(str(event.seq), event.digest)
        # A payload that was tampered with need not be JSON, and must not be vouched for afterwards.
        stored = event.data if was_whole else event.payload
        if (cleaned := secret.removed_from(stored)) != stored:
            event.payload = json.dumps(cleaned, ensure_ascii=False) if was_whole else cleaned
            # With the old salt, the digest in the envelope would confirm a guess at the secret.
            event.salt = secrets.token_hex(16)
            event.save(update_fields=["payload", "salt"])
            result.replaced[place] += 1
            if was_whole:
                result.digests[event.chain_id][str(event.seq)] = hashing.payload_digest(event)
        if secret.is_in(cleaned):
            result.left[place] += 1


def _holders(rows: models.QuerySet[Any], column: str, secret: Secret) -> list[Any]:
    suspects = secret.suspects(rows, column).values_list("pk", column)
    return [pk for pk, value in suspects.iterator(chunk_size=200) if secret.is_in(value)]


def _record(organisation: Organisation, result: Redaction, actor: Actor) -> None:
    own = result.digests.get(organisation.chain_id, {})
    record(organisation, REDACTED, {"replaced": dict(result.replaced), "digests": own}, actor=actor)
    for board in organisation.boards.filter(pk__in=[*result.boards, *result.digests]):
        record(board, REDACTED, {"digests": result.digests[board.chain_id]}, actor=actor)
