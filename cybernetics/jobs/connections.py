from django.db import connection


def release_connection() -> None:
    """Call before any wait. Hundreds of threads share a small pool; SQLite has none, so it keeps its handle."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()
