"""The geometry of the goal page's bar charts. `pages/goal/chart.html` draws it."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.translation import gettext as _

from goals.pages.text import money, short_number
from goals.projections.goal_view import Cost, Gap

WIDTH, FLOOR, TALLEST, WIDEST = 360, 92, 72, 36
MOST_LABELS = 10


@dataclass(frozen=True)
class Column:
    name: str
    value: str
    description: str
    parts: dict[str, float]
    """Amounts by the class that colours them, from the bottom up."""
    tone: str = ""


@dataclass(frozen=True)
class Bar:
    column: Column
    middle: int
    left: int
    width: int
    top: int
    boxes: list[tuple[str, int, int]]
    """Class, top and height."""
    labelled: bool


def gap_chart(gaps: Sequence[Gap]) -> list[Bar]:
    return _bars([_gap_column(gap) for gap in gaps])


def cost_chart(costs: Sequence[Cost]) -> list[Bar]:
    """In money if every round has a price, else in tokens."""
    priced = all(cost.usd is not None for cost in costs) and any(cost.usd for cost in costs)
    columns = []
    for cost in costs:
        value = money(cost.usd) if priced else short_number(cost.tokens)
        amounts = {"round": cost.round, "tokens": f"{cost.tokens:,}", "money": money(cost.usd)}
        description = _("Round %(round)s: %(tokens)s tokens, %(money)s.") % amounts
        columns.append(
            Column(str(cost.round), value, description, {"info": (cost.usd or 0) if priced else cost.tokens})
        )
    return _bars(columns)


def _gap_column(gap: Gap) -> Column:
    name = str(gap.round) if gap.round else _("Start")
    title = _("Round %(number)s") % {"number": gap.round} if gap.round else _("Baseline")
    if not gap.measured:
        return Column(name, "?", _("%(round)s: not verified.") % {"round": title}, {})
    if gap.met:
        return Column(name, "✓", _("%(round)s: met.") % {"round": title}, {}, "good")
    counts = {"round": title, "checks": gap.checks, "criteria": gap.criteria}
    description = _("%(round)s: failing checks %(checks)s, failing criteria %(criteria)s.") % counts
    # A round can be unmet with nothing to count, as when it touched a protected path. That must not read as zero.
    value = str(gap.checks + gap.criteria or ("✕" if gap.round else 0))
    return Column(name, value, description, {"bad": gap.checks, "warn": gap.criteria})


def _bars(columns: Sequence[Column]) -> list[Bar]:
    slot = WIDTH // max(len(columns), 4)
    width = min(WIDEST, slot * 2 // 3)
    scale = TALLEST / (max((sum(column.parts.values()) for column in columns), default=0) or 1)
    every = -(-len(columns) // MOST_LABELS)
    bars = []
    for index, column in enumerate(columns):
        top, boxes = FLOOR, []
        for tone, amount in column.parts.items():
            if amount:
                height = max(2, round(amount * scale))
                top -= height
                boxes.append((tone, top, height))
        middle = slot * index + slot // 2
        labelled = (len(columns) - 1 - index) % every == 0
        bars.append(Bar(column, middle, middle - width // 2, width, top, boxes, labelled))
    return bars
