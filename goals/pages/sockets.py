"""The socket of an open page. It only says that something changed; the page then asks for its regions over HTTP."""

from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from django.urls import path

from cybernetics.access import Actor, boards_of
from cybernetics.audit import live
from cybernetics.models import Board
from goals.pages.heartbeat import Beat, Watcher, heartbeat
from goals.projections import chains
from relay import presence

NO_ACCESS = 4403
PUSHED = ("event", "step", "draft")
MAY_END_ACCESS = ("member.removed", "member.role_changed", "board.access_changed", "user.turned_off")


class PageSocket(AsyncJsonWebsocketConsumer):  # type: ignore[misc]
    watcher: Watcher | None = None
    draft = ""

    async def connect(self) -> None:
        if not _same_origin(dict(self.scope["headers"])):
            await self.close()
            return
        # A browser cannot tell a refused handshake from a lost connection, but it can read a closing code.
        await self.accept()
        user, board_id = self.scope["user"], self.scope["url_route"]["kwargs"].get("board_id")
        board = await database_sync_to_async(self._find)(board_id) if board_id and user.is_authenticated else None
        if not user.is_authenticated or (board_id and not board):
            await self.close(NO_ACCESS)
            return
        is_present = bool(board) and self.scope["query_string"] != b"presence=no"
        session_key = self.scope["session"].session_key
        self.watcher = Watcher(self.channel_name, user.pk, session_key, board, is_present, self.tell)
        heartbeat.add(self.watcher)
        await self.send_json({"type": "hello", "chains": await self._join(board, is_present) if board else {}})

    async def disconnect(self, code: int) -> None:
        watcher, self.watcher = self.watcher, None
        try:
            if watcher and watcher.is_present:
                await database_sync_to_async(presence.left)(self.channel_name)
        finally:
            heartbeat.remove(self.channel_name)

    async def receive(self, *_frames: object, **_named_frames: object) -> None:
        """Pages act through HTTP, where the CSRF check is."""

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would visit the database's thread before each message, which these have no need of.
        if message["type"] not in PUSHED:
            await super().dispatch(message)
        elif message.get("event") in MAY_END_ACCESS:
            heartbeat.hurry()
        elif self.watcher:
            await self.send_json(self._shortened(message) if message["type"] == "draft" else message)

    async def tell(self, beat: Beat) -> None:
        if not self.watcher:
            return
        if beat:
            await self.send_json(beat)
        else:
            await self.close(NO_ACCESS)
            await self.disconnect(NO_ACCESS)

    def _shortened(self, message: dict[str, Any]) -> dict[str, Any]:
        """A draft is pushed whole each time; this page needs only what it has not been sent."""
        sent, self.draft = self.draft, message["text"]
        continues = bool(sent) and self.draft.startswith(sent)
        return {**message, "text": self.draft.removeprefix(sent), "continues": continues}

    def _find(self, board_id: str) -> Board | None:
        return boards_of(Actor.person(self.scope["user"])).filter(pk=board_id).first()

    async def _join(self, board: Board, is_present: bool) -> object:
        """The lengths are read after joining, so that no event falls between the two."""
        live.attach_server_loop()
        self.groups = [live.board_group(board.pk), live.organisation_group(board.organisation_id)]
        for group in self.groups:
            await self.channel_layer.group_add(group, self.channel_name)
        if is_present:
            await database_sync_to_async(presence.seen)(self.channel_name, board, self.scope["user"])
        return await database_sync_to_async(chains.lengths_of)(board.chain_id, board.organisation.chain_id)


def _same_origin(headers: dict[bytes, bytes]) -> bool:
    """The port counts: a page served on another port of this host is sent the same cookies."""
    origin, host = (headers.get(name, b"").decode("latin-1") for name in (b"origin", b"host"))
    if settings.PUBLIC_URL and origin == settings.PUBLIC_URL:
        return True
    if settings.SESSION_COOKIE_SECURE and not origin.startswith("https://"):
        return False
    return origin.partition("://")[2] == host and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


_socket = AuthMiddlewareStack(PageSocket.as_asgi())
urlpatterns = [path("ws/", _socket), path("ws/boards/<slug:board_id>/", _socket)]
