"""Running a round on a worker. Start at `runner`."""
