"""For the queries that workers repeat at every step. The ORM takes several times as long to build one as to run it."""

from collections.abc import Callable
from copy import copy
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet
from django.db.models.sql.compiler import SQLCompiler

Row = TypeVar("Row")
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


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: SQLCompiler, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class _Statement:
    def __init__(self, queryset: QuerySet[Any, Any]) -> None:
        self.queryset = queryset.all()
        self.compiler = self.queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        self.sql, self.template = self.compiler.as_sql()

    def run(self, arguments: tuple[Any, ...]) -> list[Any]:
        connection = connections[DEFAULT_DB_ALIAS]
        values = [arguments[each.position] if isinstance(each, _Argument) else each for each in self.template]
        with connection.cursor() as cursor:
            cursor.execute(self.sql, values)
            fetched = cursor.fetchall()
        if not fetched:
            return []
        # Django makes the objects, from copies of the query and its compiler that already have the answer.
        compiler: Any = copy(self.compiler)
        compiler.connection, compiler.execute_sql = connection, lambda *_args, **_kwargs: [fetched]
        queryset: Any = self.queryset.all()
        queryset.query.get_compiler = lambda *_args, **_kwargs: compiler
        return list(queryset)
