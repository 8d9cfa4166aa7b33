"""Probes. They need no token, so they name what is wrong and leave the cause to the log."""

import logging
import tempfile
from collections.abc import Callable

from django.conf import settings
from django.db import connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from cybernetics.models import Chain
from cybernetics.web.rates import impatient_redis

logger = logging.getLogger(__name__)

DATABASE_SECONDS = 3


def healthz(request: HttpRequest) -> JsonResponse:
    """Says that the process is up."""
    return JsonResponse({"status": "ok"})


@never_cache
def readyz(request: HttpRequest) -> JsonResponse:
    """Says whether the process can reach all that it needs."""
    probes: dict[str, Callable[[], object]] = {"database": _database, "dataDirectory": _data_directory}
    if settings.REDIS_URL:
        probes["redis"] = lambda: impatient_redis(settings.REDIS_URL).ping()
    checks = dict.fromkeys(probes, "ok")
    for name, probe in probes.items():
        try:
            probe()
        except Exception as error:
            logger.warning("Not ready: %s: %s", name, error)
            checks[name] = "failed"
    ready = "failed" not in checks.values()
    return JsonResponse({"status": "ok" if ready else "failed", "checks": checks}, status=200 if ready else 503)


def _database() -> None:
    if pool := getattr(connection, "pool", None):
        # A query would wait far longer for a connection than a prober does for the reply.
        pool.open()
        pool.putconn(pool.getconn(DATABASE_SECONDS))
    Chain.objects.exists()


def _data_directory() -> None:
    with tempfile.TemporaryFile(dir=settings.HOME, buffering=0) as file:
        file.write(b"ready")
