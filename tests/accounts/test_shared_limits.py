"""Processes that share a Redis share their count of failed sign-ins."""

from tests.support.services import Redis

GUESS = """
from django.test import Client

for _ in range(3):
    page = Client(HTTP_HOST="localhost").post("/accounts/login/", {"login": "member", "password": "wrong"})
    print("limited" if "Too many failed" in page.text else "wrong")
"""


def test_guesses_are_counted_across_processes(installation):
    with Redis(durable=False) as broker:
        installation.variables["REDIS_URL"] = broker.url
        first, second = (installation.command("shell", "-v0", "-c", GUESS).stdout.split() for _ in range(2))

    assert (first, second) == (["wrong"] * 3, ["wrong", "wrong", "limited"])
