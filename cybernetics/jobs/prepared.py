"""For the queries that workers repeat at every step. The ORM takes several times as long to build one as to run it."""

from collections.abc import Callable
from copy import copy
from functools import cache, wraps
from typing import Any, TypeVar, TypeVarTuple, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet
from django.db.models.sql import Query
from django.db.models.sql.compiler import SQLCompiler

Row = TypeVar("Row")
Arguments = TypeVarTuple("Arguments")


def prepared(build: Callable[[*Arguments], QuerySet[Any, Row]]) -> Callable[[*Arguments], list[Row]]:
    """Makes a function give the rows of its queryset. The SQL is kept, never the rows: each call asks the database.

    The function runs once, with stand-ins for its arguments. So it can only use them as the values of filters, and
    they must be numbers, booleans or text.
    """

    @cache
    def compiled(count: int) -> QuerySet[Any, Row]:
        stand_ins: Any = [_Argument(position) for position in range(count)]
        queryset = build(*stand_ins).all()
        query = cast(_CompiledQuery, queryset.query)
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        query.statement, query.compiled, query.__class__ = compiler.as_sql(), compiler, _CompiledQuery
        return queryset

    @wraps(build)
    def rows(*arguments: *Arguments) -> list[Row]:
        queryset = compiled(len(arguments)).all()
        cast(_CompiledQuery, queryset.query).arguments = arguments
        return list(queryset)

    return rows


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__()
        self.position = position

    def as_sql(self, compiler: SQLCompiler, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class _CompiledQuery(Query):
    compiled: SQLCompiler
    statement: tuple[str, Any]
    arguments: tuple[Any, ...]

    def get_compiler(self, *_args: Any, **_kwargs: Any) -> SQLCompiler:
        sql, template = self.statement
        values = [self.arguments[each.position] if isinstance(each, _Argument) else each for each in template]
        compiler: Any = copy(self.compiled)  # other threads are using it, each with a connection of its own
        compiler.connection, compiler.as_sql = connections[DEFAULT_DB_ALIAS], lambda: (sql, values)
        return cast(SQLCompiler, compiler)
