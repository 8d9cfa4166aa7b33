from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet, Sum

from goals.models import AgentRun
from goals.projections.shapes import Spending, Usage

COUNTED = ("requests", "input_tokens", "output_tokens", "cache_read_tokens", "usd", "unpriced_requests", "seconds")


def usage_of(runs: Iterable[AgentRun]) -> Usage:
    """For runs that are already loaded."""
    rows = [
        {"agent": run.agent, "outside": run.outside, **{f"total_{name}": getattr(run, name) for name in COUNTED}}
        for run in runs
    ]
    return _usage(rows)


def summed_usage(runs: QuerySet[AgentRun]) -> Usage:
    """For any number of runs: the database adds them up."""
    sums = {f"total_{name}": Sum(name) for name in COUNTED}
    return _usage([dict(row) for row in runs.order_by().values("agent", "outside").annotate(**sums)])


def _usage(rows: list[dict[str, Any]]) -> Usage:
    return {**_spending(rows), "roles": _by("agent", rows), "agents": _by("outside", rows)}


def _by(field: str, rows: list[dict[str, Any]]) -> dict[str, Spending]:
    names = dict.fromkeys(row[field] for row in rows if row[field])
    return {name: _spending([row for row in rows if row[field] == name]) for name in names}


def _spending(rows: list[dict[str, Any]]) -> Spending:
    total = {name: sum(row[f"total_{name}"] for row in rows) for name in COUNTED}
    return {
        "requests": int(total["requests"]),
        "inputTokens": int(total["input_tokens"]),
        "outputTokens": int(total["output_tokens"]),
        "cacheReadTokens": int(total["cache_read_tokens"]),
        "tokens": int(total["input_tokens"] + total["output_tokens"]),
        "usd": None if total["unpriced_requests"] else round(total["usd"], 6),
        "seconds": round(total["seconds"], 3),
    }
