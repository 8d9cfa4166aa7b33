"""For the queries that workers repeat at every step. The ORM takes ten times as long to build one as to run it."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache, wraps
from typing import Any, Generic, ParamSpec, TypeVar, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import QuerySet
from django.db.models.sql import Query
from django.db.models.sql.compiler import SQLCompiler

Row = TypeVar("Row")
Arguments = ParamSpec("Arguments")

KEPT_PER_FUNCTION = 1024


class Prepared(Generic[Row]):
    """Keeps the SQL, never the rows: each call asks the database. Threads may share it."""

    def __init__(self, queryset: QuerySet[Any, Row]) -> None:
        self._queryset = queryset.all()
        query = cast(_CompiledQuery, self._queryset.query)
        compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        query.__class__, query.compiled, query.statement = _CompiledQuery, compiler, compiler.as_sql()

    def __call__(self) -> list[Row]:
        return list(self._queryset.all())


def prepared(build: Callable[Arguments, QuerySet[Any, Row]]) -> Callable[Arguments, list[Row]]:
    """Makes a function give the rows of its queryset, which must depend on nothing but its arguments."""

    @lru_cache(KEPT_PER_FUNCTION)
    def prepare(*args: Any, **kwargs: Any) -> Prepared[Row]:
        return Prepared(build(*args, **kwargs))

    @wraps(build)
    def rows(*args: Any, **kwargs: Any) -> list[Row]:
        return prepare(*args, **kwargs)()

    return rows


class _CompiledQuery(Query):
    compiled: SQLCompiler
    statement: tuple[str, Any]

    def get_compiler(self, *_args: Any, **_kwargs: Any) -> SQLCompiler:
        compiler: Any = copy(self.compiled)
        compiler.connection, compiler.as_sql = connections[DEFAULT_DB_ALIAS], lambda: self.statement
        return cast(SQLCompiler, compiler)
