"""Shares the workers' places between organisations."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, QuerySet
from django.utils import timezone

from cybernetics.jobs import leases
from cybernetics.jobs.lanes import Key

ORGANISATION = "board__organisation_id"
PATIENCE = timedelta(seconds=2)
"""By then, any worker that has a free place would have taken the work."""
SLICE_SECONDS = 10.0
"""How long an organisation keeps its only place while another has none."""


class FairLine:
    """The line for places, of leased rows that have a `board`, a `state` and `queued_at`.

    `eligible(organisation_id)` gives an organisation's queued rows that may start, in their order.
    """

    def __init__(self, rows: QuerySet[Any], eligible: Callable[[int], QuerySet[Any]]) -> None:
        self.rows, self.eligible = rows, eligible

    def waiting(self, most: int) -> list[Key]:
        """Each place goes to the organisation that has the fewest, and among those to the one that waited longest."""
        queued = self.rows.filter(state="queued").order_by()
        organisations = list(queued.values_list(ORGANISATION, flat=True).distinct())
        held = self._places_held() if len(organisations) > 1 else Counter()
        line: list[tuple[int, datetime, Key]] = []
        for organisation in organisations:
            rows = self.eligible(organisation).values_list("queued_at", "pk")[:most]
            line += [(places, since, key) for places, (since, key) in enumerate(rows, held[organisation])]
        return [key for _places, _since, key in sorted(line)[:most]]

    def share(self, left_out: Key | None) -> None:
        """Asks an organisation with more than its share to hand a place over, since long work never frees one."""
        leases.giving_way[self.rows.model] = set() if left_out is None else self._in_the_way_of(left_out)

    def _in_the_way_of(self, key: Key) -> set[leases.Lease[Any]]:
        overdue = self.rows.filter(pk=key, state="queued", queued_at__lt=timezone.now() - PATIENCE)
        needy = overdue.values_list(ORGANISATION, flat=True).first()
        if needy is None:
            return set()
        held, here = self._places_held(), leases.held_here(self.rows.model)
        most = max((held[lease.board.organisation_id] for lease in here), default=0)
        richest = {lease for lease in here if held[lease.board.organisation_id] == most}
        if most > held[needy] + 1:
            return richest
        return set() if held[needy] else {lease for lease in richest if lease.age >= SLICE_SECONDS}

    def _places_held(self) -> Counter[int]:
        running = self.rows.filter(state="running").order_by()
        return Counter(dict(running.values_list(ORGANISATION).annotate(Count("pk"))))
