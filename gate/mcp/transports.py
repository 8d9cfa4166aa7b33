"""How an MCP server is reached: a guarded HTTP client, or a process with an environment of its own."""

import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from cybernetics import network
from gate.mcp.models import McpServer
from gate.sandbox.output import text_of

RESPONSE_BYTES = 16_000_000
LAST_WORDS_BYTES = 20_000
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Link:
    """One connection. `clue` keeps what the SDK's errors leave out: an HTTP status, or a process's last words."""

    def __init__(self, server: McpServer) -> None:
        self.server = server
        self.clue = ""

    def transport(self) -> AbstractAsyncContextManager[Any]:
        return self._stdio() if self.server.command else self._http()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        server = self.server
        headers = {"Accept-Encoding": "identity"}
        if key := server.key:
            headers |= {server.key_name: key} if server.key_name else {"Authorization": f"Bearer {key}"}
        options = {"headers": headers, "event_hooks": {"response": [self._inspect]}, "timeout": None}
        async with (
            network.async_client(allow_private=server.allow_private, **options) as http,
            streamable_http_client(server.url, http_client=http, max_sse_event_size=RESPONSE_BYTES) as streams,
        ):
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.clue = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""
        # A small compressed body can unpack to any size.
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise httpx2.DecodingError("It compressed its answer, although it was asked not to.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Capped(response.stream, self)

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        with tempfile.TemporaryFile("a+") as errors:
            try:
                async with stdio_client(_process(self.server), errors) as streams:
                    yield streams
            finally:
                start = max(0, os.fstat(errors.fileno()).st_size - LAST_WORDS_BYTES)
                self.clue = text_of(os.pread(errors.fileno(), LAST_WORDS_BYTES, start)).strip()


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, link: Link) -> None:
        self.stream = stream
        self.link = link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self.stream:
            size += len(chunk)
            if size > RESPONSE_BYTES:
                self.link.clue = f"Its answer is over the limit of {RESPONSE_BYTES:,} bytes."
                raise httpx2.ReadError("Reading stopped.")
            yield chunk

    async def aclose(self) -> None:
        await self.stream.aclose()


def _process(server: McpServer) -> StdioServerParameters:
    name, *arguments = shlex.split(server.command)
    program = shutil.which(name)
    if program is None:
        raise FileNotFoundError(f"The program {name} was not found.")
    server.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The SDK copies a few variables from this process unless they are given.
    variables = dict.fromkeys(DEFAULT_INHERITED_ENV_VARS, "")
    # A launcher such as npx finds its interpreter beside itself.
    variables |= {"HOME": str(server.folder), "PATH": f"{Path(program).parent}:{SYSTEM_PATH}", "LANG": "C.UTF-8"}
    if server.key_name:
        variables[server.key_name] = server.key
    return StdioServerParameters(command=program, args=arguments, env=variables, cwd=server.folder)
