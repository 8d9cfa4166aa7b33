"""How long to wait before asking again, and when to stop."""

import random

from cybernetics.llm.providers.failures import Failure

FAULT_RETRIES = 3  # server errors, dropped connections and timeouts
RATE_LIMIT_RETRIES = 6
FIRST_DELAY_SECONDS = 0.5  # doubles each time, unless the provider names a delay
LONGEST_WAIT_SECONDS = 120.0  # all the delays of one call together


class Retries:
    """The patience of one call."""

    def __init__(self) -> None:
        self._count = 0
        self._waited = 0.0

    def delay_after(self, failure: Failure) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        allowed = RATE_LIMIT_RETRIES if failure.rate_limited else FAULT_RETRIES
        if not failure.passing or self._count >= allowed:
            return None
        # The jitter keeps calls that failed together from coming back together.
        delay: float = failure.retry_after or FIRST_DELAY_SECONDS * 2**self._count * random.uniform(0.75, 1.25)
        self._count += 1
        self._waited += delay
        return delay if self._waited <= LONGEST_WAIT_SECONDS else None
