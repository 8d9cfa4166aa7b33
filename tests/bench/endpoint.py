"""The scripted model, in a process of its own so that its work is counted for neither side.

The model's name chooses the script.
"""

import json
import re
import secrets
import time
from collections import deque
from multiprocessing import get_context

from tests.proof.projects import MENDED, UNITTEST
from tests.support.model_server import call, say
from tests.support.scripts import ScriptedModel, report, role_of, triage, verdict

FILES = ["notes.txt", "plan.txt"]
FILE_BYTES = 2048
STANDARD_CALLS = 8
SLOW_SECONDS = 10
ADD_A_TEST = "Add a test of your own."


def content():
    """Prose that is new in every line each time, so that each round has changes to snapshot."""
    lines = (
        f"Note {secrets.randbelow(10**6)}: the plan for this week is written down and agreed.\n" for _ in range(40)
    )
    return "".join(lines)[: FILE_BYTES - 1] + "\n"


def standard(request):
    answers = {
        "task": [
            *(call("write", path=path, content=content()) for path in FILES),
            *(call("read", path=path) for path in FILES),
            report(artifacts=FILES, nextStepThoughts=["Add an index."]),
        ],
        "verify": [call("read", path=FILES[0]), verdict()],
        "triage": [triage(defer=[{"step": "Add an index.", "rationale": "Not part of the objective."}])],
    }
    return answers[role_of(request)][request.step]


def slow(request):
    return standard(request).after(SLOW_SECONDS)


def asking(request):
    return call("bash", command="true", network=True, reason="It needs a package.")


def long_task(request):
    """Rewrites one file as often as the brief says. The count is in the file, since the history gets shortened."""
    written = [json.loads(made.arguments)["content"] for turn in request.turns for made in turn.calls]
    left = int(written[-1].split()[0]) - 1 if written else int(request.text.partition("Steps: ")[2].split()[0])
    return call("write", path=FILES[0], content=f"{left}\n{content()}") if left else report()


def mending(request):
    """Mends the project of tests/proof, and adds a test if the brief says so."""
    if role_of(request) != "task":
        return verdict()
    files = {"calc.py": MENDED} | ({"test_more.py": UNITTEST["test_calc.py"]} if ADD_A_TEST in request.text else {})
    return [*(call("write", path=path, content=text) for path, text in files.items()), report()][request.step]


def feature(request):
    """Adds the module that the goal names, with its test."""
    if role_of(request) != "task":
        return verdict()
    name = re.search(r"feature_\d+", request.text)[0]
    test = f"import unittest, {name}\nclass Feature(unittest.TestCase):\n    def test_double(self):\n"
    files = {
        f"{name}.py": "def double(number):\n    return number * 2\n",
        f"test_{name}.py": f"{test}        self.assertEqual({name}.double(3), 6)\n",
    }
    return [*(call("write", path=path, content=text) for path, text in files.items()), report()][request.step]


def clock(request):
    """Reports when it was asked, by the clock that all of a machine's processes share."""
    return report(summary=str(time.monotonic())) if role_of(request) == "task" else verdict()


def streaming(request):
    """For a second; or as fast as it can, as many long words as are asked for."""
    words = request.user_texts[-1].partition("Words: ")[2]
    return say(f"{'w' * 1000} " * int(words)) if words else say("word " * 47).paced(0.02)


def _serve(pipe):
    with ScriptedModel() as model:
        scripts = {
            "scripted": standard,
            "slow": slow,
            "asking": asking,
            "long": model.by_role,
            "streaming": streaming,
            "mending": mending,
            "feature": feature,
            "clock": clock,
        }
        model.task, model.requests = long_task, deque(maxlen=0)
        model.respond = lambda request: scripts[request.model](request)
        pipe.send(model.url)
        pipe.recv()


class Endpoint:
    def __enter__(self):
        context = get_context("spawn")
        self.pipe, its_end = context.Pipe()
        self.process = context.Process(target=_serve, args=[its_end])
        self.process.start()
        its_end.close()
        self.url = self.pipe.recv()
        return self

    def __exit__(self, *exception):
        self.pipe.send("stop")
        self.process.join()
