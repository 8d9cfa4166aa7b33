"""Lists and calls a server's tools from synchronous code. Each request has a connection of its own."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError

from cybernetics import background
from cybernetics.errors import Alive
from cybernetics.jobs.connections import release_connection
from cybernetics.masking import Masker
from gate.mcp.models import McpServer
from gate.mcp.transports import Link

CONNECT_SECONDS = 30
LISTED_TOOLS = 500
CAUSE_LENGTH = 400

T = TypeVar("T")


class ServerDown(Exception):
    """The message gives the cause, with secrets masked."""

    def __init__(self, cause: str, *, sent: bool) -> None:
        super().__init__(cause)
        self.sent = sent  # the request may have reached the server


def list_tools(server: McpServer) -> list[types.Tool]:
    async def every_page(client: Client) -> list[types.Tool]:
        with anyio.fail_after(CONNECT_SECONDS):
            page = await client.list_tools()
            tools = page.tools
            while page.next_cursor and len(tools) <= LISTED_TOOLS:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
        if len(tools) > LISTED_TOOLS:
            raise ValueError(f"It lists more tools than the limit of {LISTED_TOOLS}.")
        return tools

    return _ask(server, every_page, lambda: True)


def call_tool(server: McpServer, name: str, arguments: dict[str, Any], *, alive: Alive) -> types.CallToolResult:
    """A call that the server refuses, or that is too slow, comes back as an error result: the server is up."""

    async def call(client: Client) -> types.CallToolResult:
        try:
            with anyio.fail_after(server.timeout_seconds):
                return await client.call_tool(name, arguments)
        except TimeoutError:
            cause = f"No result came within {server.timeout_seconds} seconds. The call may still have had its effect."
        except ConnectionClosedError:
            raise
        except MCPError as error:
            cause = error.message
        return types.CallToolResult(content=[types.TextContent(text=cause)], is_error=True)

    return _ask(server, call, alive)


def _ask(server: McpServer, request: Callable[[Client], Awaitable[T]], alive: Alive) -> T:
    masker = Masker.of(server.organisation_id)
    release_connection()
    return background.wait_for(_exchange(Link(server), request, masker), alive=alive)


async def _exchange(link: Link, request: Callable[[Client], Awaitable[T]], masker: Masker) -> T:
    answers: list[T] = []
    sent = False
    try:
        with anyio.fail_after(CONNECT_SECONDS) as limit:
            async with Client(link.transport(), cache=None, validate_tool_results=False) as client:
                # The request limits itself; this bounds the goodbye.
                limit.deadline += link.server.timeout_seconds + CONNECT_SECONDS
                sent = True
                answers.append(await request(client))
                limit.deadline = anyio.current_time() + CONNECT_SECONDS
    # The other side can make the SDK raise nearly anything, and none of it may stop a round.
    except Exception as error:
        if not answers:
            cause, clue = masker.clean(_cause(error))[:CAUSE_LENGTH], masker.clean(link.clue)[-CAUSE_LENGTH:]
            raise ServerDown(f"{cause} ({clue})" if clue else cause, sent=sent) from None
    return answers[0]


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    return str(error) or type(error).__name__
