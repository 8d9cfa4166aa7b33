"""A streamed call through the gateway, beside the same call made directly.

The payer is a round's own, so each call reads the settings, tests the budget and stores its cost.
"""

import tracemalloc
from contextlib import contextmanager

import httpx2
from django.conf import settings

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.organisations import local_organisation
from goals.actions.start import create_goal
from goals.agents.transcript import Transcript
from goals.executors.outside import Account
from goals.inputs import GoalInput
from goals.rounds.context import RoundContext
from goals.rounds.runner import claim
from tests.agents.serving import serving
from tests.bench.figures import in_turn, milliseconds, ratio

HISTORY = [{"role": "user", "content": "The plan for this week is written down and agreed.\n" * 2000}]


def measure(installation):

    with _account() as account, serving(account) as gateway, httpx2.Client(trust_env=False, timeout=120) as client:

        def stream(url, text=""):
            body = {
                "model": "streaming",
                "stream": True,
                "messages": [*HISTORY, {"role": "user", "content": text or "Go"}],
            }
            with client.stream(
                "POST", f"{url}/chat/completions", json=body, headers={"x-api-key": gateway.token}
            ) as answer:
                return sum(map(len, answer.raise_for_status().iter_bytes()))

        through, direct = (
            lambda url=url: milliseconds(stream, url) for url in (f"{gateway.url}/v1", installation.model.url)
        )
        yield ratio("a one-second stream, through the gateway", *in_turn(through, direct, repeats=7), limit=1.1)
        peaks = {}
        for words in (2_000, 20_000):
            tracemalloc.start()
            size = stream(f"{gateway.url}/v1", f"Words: {words}")
            peaks[size] = tracemalloc.get_traced_memory()[1] / 1024
            tracemalloc.stop()
        short, long = peaks
        yield ratio(
            f"peak memory, {long >> 20} MB streamed against {short >> 20} MB", peaks[long], peaks[short], 1.5, "KB"
        )


@contextmanager
def _account():

    settings.DEFAULT_MODEL = "openai/streaming"
    board = create_board(local_organisation(), "Gateway", actor=TERMINAL)
    round = create_goal(board, GoalInput(title="Stream"), actor=TERMINAL, in_terminal=True)
    with claim(round.pk, in_terminal=True) as lease:
        run = round.runs.create(board=board, agent="task")
        yield Account(Transcript(RoundContext(lease), run, None), most_requests=1000)
