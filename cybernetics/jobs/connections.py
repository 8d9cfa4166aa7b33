from typing import Any
from weakref import WeakSet

import psycopg
from django.db import DEFAULT_DB_ALIAS, InterfaceError, InternalError, OperationalError, connection, connections

DATABASE_AWAY = (InterfaceError, OperationalError, InternalError)
"""No fault of the work's. The last is how PostgreSQL ends the session of a worker that froze inside a transaction."""


_limited: WeakSet[object] = WeakSet()


def limit_idle_transactions(connection: Any, **signal: Any) -> None:
    """Makes PostgreSQL end an idle transaction, so that a frozen worker keeps no board's lock past its lease."""
    # By a statement, since poolers refuse it as a start-up parameter.
    # Django announces a connection each time that it leaves the pool.
    if connection.vendor == "postgresql" and connection.connection not in _limited:
        if "idle_in_transaction" not in connection.settings_dict["OPTIONS"].get("options", ""):
            with connection.wrap_database_errors:
                connection.connection.execute("SET idle_in_transaction_session_timeout = '10s'")
        _limited.add(connection.connection)


def release_connection() -> None:
    """Returns this thread's connection to the pool, which hundreds of threads share. Call it before any wait."""
    if connection.vendor != "sqlite" and not connection.in_atomic_block:
        connection.close()


def bypass_pool() -> None:
    """Gives this thread a connection of its own, which it never has to queue for."""
    own = connection.copy()
    own.settings_dict["OPTIONS"].pop("pool", None)
    connections[DEFAULT_DB_ALIAS] = own


def check_pool() -> None:
    """Replaces the connections that a restart broke. Left alone, the pool backs off after each one that it finds."""
    if pool := getattr(connection, "pool", None):
        pool.open()
        pool.check()


def connection_problem() -> str:
    """Why PostgreSQL cannot be reached, if so. The pool would try for half a minute, and then not say why."""
    if connection.vendor != "postgresql":
        return ""
    try:
        psycopg.connect(**{"connect_timeout": 10, **connection.get_connection_params()}).close()
    except psycopg.Error as error:
        return f"{str(error).splitlines()[0]}. Check DATABASE_URL, and that the database is running."
    return ""
