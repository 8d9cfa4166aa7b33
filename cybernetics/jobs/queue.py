"""The Celery app. A message only says "look at this row", and may be lost or doubled."""

import logging
from collections.abc import Callable
from typing import Any

from celery import Celery
from django.db import connection, transaction

logger = logging.getLogger(__name__)

app = Celery("cybernetics", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Without this, a worker in a thread looks its tasks up in another app and silently runs nothing.
app.set_default()


def task(name: str, work: Callable[[Any], None]) -> None:
    """Registers `work` under the name that `enqueue` takes."""

    def run(key: int | str) -> None:
        try:
            work(key)
        finally:
            connection.close()

    app.task(name=name, shared=False)(run)


def enqueue(task: str, key: int | str) -> None:
    transaction.on_commit(lambda: _send(task, key))


def _send(task: str, key: int | str) -> None:
    try:
        app.send_task(task, args=[key], retry=False, ignore_result=True)
    except Exception as error:
        logger.warning("The broker did not take %s(%s), so a sweep will: %s", task, key, error)
