"""A request that is sent again is carried out once: an API call with an `Idempotency-Key`, and every form.

A file lock says that a request is in flight, so a killed server leaves no key stuck. The key is stored in the
transaction of the request's first audit event, so it is stored exactly if the request changed something.
"""

import base64
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from cryptography.fernet import Fernet
from django.conf import settings
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.shortcuts import render
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from cybernetics.access import Actor, board_reached, get_board
from cybernetics.errors import Conflict, Invalid
from cybernetics.models import Board, Event, KeyedRequest, SentForm, Token
from cybernetics.web.middleware import Respond

HEADER = "Idempotency-Key"
KEY_LENGTH = 255
KEPT = timedelta(hours=24)

Keyed = TypeVar("Keyed", KeyedRequest, SentForm)

_current: ContextVar[KeyedRequest | SentForm | None] = ContextVar("keyed_request", default=None)


def once(request: HttpRequest, actor: Actor, respond: Callable[[], HttpResponse]) -> HttpResponse:
    key, token = request.headers[HEADER], actor.token
    assert token
    if not 0 < len(key) <= KEY_LENGTH:
        raise Invalid(_("Idempotency-Key must have 1 to %(limit)s characters.") % {"limit": KEY_LENGTH})
    keyed = KeyedRequest(id=_digest(token.digest, key), token=token, fingerprint=_fingerprint(request))
    with _in_flight(keyed, wait=False) as earlier:
        if earlier:
            if earlier.board_id:
                get_board(actor, earlier.board_id)  # they may have been taken off it since
            return _replay(earlier, keyed.fingerprint)
        response = _carry_out(keyed, respond)
        # The token may have been revoked while the request waited for a round.
        if response.status_code == 200 and Token.objects.filter(pk=token.pk).exists():
            keyed.reply = response.content.decode()
            keyed.save()
        return response


def forms_once(get_response: Respond) -> Respond:
    """Middleware. A form needs no key of its own, since Django masks its CSRF token anew on every page.

    A reply may show a secret or set a session's cookie, so it is sealed with the form's content, which is not stored.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        if not _is_form(request):
            return get_response(request)
        content = _fingerprint(request)
        name, key = (salted_hmac(f"form {use}", content, algorithm="sha256") for use in ("name", "key"))
        keyed, seal = SentForm(id=name.hexdigest()), Fernet(base64.urlsafe_b64encode(key.digest()))
        with _in_flight(keyed, wait=True) as earlier:
            if earlier is None:
                response = _carry_out(keyed, lambda: get_response(request))
                if not keyed._state.adding and response.status_code < 400:
                    sealed = seal.encrypt(json.dumps(_packed(request, response)).encode())
                    SentForm.objects.filter(pk=keyed.pk).update(reply=sealed.decode())
                return response
        if not earlier.reply:
            cause = _("This form took effect, but its reply was lost. Load the page again.")
            return render(request, "accounts/refused.html", {"cause": cause}, status=Conflict.status)
        reply = json.loads(seal.decrypt(earlier.reply))
        # Anyone else, and the same browser once it has signed out, meets the usual checks.
        return _unpacked(reply) if _browser(request.COOKIES) in reply["browsers"] else get_response(request)

    return middleware


def sweep() -> None:
    for model in (KeyedRequest, SentForm):
        if (expired := model.objects.filter(created_at__lte=timezone.now() - KEPT)).exists():
            expired.delete()


@receiver(post_save, sender=Event)
def _store_key(instance: Event, **_signal: Any) -> None:
    if keyed := _current.get():
        if instance.board:
            _note_board(instance.board)
        keyed.save()


@receiver(board_reached)
def _note_board(board: Board, **_signal: Any) -> None:
    if isinstance(keyed := _current.get(), KeyedRequest):
        keyed.board_id = board.pk


def _carry_out(keyed: Keyed, respond: Callable[[], HttpResponse]) -> HttpResponse:
    outer = _current.set(keyed)
    try:
        response = respond()
    finally:
        _current.reset(outer)
    if 400 <= response.status_code < 500 and not keyed._state.adding:
        keyed.delete()
    return response


def _replay(earlier: KeyedRequest, fingerprint: str) -> HttpResponse:
    if earlier.fingerprint != fingerprint:
        raise Invalid(_("This Idempotency-Key was used for a different request."))
    if not earlier.reply:
        raise Conflict(
            _("The request with this Idempotency-Key took effect, but its reply was lost. Read the current state.")
        )
    return HttpResponse(earlier.reply, content_type="application/json", headers={"Idempotent-Replayed": "true"})


def _is_form(request: HttpRequest) -> bool:
    from_a_page = request.method == "POST" and not request.path.startswith("/api/")
    return from_a_page and len(request.POST.get("csrfmiddlewaretoken", "")) == CSRF_TOKEN_LENGTH


def _browser(cookies: dict[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)]


def _packed(request: HttpRequest, response: HttpResponse) -> dict[str, Any]:
    """Returns the reply as JSON, with the browser's cookies before and after it: a second click may carry either."""
    afterwards = request.COOKIES | {name: cookie.value for name, cookie in response.cookies.items()}
    return {
        "response": {"content": response.text, "status": response.status_code, "headers": dict(response.headers)},
        "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
        "browsers": [_browser(request.COOKIES), _browser(afterwards)],
    }


def _unpacked(reply: dict[str, Any]) -> HttpResponse:
    response = HttpResponse(**reply["response"])
    for cookie in reply["cookies"]:
        response.cookies.load(cookie)
    return response


@contextmanager
def _in_flight(keyed: Keyed, *, wait: bool) -> Iterator[Keyed | None]:
    """Holds the key, and gives the earlier request with it, if any."""
    path = settings.HOME / "requests" / keyed.pk
    path.parent.mkdir(exist_ok=True)
    while True:
        with path.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                # Its last holder may have removed it since we opened it.
                if not os.path.samestat(os.fstat(lock.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            except BlockingIOError:
                busy = _("A request with this Idempotency-Key is still in progress. Try again shortly.")
                raise Conflict(busy) from None
            try:
                yield type(keyed).objects.filter(pk=keyed.pk, created_at__gt=timezone.now() - KEPT).first()
            finally:
                path.unlink()
            return


def _fingerprint(request: HttpRequest) -> str:
    if request.content_type != "multipart/form-data":
        return _digest(request.get_full_path(), hashlib.sha256(request.body).hexdigest())
    # By its parts, since a client picks a new boundary for each try.
    files = []
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            files.append([field, upload.name, hashlib.file_digest(upload.open(), "sha256").hexdigest()])
            upload.seek(0)
    return _digest(request.get_full_path(), sorted(request.POST.lists()), files)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
