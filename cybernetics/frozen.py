"""Triggers with which the database itself refuses to rewrite the record.

A model opts in with a `frozen` attribute. The triggers are installed after every `migrate`, not by a migration,
because SQLite silently loses a table's triggers whenever a later migration rebuilds that table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, transaction

# Holds a row only inside the transaction of a redaction, so no other connection ever sees one.
REDACTING = "cybernetics_redacting"


@dataclass(frozen=True)
class Frozen:
    """Rows cannot be deleted, nor `columns` (default: any) changed, once `when` holds for the stored row, OLD."""

    columns: tuple[str, ...] = ()
    when: str = "TRUE"


def install_triggers(using: str = DEFAULT_DB_ALIAS, **_signal: Any) -> None:
    connection = connections[using]
    if REDACTING not in connection.introspection.table_names():
        return
    statements = _sqlite if connection.vendor == "sqlite" else _postgresql
    with transaction.atomic(using), connection.cursor() as cursor:
        drop_triggers(using)
        for table, rule in _rules(using):
            for statement in statements(table, rule):
                cursor.execute(statement)


def drop_triggers(using: str = DEFAULT_DB_ALIAS, plan: Any = True, **_signal: Any) -> None:
    """Migrations may have to rewrite frozen rows. With none to apply, the triggers stay."""
    if not plan:
        return
    connection = connections[using]
    with connection.cursor() as cursor:
        for table, _rule in _rules(using):
            if connection.vendor == "sqlite":
                cursor.execute(f"DROP TRIGGER IF EXISTS {table}_frozen_update")
                cursor.execute(f"DROP TRIGGER IF EXISTS {table}_frozen_delete")
            else:
                cursor.execute(f"DROP FUNCTION IF EXISTS {table}_frozen CASCADE")


def _rules(using: str) -> Iterator[tuple[str, Frozen]]:
    tables = connections[using].introspection.table_names()
    for model in apps.get_models():
        if (rule := getattr(model, "frozen", None)) and model._meta.db_table in tables and not model._meta.proxy:
            yield model._meta.db_table, rule


def _forbidden_update(rule: Frozen, differs: str) -> str:
    changed = " OR ".join(f'OLD."{column}" {differs} NEW."{column}"' for column in rule.columns) or "TRUE"
    return f"({rule.when}) AND ({changed}) AND NOT EXISTS (SELECT 1 FROM {REDACTING})"


def _sqlite(table: str, rule: Frozen) -> Iterator[str]:
    refuse = f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END"
    yield f"CREATE TRIGGER {table}_frozen_update BEFORE UPDATE ON {table} WHEN {_forbidden_update(rule, 'IS NOT')} {refuse}"  # noqa: E501
    yield f"CREATE TRIGGER {table}_frozen_delete BEFORE DELETE ON {table} WHEN {rule.when} {refuse}"


def _postgresql(table: str, rule: Frozen) -> Iterator[str]:
    yield f"""
        CREATE FUNCTION {table}_frozen() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP = 'UPDATE' AND NOT ({_forbidden_update(rule, "IS DISTINCT FROM")}) THEN RETURN NEW; END IF;
            IF TG_OP = 'DELETE' AND NOT ({rule.when}) THEN RETURN OLD; END IF;
            RAISE integrity_constraint_violation USING MESSAGE = '{table} is append-only';
        END $$"""
    execute = f"EXECUTE FUNCTION {table}_frozen()"
    yield f"CREATE TRIGGER frozen_rows BEFORE UPDATE OR DELETE ON {table} FOR EACH ROW {execute}"
    yield f"CREATE TRIGGER frozen_table BEFORE TRUNCATE ON {table} {execute}"
