"""Daphne, made to limit bodies, wait for slow clients and stop in time. Importing this installs a Twisted reactor."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from daphne import http_protocol, server
from django.conf import settings
from twisted.internet import reactor
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import serverFromString

from cybernetics import limits

REPLY_SECONDS = 3
# Closing on a client that is still sending would reset the connection before it had read the refusal.
LINGER_SECONDS = 10
FRAMING_BYTES = 2**20


class BoundedRequest(http_protocol.WebRequest):  # type: ignore[misc]
    """Refuses a body that is over the limit. Daphne would store one of any size before Django saw the request."""

    received = 0
    refused = False

    def __init__(self, *arguments: Any) -> None:
        # Twisted would parse every upload in memory, for nobody.
        super().__init__(*arguments, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        is_upload = (self.getHeader(b"Content-Type") or b"").lower().startswith(b"multipart/form-data")
        self.limit = limits.UPLOAD_BYTES + FRAMING_BYTES if is_upload else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        super().gotLength(length)
        if length and length > self.limit:
            self.requestHeaders.removeHeader(b"Expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        if self.received <= self.limit and not self.refused:
            super().handleContentChunk(data)
        elif not self.refused:
            self._refuse()

    def requestReceived(self, *request_line: bytes) -> None:
        if self.refused:
            self.channel.loseConnection()
        else:
            super().requestReceived(*request_line)

    def _refuse(self) -> None:
        self.refused = True
        body = json.dumps({"detail": f"The request is over the limit of {self.limit:,} bytes."})
        head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
        self.transport.write(f"HTTP/1.1 413 Content Too Large\r\n{head}\r\n\r\n{body}".encode())
        asyncio.get_event_loop().call_later(LINGER_SECONDS, self.transport.loseConnection)


class BoundedFactory(http_protocol.HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, address: Any) -> Any:
        protocol = super().buildProtocol(address)
        protocol.requestFactory = BoundedRequest
        return protocol


class Server(server.Server):  # type: ignore[misc]
    def __init__(self, *args: Any, on_stopping: Callable[[], None] = lambda: None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.on_stopping = on_stopping

    def run(self) -> None:
        # Daphne has no setting for its request class, so it is left no endpoint to open with its own.
        while self.endpoints:
            endpoint = serverFromString(reactor, self.endpoints.pop())  # type: ignore[no-untyped-call]
            endpoint.listen(BoundedFactory(self)).addCallbacks(self.listen_success, self.listen_error)
        super().run()

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        """Sends a streamed body only as fast as the client reads, or a slow download would pile up in memory."""
        if not (message.get("more_body") and protocol.channel):
            await super().handle_reply(protocol, message)
            return
        valve = Valve()
        protocol.registerProducer(valve, streaming=True)
        try:
            await super().handle_reply(protocol, message)
            await valve.open.wait()
        finally:
            if protocol.channel:
                protocol.unregisterProducer()

    def kill_all_applications(self) -> Deferred[None]:
        """Gives requests a short time to finish. Daphne would drop them, and wait for their threads with no limit."""
        self.on_stopping()
        return Deferred.fromFuture(asyncio.ensure_future(self._finish_requests()))

    async def _finish_requests(self) -> None:
        running = {
            task: protocol
            for protocol, details in self.connections.items()
            if (task := details.get("application_instance"))
        }
        if requests := [task for task, protocol in running.items() if isinstance(protocol, BoundedRequest)]:
            await asyncio.wait(requests, timeout=REPLY_SECONDS)
        for task in running:
            task.cancel()
        # Also the moment in which the last replies are written to their sockets.
        await asyncio.sleep(0.1)


class Valve:
    """A Twisted producer, which the transport pauses while its buffer is full."""

    def __init__(self) -> None:
        self.open = asyncio.Event()
        self.open.set()

    def pauseProducing(self) -> None:
        self.open.clear()

    def resumeProducing(self) -> None:
        self.open.set()

    stopProducing = resumeProducing
