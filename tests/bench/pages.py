"""Each page for a board of 10,000 goals against one of 1,000. The target for the board page is a ratio of at most 1.2.

Run with `python -m tests.bench.pages`. Figures are medians, and the two boards are timed in turn in one database.
"""

# ruff: noqa: E402

import os
import tempfile
import time
from statistics import median

import django

HOME = tempfile.TemporaryDirectory()
os.environ.update(
    CYBERNETICS_HOME=HOME.name, DJANGO_SETTINGS_MODULE="cybernetics.settings", DATABASE_URL="", REDIS_URL=""
)
django.setup()

from django.core.management import call_command
from django.test import Client

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.members import add_member
from cybernetics.actions.organisations import create_organisation
from tests.pages.crowd import crowd

TARGET = 1.2
REPEATS = 25
PAGES = {
    "board, Goals tab": "/boards/{board}/",
    "board, Control tab": "/boards/{board}/?tab=control",
    "board, filtered by status": "/boards/{board}/?status=met",
    "board, searched": "/boards/{board}/?q=nowhere",
    "goal": "/goals/{goal}/",
    "inbox": "/inbox/",
    "home": "/",
}


def crowded_board(goals):
    """In an organisation of its own. Returns a signed-in client, and the ids for the addresses."""
    slug = f"goals-{goals}"
    organisation = create_organisation(slug, actor=TERMINAL)
    user = add_member(organisation, slug, "member", actor=TERMINAL).user
    board = create_board(organisation, slug, actor=TERMINAL)
    last = crowd(board, user, goals)[-1]
    client = Client(SERVER_NAME="localhost")
    client.force_login(user)
    return client, {"board": board.pk, "goal": last.pk}


def milliseconds(client, address):
    start = time.perf_counter()
    assert client.get(address).status_code == 200
    return (time.perf_counter() - start) * 1000


def measure():
    boards = [crowded_board(1_000), crowded_board(10_000)]
    for name, address in PAGES.items():
        times = [[milliseconds(client, address.format(**ids)) for client, ids in boards] for _ in range(REPEATS)]
        small, large = map(median, zip(*times, strict=True))
        verdict = ("met" if large / small <= TARGET else "MISSED") if name.endswith("tab") else ""
        print(f"{name:28}{small:6.1f} ms at 1,000 {large:6.1f} ms at 10,000   ratio {large / small:.2f} {verdict}")


if __name__ == "__main__":
    with HOME:
        call_command("migrate", verbosity=0)
        measure()
