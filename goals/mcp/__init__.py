"""The goal tool over MCP, at /mcp. See docs/mcp.md."""
