"""Outside agents: programs that speak the Agent Client Protocol. See docs/daily-work/agents.md."""
