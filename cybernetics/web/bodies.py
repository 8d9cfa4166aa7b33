"""Daphne would store a body of any size before Django saw the request."""

import asyncio
import json
from typing import Any

from daphne.http_protocol import WebRequest
from django.conf import settings

from cybernetics import limits

# Closing on a client that is still sending would reset the connection before it had read the refusal.
LINGER_SECONDS = 10
FRAMING_BYTES = 2**20


class BoundedRequest(WebRequest):  # type: ignore[misc]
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
