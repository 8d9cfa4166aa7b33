"""The tools that exist for an organisation's agents. No MCP server is asked."""

from cybernetics.config import Versioned
from gate.mcp.models import McpTool
from gate.mcp.tools import RemoteTool, SessionTool, usable
from gate.tools import BUILTIN_TOOLS, Tool


@Versioned
def _remote(organisation_id: int) -> list[McpTool]:
    return list(usable(organisation_id))


def tools_of(organisation_id: int) -> dict[str, Tool]:
    """The session agent's, before the gate has its say. A denied MCP tool exists for no agent."""
    return BUILTIN_TOOLS | {row.name: SessionTool(row) for row in _remote(organisation_id)}


def tools_for_round(organisation_id: int, version: str = "", *, read_only: bool) -> dict[str, Tool]:
    """The sandbox holds the built-in tools to a read-only round, but it cannot hold an MCP server."""
    rows = _remote(organisation_id, version)
    return BUILTIN_TOOLS | {row.name: RemoteTool(row) for row in rows if row.read_only or not read_only}
