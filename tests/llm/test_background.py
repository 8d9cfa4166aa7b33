import asyncio
import threading

import pytest

from cybernetics import background
from cybernetics.errors import Interrupted


async def broken():
    raise TimeoutError("of its own")


def test_a_result_or_an_error_reaches_the_caller():
    assert background.wait_for(asyncio.sleep(0, "result")) == "result"
    with pytest.raises(TimeoutError, match="of its own"):
        background.wait_for(broken())


def test_interrupted_work_is_cancelled():
    started, ended = threading.Event(), threading.Event()

    async def endless():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            ended.set()

    with pytest.raises(Interrupted):
        background.wait_for(endless(), alive=lambda: not started.is_set(), poll_seconds=0.01)
    assert ended.wait(10)


def test_a_failure_that_nobody_waits_for_is_logged(caplog):
    logged = threading.Event()
    background.submit(broken()).add_done_callback(lambda future: logged.set())
    assert logged.wait(10)
    assert "of its own" in caplog.text
