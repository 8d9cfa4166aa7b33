"""Carries the queue's messages between processes, with Celery on Redis."""

import logging
from collections.abc import Callable, Mapping

from celery import Celery

from cybernetics.jobs.lanes import Key, Lane

logger = logging.getLogger(__name__)

app = Celery("cybernetics", fixups=[])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Without this, a worker in a thread looks its tasks up in another app and silently runs nothing.
app.set_default()


def send(task: str, key: Key) -> None:
    try:
        app.send_task(task, args=[key], retry=False, ignore_result=True)
    except Exception as error:
        logger.warning("The broker did not take %s(%s), so a worker will find it by looking: %s", task, key, error)


def listener(name: str, lanes: Mapping[str, Lane]) -> Callable[[], None]:
    """It runs for good. Each task returns at once, so no message waits."""
    for task, lane in lanes.items():
        app.task(name=task, shared=False)(_hinting(lane))
    quiet = {"without_heartbeat": True, "without_mingle": True, "without_gossip": True}
    worker = app.WorkController(hostname=name, pool_cls="solo", prefetch_multiplier=64, **quiet)
    return lambda: worker.start()


def _hinting(lane: Lane) -> Callable[[Key], None]:
    def hint(key: Key) -> None:
        lane.hint(key)

    return hint
