"""Who is in each audience, and how a table's row is tried without changing the scene."""

from contextlib import contextmanager

from django.db import transaction

OPERATORS = {"operator"}
ADMINS = OPERATORS | {"admin"}
AUDITORS = ADMINS | {"reviewer"}
DECIDERS = ADMINS | {"member"}
DRIVERS = DECIDERS | {"token", "session agent", "prompted agent"}
READERS = DRIVERS | {"reviewer"}
SIGNED_IN = READERS | {"outsider"}
UNLISTED = {"unlisted": "member", "unlisted token": "token"}
"""A member who is not on the private board, and their agent's token. Away from it, each is like the other name."""


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def status_for(name, audience, status):
    """What is another organisation's does not exist."""
    return status if name in audience else 404 if name == "outsider" else 403


def status_for_unlisted(name, audience, status, *, on_the_board):
    return 404 if on_the_board else status_for(UNLISTED[name], audience, status)
