"""The Celery app. A message only says "look at this row", and may be lost or doubled."""

import logging

from celery import Celery
from django.db import transaction

from cybernetics.jobs.lanes import Key, Lane

logger = logging.getLogger(__name__)

app = Celery("cybernetics", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Without this, a worker in a thread looks its tasks up in another app and silently runs nothing.
app.set_default()

lanes: dict[str, Lane] = {}


def task(name: str, lane: Lane) -> None:
    """Registers the lane under the name that `enqueue` takes. The task returns at once, so no message waits."""

    def hint(key: Key) -> None:
        lane.hint(key)

    lanes[name] = lane
    app.task(name=name, shared=False)(hint)


def enqueue(task: str, key: Key) -> None:
    transaction.on_commit(lambda: _send(task, key))


def _send(task: str, key: Key) -> None:
    try:
        app.send_task(task, args=[key], retry=False, ignore_result=True)
    except Exception as error:
        logger.warning("The broker did not take %s(%s), so a worker will find it by looking: %s", task, key, error)
