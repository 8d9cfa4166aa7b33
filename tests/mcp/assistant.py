"""An outside assistant, on the official Python client."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from cybernetics import network
from tests.mcp.servers import NODE_MODULES, node_with


@dataclass
class Assistant:
    url: str
    token: str
    board: str
    mode: str = "auto"
    progress: list = field(default_factory=list)

    def tools(self):
        return {tool.name: tool for tool in self._run(lambda client: client.list_tools()).tools}

    def call(self, name, **arguments):
        return self._run(lambda client: client.call_tool(name, arguments, progress_callback=self._note))

    def reply(self, **arguments):
        result = self.call("cybernetics", **{"board": self.board} | arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def refusal(self, **arguments):
        result = self.call("cybernetics", **{"board": self.board} | arguments)
        assert result.is_error, result.content
        return result.content[0].text

    @asynccontextmanager
    async def connected(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        async with (
            network.async_client(allow_private=True, headers=headers) as http,
            Client(streamable_http_client(self.url, http_client=http), mode=self.mode) as client,
        ):
            yield client

    def _run(self, request):
        async def main():
            async with self.connected() as client:
                return await request(client)

        return asyncio.run(main())

    async def _note(self, progress, total, message):
        self.progress.append((progress, message))


def typescript_call(assistant, **arguments):
    """The same caller on the TypeScript SDK. Gives the `tools`, the `result`, its `progress` and any `errors`."""
    node, script = node_with("@modelcontextprotocol/sdk"), Path(__file__).with_name("client.mjs")
    call = json.dumps({"name": "cybernetics", "arguments": {"board": assistant.board} | arguments})
    command = [node, script, NODE_MODULES, assistant.url, assistant.token, call]
    return json.loads(subprocess.check_output(command, timeout=120))
