"""Routines as the API, MCP and the board's page show them."""

from datetime import datetime
from itertools import islice
from typing import Self

from django.db.models import Prefetch, QuerySet
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from cybernetics.access import Actor, Right, rights_of
from goals.models import Routine, RoutineRun
from goals.projections.shapes import Json, OrNull, Shape, source
from goals.routines.schedule import in_words, times_after

NEXT_TIMES = 3


class RunJson(Shape):
    at: datetime
    outcome: str
    """`checking`, `passed`, `started`, `skipped` or `failed`."""
    goal_id: str | None
    called_by: OrNull
    detail: OrNull
    """Why it was skipped or failed, or which check failed."""


class RoutineJson(Shape):
    id: str
    board_id: str
    owner: str = source("owner", "username")
    title: str
    objective: str | None = None
    brief: str | None = None
    subgoal: str | None = None
    checks: list[str] = []
    protect: list[str] = []
    may_change: list[str] = []
    depth: str | None = None
    executor: str | None = None
    agent: str | None = None
    role: str | None = None
    isolated: bool | None = None
    budget: Json | None = None
    hidden_checks: list[Json] | SkipJsonSchema[None] = Field(None, exclude_if=lambda checks: checks is None)
    """For people only, and not in a list."""
    cron: OrNull
    timezone: str = source("zone")
    schedule: str
    """In words."""
    watch: bool
    enabled: bool
    stopped_because: OrNull
    """`owner` or `archived`, where it was not paused by hand."""
    next_at: datetime | None
    next_times: list[datetime]
    runs: list[RunJson]
    """Newest first. A list has only the latest few."""

    @classmethod
    def read(cls, routine: Routine, reader: Actor | None = None) -> Self:
        """The hidden checks are left out unless there is a `reader` who may see them."""
        sees_hidden = reader and Right.READ_HIDDEN in rights_of(reader, routine.board)
        return cls.of(
            routine,
            **routine.arguments,
            hidden_checks=routine.hidden_checks if sees_hidden else None,
            schedule=in_words(routine.cron),
            next_times=next_times(routine),
            runs=list(getattr(routine, "latest_runs", routine.runs.defer("note"))),
        )


def listed(routines: QuerySet[Routine], runs: int = 10) -> QuerySet[Routine]:
    """Returns the routines as a list needs them, each with that many `latest_runs`."""
    latest = Prefetch("runs", RoutineRun.objects.defer("note")[:runs], to_attr="latest_runs")
    return routines.defer("hidden_checks").select_related("owner").prefetch_related(latest)


def next_times(routine: Routine) -> list[datetime]:
    if routine.next_at is None:
        return []
    return [routine.next_at, *islice(times_after(routine.cron, routine.zone, routine.next_at), NEXT_TIMES - 1)]
