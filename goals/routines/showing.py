"""Routines as the API, MCP and the board's page show them."""

from datetime import datetime
from itertools import islice
from typing import NotRequired, cast

from django.db.models import Prefetch, QuerySet
from typing_extensions import TypedDict

from cybernetics.access import Actor, Right, rights_of
from goals.models import Routine, RoutineRun
from goals.projections.shapes import Json
from goals.routines.schedule import in_words, times_after

LISTED_RUNS = 10
NEXT_TIMES = 3


class RunJson(TypedDict):
    at: datetime
    outcome: str
    """`checking`, `passed`, `started`, `skipped` or `failed`."""
    goalId: str | None
    calledBy: str | None
    detail: str | None
    """Why it was skipped or failed, or which check failed."""


class RoutineJson(TypedDict):
    id: str
    boardId: str
    owner: str
    title: str
    objective: str | None
    brief: str | None
    subgoal: str | None
    checks: list[str]
    protect: list[str]
    mayChange: list[str]
    depth: str | None
    executor: str | None
    agent: str | None
    role: str | None
    isolated: bool | None
    budget: Json | None
    hiddenChecks: NotRequired[list[Json]]
    """For people only, and not in a list."""
    cron: str | None
    timezone: str
    schedule: str
    """In words."""
    watch: bool
    enabled: bool
    stoppedBecause: str | None
    """`owner` or `archived`, where it was not paused by hand."""
    nextAt: datetime | None
    nextTimes: list[datetime]
    runs: list[RunJson]
    """Newest first. A list has only the latest few."""


def listed(routines: QuerySet[Routine]) -> QuerySet[Routine]:
    """The routines as a list needs them, each with its `latest_runs`."""
    runs = Prefetch("runs", RoutineRun.objects.defer("note")[:LISTED_RUNS], to_attr="latest_runs")
    return routines.defer("hidden_checks").select_related("owner").prefetch_related(runs)


def next_times(routine: Routine) -> list[datetime]:
    if routine.next_at is None:
        return []
    return [routine.next_at, *islice(times_after(routine.cron, routine.zone, routine.next_at), NEXT_TIMES - 1)]


def routine_detail(routine: Routine, reader: Actor) -> RoutineJson:
    shown = routine_json(routine)
    if Right.READ_HIDDEN in rights_of(reader, routine.board):
        shown["hiddenChecks"] = routine.hidden_checks
    return shown


def routine_json(routine: Routine) -> RoutineJson:
    given = routine.arguments
    plain = ("title", "objective", "brief", "subgoal", "depth", "executor", "agent", "role", "isolated", "budget")
    shown = {
        "id": routine.pk,
        "boardId": routine.board_id,
        "owner": routine.owner.username,
        **{name: given.get(name) for name in plain},
        "checks": given.get("checks", []),
        "protect": given.get("protect", []),
        "mayChange": given.get("may_change", []),
        "cron": routine.cron or None,
        "timezone": routine.zone,
        "schedule": in_words(routine.cron),
        "watch": routine.watch,
        "enabled": routine.enabled,
        "stoppedBecause": routine.stopped_because or None,
        "nextAt": routine.next_at,
        "nextTimes": next_times(routine),
        "runs": [run_json(run) for run in getattr(routine, "latest_runs", routine.runs.defer("note"))],
    }
    return cast(RoutineJson, shown)


def run_json(run: RoutineRun) -> RunJson:
    return {
        "at": run.at,
        "outcome": run.outcome,
        "goalId": run.goal_id,
        "calledBy": run.called_by or None,
        "detail": run.detail or None,
    }
