"""What people do to their own account. An account spans organisations, so each of them records it."""

from typing import Any

from django.db import transaction

from cybernetics.access import Actor, organisations_of
from cybernetics.audit import record
from cybernetics.models import User


def record_for_account(user: User, type: str, data: dict[str, Any], *, actor: Actor) -> None:
    with transaction.atomic():
        # Always in the same order, since each record locks a chain.
        for organisation in organisations_of(Actor.person(user)).order_by("pk"):
            record(organisation, type, data, actor=actor)
