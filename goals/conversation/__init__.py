"""The session agent: its turns, and the two tools that only it has."""
