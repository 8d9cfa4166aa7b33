"""For the statements that every round repeats. The ORM takes several times as long to build one as to run it."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, Model, QuerySet
from django.db.models.signals import post_save
from django.db.models.sql.compiler import SQLCompiler

Row = TypeVar("Row")
Saved = TypeVar("Saved", bound=Model)
Arguments = TypeVarTuple("Arguments")


def prepared(build: Callable[[*Arguments], QuerySet[Any, Row]]) -> Callable[[*Arguments], list[Row]]:
    """Makes a function give the rows of its queryset. The SQL is kept, never the rows: each call asks the database.

    The function runs once, with stand-ins for its arguments. So it can only use them as the values of filters, and
    they must be numbers, booleans or text.
    """

    @cache
    def statement(count: int) -> _Statement:
        stand_ins: Any = [_Argument(position) for position in range(count)]
        return _Statement(build(*stand_ins))

    @wraps(build)
    def rows(*arguments: *Arguments) -> list[Row]:
        return statement(len(arguments)).run(arguments)

    return rows


def insert(row: Saved, *more: Saved) -> Saved:
    """As `save` does for new rows of one model, in one statement. Their values must not be expressions."""
    rows, model, connection = (row, *more), type(row), connections[DEFAULT_DB_ALIAS]
    key = model._meta.auto_field
    fields = [field for field in _stored_fields(model) if field is not key]
    values = [field.get_db_prep_save(field.pre_save(each, True), connection) for each in rows for field in fields]
    places = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * len(rows))
    sql = f'INSERT INTO "{model._meta.db_table}" ({_columns(fields, "")}) VALUES {places}'
    with connection.cursor() as cursor:
        if key is None:
            cursor.execute(sql, values)
            keys: Sequence[Any] = [each.pk for each in rows]
        elif connection.vendor == "sqlite":  # RETURNING came late there, but one statement's keys have no gaps
            cursor.execute(sql, values)
            keys = range(cursor.lastrowid - len(more), cursor.lastrowid + 1)
        else:
            cursor.execute(f'{sql} RETURNING "{key.column}"', values)
            keys = [each for (each,) in cursor.fetchall()]
    for each, its_key in zip(rows, keys, strict=True):
        each.pk, each._state.adding, each._state.db = its_key, False, DEFAULT_DB_ALIAS
        post_save.send(model, instance=each, created=True)
    return row


def update(row: Model, *names: str, **unless_changed: Any) -> bool:
    """Stores the named fields, or all. False if the stored row is gone, or lacks the values in `unless_changed`."""
    meta, connection = row._meta, connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = list(map(meta.get_field, names))
    fields = fields or [field for field in _stored_fields(type(row)) if not field.primary_key]
    conditions: list[Any] = [meta.pk, *map(meta.get_field, unless_changed)]
    values = [*(getattr(row, field.attname) for field in fields), row.pk, *unless_changed.values()]
    where = " AND ".join(f'"{field.column}" = %s' for field in conditions)
    stored = [each.get_db_prep_save(value, connection) for each, value in zip(fields + conditions, values, strict=True)]
    with connection.cursor() as cursor:
        cursor.execute(f'UPDATE "{meta.db_table}" SET {_columns(fields, " = %s")} WHERE {where}', stored)
        return bool(cursor.rowcount)


@cache
def _stored_fields(model: type[Model]) -> "list[Field[Any, Any]]":
    return [field for field in model._meta.concrete_fields if not field.generated]


def _columns(fields: "Sequence[Field[Any, Any]]", suffix: str) -> str:
    return ", ".join(f'"{field.column}"{suffix}' for field in fields)


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: SQLCompiler, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class _Statement:
    """Django makes the objects, through a compiler that is handed this thread's rows instead of asking for them."""

    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        self.queryset = queryset.all()
        self.fetched = threading.local()
        query: Any = self.queryset.query
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        self.sql, self.template = compiler.as_sql()
        converters = compiler.get_converters([column[0] for column in compiler.select])
        compiler.get_converters = lambda _columns: converters
        compiler.execute_sql = lambda *_args, **_kwargs: [vars(self.fetched).pop("rows")]
        query.get_compiler = lambda *_args, **_kwargs: compiler

    def run(self, arguments: tuple[Any, ...]) -> list[Any]:
        values = [arguments[each.position] if isinstance(each, _Argument) else each for each in self.template]
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(self.sql, values)
            if not (rows := cursor.fetchall()):
                return []
        self.fetched.rows = rows
        return list(self.queryset.iterator())
