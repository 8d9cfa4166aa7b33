"""Tools that MCP servers offer to our agents. See docs/mcp.md."""
