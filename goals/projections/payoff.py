"""Whether the work pays: what became of a year's goals, and what was spent. A goal and its revisions count as one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Any

from django.db.models import Count, DateField, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import TruncMonth
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics.access import Actor, boards_of
from cybernetics.config import settings_of
from cybernetics.errors import Invalid
from cybernetics.models import Event, Organisation
from goals import spending
from goals.models import AgentRun, Goal, Round
from goals.projections.shapes import Json, Shape

# The field that names a row. An agent or a model is that of a goal's first task agent.
GROUPS = {"board": "board", "agent": "outside", "model": "model"}
SPENT: dict[str, Any] = {
    "tokens": spending.SUMS["tokens"],
    "cents": Sum("usd") * 100,
    "minutes": Sum("seconds") / 60,
    "unpriced_requests": Sum("unpriced_requests"),
}


class Figures(Shape):
    key: str | None = None
    """A board's id, an agent ("" is the built-in one) or a model. Null in a total, and where no task agent worked."""
    name: str = ""
    started: int = 0
    met_in_round_one: int = 0
    merged: int = 0
    sent_back: int = 0
    changed_tests: int = 0
    tokens: int = 0
    minutes: int = 0
    usd: float
    usd_per_merged: float | None
    unpriced_requests: int = 0


class Period(Shape):
    month: date | None
    """Its first day, or null for the whole year."""
    rows: list[Figures]
    total: Figures


class MonthlyBudget(Shape):
    unit: str
    limit: float
    used: float | None
    """Null if there are boards that the reader does not see."""
    is_spent: bool


class Payoff(Shape):
    year: int
    by: str
    budgets: list[MonthlyBudget]
    periods: list[Period]
    """The whole year, and then its months, the latest first."""


def payoff_of(actor: Actor, organisation: Organisation, by: str, year: str | None) -> Payoff:
    """A goal counts in the month in which it started, and money in the month in which it was spent."""
    this_year = timezone.localdate().year
    if year not in (None, *map(str, range(2000, this_year + 1))):
        raise Invalid(_("The year must be between 2000 and %(year)s.") % {"year": this_year})
    if by not in GROUPS:
        raise Invalid(_("Usage is by board, agent or model."))
    boards = dict(boards_of(actor).filter(organisation=organisation).values_list("pk", "title"))
    names = boards if by == "board" else {"": _("Built-in"), None: _("The conversation, and goals not begun")}
    chosen = int(year or this_year)
    sums: dict[date | None, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row in _rows(list(boards), by, chosen):
        month, key = row.pop("month"), row.pop("key")
        sums[month][key].update(row)
        sums[None][key].update(row)
    periods = [_period(month, sums[month], names) for month in (None, *sorted(filter(None, sums), reverse=True))]
    budgets = _budgets(organisation, sees_all=organisation.boards.count() == len(boards))
    return Payoff(year=chosen, by=by, budgets=budgets, periods=periods)


def _rows(boards: list[str], by: str, year: int) -> Iterator[Json]:
    """Yields whole numbers to add up, each set with its `month` and `key`."""
    goals = Goal.objects.filter(board__in=boards, parent=None, imported=False, created_at__year=year)
    yield from _grouped(goals, by, "lineage", "created_at").annotate(**_outcomes())
    runs = AgentRun.objects.filter(board__in=boards, started_at__year=year)
    carried: dict[tuple[date, str], float] = defaultdict(float)
    for row in _grouped(runs, by, "round__goal__lineage", "started_at").annotate(**SPENT):
        for name in SPENT:
            # What rounding leaves goes to the month's next row, so that the rows add up to the rounded total.
            exact = row[name] + carried[row["month"], name]
            row[name] = math.floor(round(exact, 6) + 0.5)
            carried[row["month"], name] = exact - row[name]
        yield row


def _grouped(rows: QuerySet[Any], by: str, lineage: str, time: str) -> Any:
    tasks = AgentRun.objects.filter(round__goal__lineage=OuterRef(lineage), agent=AgentRun.Agent.TASK).exclude(model="")
    key = F("board") if by == "board" else Subquery(tasks.values(GROUPS[by])[:1])
    return rows.values(key=key, month=TruncMonth(time, output_field=DateField())).order_by("key")


def _outcomes() -> dict[str, Count]:
    """Counts the first goals of lineages, by what became of them and their revisions."""
    lineage = Goal.objects.filter(lineage=OuterRef("lineage"))
    events = Event.objects.filter(goal_id__in=Goal.objects.filter(lineage=OuterRef(OuterRef("lineage"))).values("pk"))
    # Before every goal had a copy, work that was done in the workspace itself had no merge to record.
    in_place = lineage.filter(confirmed_at__isnull=False, changed_files=True, lineage__delivery=None)
    first_rounds = Round.objects.filter(goal=OuterRef("pk"), number=1, state=Round.State.SETTLED, failed="")
    conditions = {
        "met_in_round_one": Exists(first_rounds.filter(verdict__met=True)),
        "merged": Exists(events.filter(type__in=("goal.merged", "delivery.merged"))) | Exists(in_place),
        "sent_back": Exists(events.filter(Q(type="goal.sent_back") | Q(type="feedback.received", actor_kind="forge"))),
        "changed_tests": Exists(lineage.filter(rounds__harness__needsPermission=True)),
    }
    return {"started": Count("pk")} | {name: Count("pk", filter=Q(met)) for name, met in conditions.items()}


def _period(month: date | None, sums: dict[str, Counter[str]], names: dict[Any, str]) -> Period:
    rows = [_figures(counted, key=key, name=names.get(key, key)) for key, counted in sums.items()]
    rows.sort(key=lambda row: (-row.usd, -row.tokens, row.name))
    return Period(month=month, rows=rows, total=_figures(sum(sums.values(), Counter())))


def _figures(sums: Counter[str], **named: str | None) -> Figures:
    each = round(sums["cents"] / sums["merged"]) / 100 if sums["merged"] else None
    return Figures.model_validate({**sums, **named, "usd": sums["cents"] / 100, "usd_per_merged": each})


def _budgets(organisation: Organisation, *, sees_all: bool) -> list[MonthlyBudget]:
    """Every board spends from them, so whether one is spent never depends on who asks."""
    limits = spending.monthly_budget(settings_of(organisation.pk)).model_dump(exclude_none=True)
    used = vars(spending.spent(spending.runs_this_month(organisation.pk)))
    return [
        MonthlyBudget(unit=unit, limit=limit, used=used[unit] if sees_all else None, is_spent=used[unit] >= limit)
        for unit, limit in limits.items()
    ]
