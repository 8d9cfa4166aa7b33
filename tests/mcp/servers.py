"""MCP servers on loopback: the published reference server, and one whose tools a test chooses."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from mcp import types
from mcp.server import Server

NODE_MODULES = Path(sys.prefix) / "node_modules"
# The reference server would listen on every interface.
ON_LOOPBACK = """data:text/javascript,import net from "node:net";
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(this.address().port));
};""".replace("\n", " ")


def node_with(package):
    if not shutil.which("node") or not (NODE_MODULES / package).exists():
        pytest.skip(f"needs Node.js, and {package} in {NODE_MODULES}")
    return shutil.which("node")


def reference_command(transport="stdio"):
    package = "@modelcontextprotocol/server-everything"
    return shlex.join([node_with(package), str(NODE_MODULES / package / "dist/index.js"), transport])


@contextmanager
def reference_over_http():
    node, *arguments = shlex.split(reference_command("streamableHttp"))
    command = [node, "--import", ON_LOOPBACK, *arguments]
    with subprocess.Popen(command, env={"PATH": os.defpath}, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = next(line.strip() for line in process.stdout if line.strip().isdigit())
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def listed(name, **fields):
    return types.Tool(**{"name": name, "input_schema": {"type": "object"}} | fields)


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(text=words)], **fields)


class Served:
    """An ASGI app on a free port, in a thread."""

    def __init__(self, app, **options):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"
        options |= {"interface": "asgi3", "log_config": None, "ws": "none", "timeout_graceful_shutdown": 1}
        self._uvicorn = uvicorn.Server(uvicorn.Config(app, **options))
        self._thread = threading.Thread(target=self._uvicorn.run, args=[[self._socket]], daemon=True)
        self._thread.start()

    def stop(self):
        self._uvicorn.should_exit = True
        self._thread.join()
        self._socket.close()


class OwnServer(Served):
    """Lists `tools` two to a page and answers with `respond`. An ASGI app in `instead` takes over every request."""

    def __init__(self):
        self.tools = [listed("search", description="Finds pages."), listed("publish")]
        self.respond = self._say_done
        self.instead = None
        self.calls, self.headers = [], []
        server = Server("own", on_list_tools=self._list, on_call_tool=self._call)
        self._app = server.streamable_http_app(stateless_http=True, json_response=True)
        super().__init__(self._serve)

    async def _serve(self, scope, receive, send):
        if scope["type"] == "http":
            self.headers.append({name.decode(): value.decode() for name, value in scope["headers"]})
        app = self.instead if self.instead and scope["type"] == "http" else self._app
        await app(scope, receive, send)

    async def _list(self, context, params):
        start = int(params.cursor or 0) if params else 0
        more = str(start + 2) if self.tools[start + 2 :] else None
        return types.ListToolsResult(tools=self.tools[start : start + 2], next_cursor=more)

    async def _call(self, context, params):
        self.calls.append((params.name, params.arguments))
        return await self.respond()

    async def _say_done(self):
        return text("Done.")
