"""The audit page at 1,000,000 events against 100,000, and the server's memory during an export."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import psutil
from django.db import connection, transaction

from cybernetics.models import Chain
from goals.models import Goal, Lineage
from tests.bench.cluster import megabytes
from tests.bench.figures import Figure, in_turn, milliseconds, ratio
from tests.bench.people import Member

REPEATS = 15
STALL_SECONDS = 10
EXPORTED_BYTES = 20_000_000
START = datetime(2020, 1, 1, tzinfo=UTC)
INSERT = """INSERT INTO cybernetics_event (chain_id, seq, organisation_id, board_id, goal_id, at, type, actor_kind,
    actor_name, actor_token, payload, salt, digest, version, hash)
    VALUES (%s, %s, %s, %s, %s, %s, %s, 'person', %s, '', '{"after": {"status": "met"}}', '', '', 1, '')"""


class Auditor(Member):
    def __init__(self, installation, events):
        super().__init__(installation, slug := f"events-{events}", "admin")
        self.address, board = f"/orgs/{slug}/audit/", self.new_board()
        lineage = Lineage.objects.create(board=board)
        goal = Goal.objects.create(id=f"{slug}-3", board=board, lineage=lineage, status="paused")
        fill(board, slug, events)
        early = Chain.objects.get(pk=board.pk).events.get(seq=500).pk
        self.filters = {
            "no filter": {},
            "a board": {"board": board.pk},
            "a goal": {"goal": goal.pk},
            "a rare type": {"type": "rare.type"},
            "a rare actor on a board": {"board": board.pk, "actor": "rare"},
            "an early day": {"since": "2020-01-02", "until": "2020-01-02"},
            "a deep page": {"before": early, "until": "2030-01-01"},
        }

    def load(self, name):
        assert self.browser.get(self.address, params=self.filters[name]).text.count('class="audit-row"') == 50


def fill(board, slug, events):
    """The hashes are not real, and no list or export reads them."""
    stored_time = connection.ops.adapt_datetimefield_value

    def row(seq):
        at = stored_time(START + timedelta(minutes=seq))
        type, actor = ("rare.type", "rare") if seq < 100 else (f"type.{seq % 20}", f"user{seq % 30}")
        return board.pk, seq, board.organisation_id, board.pk, f"{slug}-{seq // 100}", at, type, actor

    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(INSERT, map(row, range(2, events + 1)))
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")  # as autovacuum would
    Chain.objects.filter(pk=board.pk).update(length=events)


def growth_in_export(auditor, server):
    peak = idle = megabytes([server])
    with auditor.browser.stream("GET", f"{auditor.address}export.jsonl") as download:
        time.sleep(STALL_SECONDS)
        for _chunk in download.raise_for_status().iter_bytes(1 << 20):
            peak = max(peak, megabytes([server]))
            if download.num_bytes_downloaded > EXPORTED_BYTES:
                break
    return peak - idle


def measure(installation):
    auditors = [Auditor(installation, events) for events in (1_000_000, 100_000)]
    server = psutil.Process(installation.serve().pid)
    for name in auditors[0].filters:
        times = in_turn(*(partial(milliseconds, each.load, name) for each in auditors), repeats=REPEATS)
        yield ratio(f"audit page, {name}", *times, limit=1.5)
    yield Figure("the server's growth while an export stalls, MB", growth_in_export(auditors[0], server))
