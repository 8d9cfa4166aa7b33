"""Running a round on a worker: its stages, its three agents, and its measurements."""
