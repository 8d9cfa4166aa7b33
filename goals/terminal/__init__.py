"""Running one goal in a terminal, with no server."""
