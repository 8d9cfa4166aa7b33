"""`Idempotency-Key`: a request that is sent again is carried out once.

A file lock says that a request is in flight, so a killed server leaves no key stuck. The key is stored in the
transaction of the request's first audit event, so it is stored exactly if the request changed something.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics.errors import Conflict, Invalid
from cybernetics.models import Event, KeyedRequest, Token

HEADER = "Idempotency-Key"
KEY_LENGTH = 255
KEPT = timedelta(hours=24)

_current: ContextVar[KeyedRequest | None] = ContextVar("keyed_request", default=None)


def once(request: HttpRequest, token: Token, respond: Callable[[], HttpResponse]) -> HttpResponse:
    key = request.headers[HEADER]
    if not 0 < len(key) <= KEY_LENGTH:
        raise Invalid(_("Idempotency-Key must have 1 to %(limit)s characters.") % {"limit": KEY_LENGTH})
    keyed = KeyedRequest(id=_digest(token.digest, key), token=token, fingerprint=_fingerprint(request))
    with _in_flight(keyed.pk):
        if earlier := KeyedRequest.objects.filter(pk=keyed.pk, created_at__gt=_expiry()).first():
            return _replay(earlier, keyed.fingerprint)
        outer = _current.set(keyed)
        try:
            response = respond()
        finally:
            _current.reset(outer)
        if response.status_code == 200:
            keyed.reply = response.content.decode()
            # The token may have been revoked while the request waited for a round.
            if Token.objects.filter(pk=token.pk).exists():
                keyed.save()
        elif response.status_code < 500:
            KeyedRequest.objects.filter(pk=keyed.pk).delete()
        return response


def sweep() -> None:
    if (expired := KeyedRequest.objects.filter(created_at__lte=_expiry())).exists():
        expired.delete()


@receiver(post_save, sender=Event)
def _store_key(**_signal: Any) -> None:
    if keyed := _current.get():
        keyed.save()


def _replay(earlier: KeyedRequest, fingerprint: str) -> HttpResponse:
    if earlier.fingerprint != fingerprint:
        raise Invalid(_("This Idempotency-Key was used for a different request."))
    if not earlier.reply:
        raise Conflict(
            _("The request with this Idempotency-Key took effect, but its reply was lost. Read the current state.")
        )
    return HttpResponse(earlier.reply, content_type="application/json", headers={"Idempotent-Replayed": "true"})


@contextmanager
def _in_flight(name: str) -> Iterator[None]:
    path = settings.HOME / "requests" / name
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed it since we opened it.
            held = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        if not held:
            raise Conflict(_("A request with this Idempotency-Key is still in progress. Try again shortly."))
        try:
            yield
        finally:
            path.unlink()


def _fingerprint(request: HttpRequest) -> str:
    if request.content_type != "multipart/form-data":
        return _digest(request.get_full_path(), hashlib.sha256(request.body).hexdigest())
    # By its parts, since a client picks a new boundary for each try.
    files = []
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            content = hashlib.sha256()
            for chunk in upload.chunks():
                content.update(chunk)
            upload.seek(0)
            files.append([field, upload.name, content.hexdigest()])
    return _digest(request.get_full_path(), sorted(request.POST.lists()), files)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _expiry() -> datetime:
    return timezone.now() - KEPT
