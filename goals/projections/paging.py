"""Two ways to show part of a long list. Neither counts it, since a count costs as much as the list is long."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from django.db.models import Model, QuerySet

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    items: list[Row]
    number: int
    has_next: bool


@dataclass(frozen=True)
class Feed(Generic[Row]):
    """The end of a list that only grows, oldest first."""

    items: list[Row]
    has_earlier: bool = False
    continues: bool = False
    """The items go on from what the reader already has, instead of replacing it."""


def page_of(rows: QuerySet[Row], number: int, size: int) -> Page[Row]:
    number = max(number, 1)
    found = list(rows[(number - 1) * size : number * size + 1])
    return Page(found[:size], number, has_next=len(found) > size)


def feed_of(rows: QuerySet[Row], size: int, *, after: int = 0, before: int = 0) -> Feed[Row]:
    """A reader who has missed more than `size` rows starts again from the newest."""
    rows = rows.filter(pk__lt=before) if before else rows.filter(pk__gt=after)
    found = list(rows.order_by("-pk")[: size + 1])
    overflows = len(found) > size
    return Feed(found[:size][::-1], has_earlier=overflows, continues=bool(after) and not overflows)
