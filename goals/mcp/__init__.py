"""The goal tool over MCP, at /mcp. See docs/reference/mcp.md."""
