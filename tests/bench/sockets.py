"""From a commit in one process to 200 sockets on `serve`, against a bare `group_send` to the same sockets."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

from channels.layers import get_channel_layer
from websockets.asyncio.client import connect

from cybernetics import background
from cybernetics.access import TERMINAL
from cybernetics.audit import live, locked, record
from tests.bench.figures import ratio
from tests.bench.people import Member

SOCKETS = 200
REPEATS = 60


def commit(board):
    """Gives the moment just before the commit."""
    with locked(board):
        record(board, "bench.measured", {}, actor=TERMINAL)
        return time.perf_counter()


def bare_send(board):
    start = time.perf_counter()
    message = {"type": "event", "chain": board.chain_id, "seq": 1, "event": "bench.measured", "goalId": ""}
    background.wait_for(get_channel_layer().group_send(live.board_group(board.pk), message))
    return start


async def arrival(socket, kind="event"):
    while json.loads(await socket.recv())["type"] != kind:
        pass
    return time.perf_counter()


async def delays(url, cookie, board):
    address = f"{url.replace('http', 'ws', 1)}/ws/boards/{board.pk}/"
    sockets = []
    for _ in range(SOCKETS):
        sockets.append(await connect(address, origin=url, additional_headers={"Cookie": cookie}, proxy=None))
        await arrival(sockets[-1], "hello")
    found = {commit: [], bare_send: []}
    with ThreadPoolExecutor(1) as thread:
        for send in [commit, bare_send] * REPEATS:
            sending = asyncio.wrap_future(thread.submit(send, board))
            start, *arrivals = await asyncio.wait_for(asyncio.gather(sending, *map(arrival, sockets)), 30)
            found[send] += [(at - start) * 1000 for at in arrivals]
    await asyncio.gather(*(socket.close() for socket in sockets))
    return found.values()


def measure(installation):
    member = Member(installation)
    board = member.new_board()
    installation.serve()
    both = asyncio.run(delays(installation.url, member.cookie, board))
    yield ratio("commit to 200 sockets against group_send, p95", *(quantiles(each, n=20)[-1] for each in both), limit=3)
