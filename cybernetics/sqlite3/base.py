"""Each request and each round has a thread of its own, and a new connection must first parse the whole schema."""

import atexit
import os
import sqlite3
from collections import defaultdict
from contextlib import suppress
from typing import Any

from django.db.backends.sqlite3 import base

MOST_IDLE = 8

# By process too, since a forked child must not use its parent's.
_idle: defaultdict[tuple[int, str], list[sqlite3.Connection]] = defaultdict(list)


class Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        """Django's regular expression takes longer than most of our statements."""
        if param_names is None and "%%" not in query:
            return query.replace("%s", "?")
        return super().convert_query(query, param_names=param_names)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        self.idle = _idle[os.getpid(), str(conn_params["database"])]
        with suppress(IndexError):
            return self.idle.pop()
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        return connection

    def create_cursor(self, name: str | None = None) -> sqlite3.Cursor:
        cursor: sqlite3.Cursor = self.connection.cursor(factory=Cursor)
        return cursor

    def _close(self) -> None:
        connection = self.connection
        if connection.in_transaction or self.errors_occurred or len(self.idle) >= MOST_IDLE:
            connection.close()
        else:
            self.idle.append(connection)


@atexit.register
def close_idle() -> None:
    """The last connection to close folds the write-ahead log into the file."""
    for (process, _file), connections in list(_idle.items()):
        while process == os.getpid() and connections:
            connections.pop().close()
