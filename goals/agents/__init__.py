"""The four agents, and the one loop that runs them."""
