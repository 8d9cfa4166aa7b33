"""What the home page says of a period: what landed, what is running, and what it cost."""

from datetime import datetime, timedelta

from django.db.models import Case, F, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Coalesce

from cybernetics.models import Board
from goals.models import AgentRun, Goal, Status, WorkspaceChange
from goals.projections import standing
from goals.projections.goals import as_rows
from goals.projections.paging import page_of
from goals.projections.shapes import Json
from goals.projections.standing import Place

ROWS = 20
PERIODS = {"day": timedelta(days=1), "week": timedelta(days=7), "month": timedelta(days=30)}


def news_of(boards: QuerySet[Board], since: datetime) -> Json:
    """Returns the latest goals that `landed`, were `dropped` or are `running`, with their counts, and the `cost`."""
    goals = Goal.objects.filter(board__in=boards.filter(archived_at=None))
    merges = WorkspaceChange.objects.filter(goal=OuterRef("pk"), kind=WorkspaceChange.Kind.MERGE).order_by("-pk")
    # Confirming is not landing: a pull request is merged later, and ordinary work has landed before.
    ended_at = Case(
        When(status=Status.CANCELLED, then="updated_at"),
        When(lineage__delivery__state__gt="", then="lineage__delivery__changed_at"),
        default=Coalesce(Subquery(merges.values("created_at")[:1]), "updated_at"),
    )
    touched = goals.filter(Q(updated_at__gte=since) | Q(lineage__delivery__changed_at__gte=since))
    ended = touched.alias(now_in=standing.PLACE).annotate(at=ended_at).filter(at__gte=since).order_by("-at")
    has_landed = Q(now_in__in=[Place.LANDED, Place.MERGED])
    was_dropped = Q(status=Status.CANCELLED) | Q(status=Status.CONFIRMED, now_in__in=[Place.CLOSED, Place.DELETED])
    landed, running = ended.filter(has_landed), goals.filter(standing.RUNNING)
    runs = AgentRun.objects.filter(board__in=boards, started_at__gte=since)
    tokens = Sum(F("input_tokens") + F("output_tokens"), default=0)
    return {
        "landed": page_of(as_rows(landed), 1, ROWS),
        "dropped": page_of(as_rows(ended.filter(was_dropped, ~has_landed)), 1, ROWS),
        "running": page_of(as_rows(running), 1, ROWS),
        "counts": {"landed": landed.count(), "running": running.count()},
        "cost": runs.aggregate(usd=Sum("usd", default=0.0), tokens=tokens, unpriced=Sum("unpriced_requests")),
    }
