"""The tools that exist for an organisation's agents. Each function costs one query, and asks no MCP server."""

from gate.mcp.tools import RemoteTool, usable
from gate.tools import BUILTIN_TOOLS, Tool


def tools_of(organisation_id: int) -> dict[str, Tool]:
    """Before the gate has its say. An MCP tool that is denied, or whose server is turned off, exists for nobody."""
    return BUILTIN_TOOLS | {row.name: RemoteTool(row) for row in usable(organisation_id)}


def tools_for_round(organisation_id: int, *, read_only: bool) -> dict[str, Tool]:
    """The sandbox holds the built-in tools to a read-only round, but it cannot hold an MCP server."""
    tools = tools_of(organisation_id)
    return {name: tool for name, tool in tools.items() if name in BUILTIN_TOOLS or not (read_only and tool.changes)}
