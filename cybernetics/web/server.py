"""Daphne, made to wait for slow clients and to stop in time. Importing this installs a Twisted reactor."""

import asyncio
from collections.abc import Callable
from typing import Any

from daphne import http_protocol, server
from twisted.internet.defer import Deferred

from cybernetics.web.bodies import BoundedRequest

REPLY_SECONDS = 3

# Daphne has no setting for its request class.
http_protocol.WebRequest = BoundedRequest


class Server(server.Server):  # type: ignore[misc]
    def __init__(self, *args: Any, on_stopping: Callable[[], None] = lambda: None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.on_stopping = on_stopping

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        """Daphne takes a streamed body as fast as it is made, so a slow download would pile up in memory."""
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
        """Daphne's own drops the requests in progress unanswered, and then waits for their threads with no limit."""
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
