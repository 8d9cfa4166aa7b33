"""Emptying and filling the database between tests, in plain SQL, since it happens a thousand times."""

from contextlib import contextmanager
from functools import cache

from django.apps import apps
from django.db import connection, transaction

from cybernetics import frozen

KEPT_BETWEEN_TESTS = ("django_content_type", "auth_permission")
COUNT_TRIGGERS = {
    "sqlite": "SELECT count(*) FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal",
}


def _query(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall()


@cache
def _any_rows():
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed}
    tables.difference_update(KEPT_BETWEEN_TESTS)
    return " UNION ALL ".join(f"""SELECT '{table}' WHERE EXISTS (SELECT 1 FROM "{table}")""" for table in tables)


def _filled():
    return [table for (table,) in _query(_any_rows())]


def count_triggers():
    return _query(COUNT_TRIGGERS[connection.vendor])[0][0]


def empty(triggers):
    """Ids go on counting. A test may have dropped the triggers, of which there should be this many."""
    filled = _filled()
    with transaction.atomic(), connection.cursor() as cursor, _unfrozen(cursor, filled):
        for table in filled:
            cursor.execute(f'DELETE FROM "{table}"')
    if count_triggers() != triggers:
        frozen.install_triggers()


@contextmanager
def _unfrozen(cursor, tables):
    if connection.vendor == "postgresql":
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield
        return
    triggers = _query("SELECT name, tbl_name, sql FROM sqlite_master WHERE name LIKE '%_frozen_delete'")
    in_the_way = {name: definition for name, table, definition in triggers if table in tables}
    for name in in_the_way:
        cursor.execute(f"DROP TRIGGER {name}")
    yield
    for definition in in_the_way.values():
        cursor.execute(definition)


def dump():
    return {table: _query(f'SELECT * FROM "{table}"') for table in _filled()}


def load(dumped):
    with transaction.atomic(), connection.cursor() as cursor:
        for table, rows in dumped.items():
            cursor.executemany(f'INSERT INTO "{table}" VALUES ({", ".join(["%s"] * len(rows[0]))})', rows)
