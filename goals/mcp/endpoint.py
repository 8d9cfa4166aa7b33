"""The ASGI application. Each request gets a server of its own, so any web process can answer it."""

from dataclasses import replace

from asgiref.sync import ThreadSensitiveContext
from channels.db import database_sync_to_async
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from cybernetics.access import Actor
from cybernetics.config import settings_of
from cybernetics.web import rates
from goals.mcp.server import Assistant


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    # As for a Django request: its synchronous work has a thread of its own, so a waiting call holds up no other.
    async with ThreadSensitiveContext():
        caller = await database_sync_to_async(_admit)(Headers(scope=scope))
        if isinstance(caller, JSONResponse):
            await caller(scope, receive, send)
            return
        # daphne sends no lifespan events, which a longer-lived manager would need.
        manager = StreamableHTTPSessionManager(caller.server, stateless=True)
        async with manager.run():
            await manager.handle_request(scope, receive, send)


def _admit(headers: Headers) -> Assistant | JSONResponse:
    """Returns the assistant that these headers stand for, or the reply that refuses it."""
    domain, _port = split_domain_port(headers.get("origin", "").partition("://")[2])
    if "origin" in headers and not (domain and validate_host(domain, settings.ALLOWED_HOSTS)):
        return JSONResponse({"detail": "Pages of other sites cannot call this."}, 403)
    scheme, _space, secret = headers.get("authorization", "").partition(" ")
    actor = Actor.bearing(secret.strip()) if scheme.lower() == "bearer" else None
    if actor is None or actor.token is None:
        detail = "Send a valid token that has not ended, as Authorization: Bearer TOKEN."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
    try:
        rates.limiter.admit(actor.token.pk)
    except rates.OverRate as refusal:
        return JSONResponse({"detail": str(refusal)}, refusal.status, refusal.headers)
    # Whoever calls is a model, whichever kind of token it was handed.
    return Assistant(replace(actor, kind="token"), settings_of(actor.token.membership.organisation_id).tool_name)
