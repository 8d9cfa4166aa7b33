"""The HTTP API under /api/v1. Routes only translate: the actions authorise, and the projections shape."""
