"""Daphne, made to wait for slow clients. Importing this installs a Twisted reactor."""

import asyncio
from typing import Any

from daphne import http_protocol, server

from cybernetics.web.bodies import BoundedRequest

# Daphne has no setting for its request class.
http_protocol.WebRequest = BoundedRequest


class Server(server.Server):  # type: ignore[misc]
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
