"""Tools that MCP servers offer to our agents. See docs/reference/mcp.md."""
