"""The audit page at 1,000,000 events against 100,000, and the server's memory during an export.

Run with `python -m tests.bench.audit`. It serves a scratch installation for real; set DATABASE_URL to an empty
database to measure PostgreSQL. Times are medians, and the target is a ratio of at most 1.5.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import django
import requests

os.environ["CYBERNETICS_HOME"] = (home := tempfile.TemporaryDirectory()).name
os.environ["DJANGO_SETTINGS_MODULE"] = "cybernetics.settings"
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection, transaction  # noqa: E402

from cybernetics.access import TERMINAL  # noqa: E402
from cybernetics.actions.boards import create_board  # noqa: E402
from cybernetics.actions.organisations import create_organisation  # noqa: E402
from cybernetics.models import Chain  # noqa: E402
from goals.models import Goal, Lineage  # noqa: E402

SIZES = {"small": 100_000, "large": 1_000_000}
START = datetime(2020, 1, 1, tzinfo=UTC)
INSERT = """INSERT INTO cybernetics_event (chain_id, seq, organisation_id, board_id, goal_id, at, type, actor_kind,
    actor_name, actor_token, payload, salt, digest, version, hash)
    VALUES (%s, %s, %s, %s, %s, %s, %s, 'person', %s, '', '{"after": {"status": "met"}}', '', '', 1, '')"""


def install(slug, size):
    """Returns the filters to time. The hashes are not real, and no list or export reads them."""
    board = create_board(create_organisation(slug, actor=TERMINAL), "Board", actor=TERMINAL)
    goal = Goal.objects.create(
        id=f"{slug}-3", board=board, lineage=Lineage.objects.create(board=board), status="paused"
    )
    at = connection.ops.adapt_datetimefield_value
    rows = (
        (
            *(
                board.pk,
                seq,
                board.organisation_id,
                board.pk,
                f"{slug}-{seq // 100}",
                at(START + timedelta(minutes=seq)),
            ),
            *(("rare.type", "rare") if seq < 100 else (f"type.{seq % 20}", f"user{seq % 30}")),
        )
        for seq in range(2, size + 1)
    )
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.executemany(INSERT, rows)
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")  # as autovacuum would
    Chain.objects.filter(pk=board.pk).update(length=size)
    early = Chain.objects.get(pk=board.pk).events.get(seq=500).pk
    return {
        "no filter": {},
        "board": {"board": board.pk},
        "goal": {"goal": goal.pk},
        "rare type": {"type": "rare.type"},
        "rare actor on a board": {"board": board.pk, "actor": "rare"},
        "an early day": {"since": "2020-01-02", "until": "2020-01-02"},
        "a deep page": {"before": early, "until": "2030-01-01"},
    }


def milliseconds(browser, url, filters):
    start = time.perf_counter()
    page = browser.get(url, params=filters)
    assert page.text.count('class="audit-row"') == 50
    return (time.perf_counter() - start) * 1000


def megabytes(server):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024


def measure(server, filters):
    link = next(found[0] for line in server.stdout if (found := re.search(r"http\S+/accounts/link/\S+", line)))
    base, browser = link.partition("/accounts/")[0], requests.Session()
    browser.get(link)
    for name in filters["small"]:
        runs = [[milliseconds(browser, f"{base}/orgs/{s}/audit/", filters[s][name]) for s in SIZES] for _ in range(15)]
        small, large = map(median, zip(*runs, strict=True))
        print(f"{name:<24} {small:6.1f} ms {large:6.1f} ms  ratio {large / small:.2f}")
    peak = idle = megabytes(server)
    with browser.get(f"{base}/orgs/large/audit/export.jsonl", stream=True) as download:
        time.sleep(20)
        size = 0
        for chunk in download.iter_content(1 << 20):
            size, peak = size + len(chunk), max(peak, megabytes(server))
    print(f"export of {size / 2**20:.0f} MB to a client that stalls for 20 s: memory from {idle:.0f} to {peak:.0f} MB")


if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    filters = {slug: install(slug, size) for slug, size in SIZES.items()}
    command = [Path(sys.executable).with_name("cybernetics"), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            measure(server, filters)
        finally:
            server.terminate()
            server.communicate()
