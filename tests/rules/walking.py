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


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def status_for(name, audience, status):
    """What is another organisation's does not exist."""
    return status if name in audience else 404 if name == "outsider" else 403
