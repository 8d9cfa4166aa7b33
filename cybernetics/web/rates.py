"""Counts each token's requests by the minute: in Redis for all processes, and in this one while there is none."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import cache

import redis
from django.conf import settings
from django.utils.translation import gettext as _

from cybernetics.errors import TooFast

logger = logging.getLogger(__name__)

WINDOW_SECONDS = 60
REDIS_SECONDS = 1.0
RETRY_REDIS_SECONDS = 5.0


class OverRate(TooFast):
    def __init__(self, retry_after: int) -> None:
        super().__init__(
            _("This token is over the limit of %(limit)s requests a minute. Try again in %(seconds)s s.")
            % {"limit": f"{settings.API_RATE:,}", "seconds": retry_after}
        )
        self.headers = {"Retry-After": str(retry_after)}


@cache
def impatient_redis(url: str) -> redis.Redis:
    """For callers that would rather go without an answer than wait for one."""
    return redis.Redis.from_url(url, socket_timeout=REDIS_SECONDS, socket_connect_timeout=REDIS_SECONDS, retry=None)


class Limiter:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._window, self._counts = 0.0, Counter[int]()
        self._redis_resumes = 0.0

    def admit(self, token_id: int) -> None:
        if not settings.API_RATE:
            return
        window, elapsed = divmod(self._clock(), WINDOW_SECONDS)
        if max(self._count_here(token_id, window), self._count_in_redis(token_id, window)) > settings.API_RATE:
            raise OverRate(math.ceil(WINDOW_SECONDS - elapsed))

    def _count_here(self, token_id: int, window: float) -> int:
        with self._lock:
            if window != self._window:
                self._window, self._counts = window, Counter()
            self._counts[token_id] += 1
            return self._counts[token_id]

    def _count_in_redis(self, token_id: int, window: float) -> int:
        if not settings.REDIS_URL or self._clock() < self._redis_resumes:
            return 0
        name = f"cybernetics:rate:{token_id}:{window:.0f}"
        try:
            with impatient_redis(settings.REDIS_URL).pipeline() as pipeline:
                pipeline.incr(name)
                pipeline.expire(name, 2 * WINDOW_SECONDS)
                return int(pipeline.execute()[0])
        except redis.RedisError as error:
            self._redis_resumes = self._clock() + RETRY_REDIS_SECONDS
            logger.warning("Redis does not answer, so each process counts requests by itself: %s", error)
            return 0


limiter = Limiter()
