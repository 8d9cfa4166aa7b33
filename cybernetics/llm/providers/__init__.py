"""The protocols that models speak. Some are slow to import, so each is loaded by name on first use."""
