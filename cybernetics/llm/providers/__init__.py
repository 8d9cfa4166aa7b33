"""The protocols that models speak, through pydantic-ai. Slow to import, so loaded by name on first use."""
