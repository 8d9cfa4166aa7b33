import json
from itertools import count, pairwise

import pytest

from goals.agents.transcript import CLEARED
from goals.models import Step
from tests.support.driving import write
from tests.support.model_server import call, calls, fail
from tests.support.scripts import report

WINDOW = 12_000


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr("goals.agents.transcript.LARGEST_WINDOW", WINDOW)


def page(number, lines=40):
    return "".join(f"page {number} line {line} {'word ' * 12}\n" for line in range(lines))


def one_by_one(answers):
    """By the count of requests, since a shortened history no longer tells the step."""
    remaining = iter(answers)
    return lambda request: next(remaining, report())


def rewritten_prefixes(requests):
    return sum(later.turns[: len(earlier.turns)] != earlier.turns for earlier, later in pairwise(requests))


def stored(kind):
    return [json.dumps(step.data) for step in Step.objects.filter(kind=kind, run__agent="task")]


def test_old_output_is_cleared_rarely_and_stays_in_the_transcript(desk, model):
    desk.put({f"{number}.txt": page(number) for number in range(20)})
    model.task = one_by_one(call("read", path=f"{number}.txt") for number in range(20))
    assert desk.run()["status"] == "met"
    asked = model.asked("task")
    assert asked[-1].results[0] == CLEARED
    assert max(len(request.text) for request in asked) < WINDOW * 4
    assert 1 <= rewritten_prefixes(asked) == len(stored("cleared")) <= 4
    assert len({(request.system, json.dumps(request.schemas)) for request in asked}) == 1
    assert all(f"page {number} line 39" in result for number, result in enumerate(stored("result")[:20]))
    assert not model.asked("summary")


def test_what_cannot_be_cleared_is_summarised_and_the_objective_survives(desk, model):
    model.task = one_by_one(write(f"{number}.txt", page(number)) for number in range(14))
    goal = desk.run(objective="Write the pages.")
    assert goal["status"] == "met"
    opening = model.asked("task")[-1].user_texts[0]
    assert "Write the pages." in opening
    assert "A summary." in opening
    assert len(stored("reply")) == 15
    assert goal["usage"]["requests"] == len(model.requests)


def test_output_that_the_model_has_not_seen_yet_is_kept(desk, model):
    desk.put({f"{number}.txt": page(number) for number in range(12)})
    reads = [call("read", path=f"{number}.txt") for number in range(12)]
    model.task = one_by_one(calls(*reads[start : start + 3]) for start in range(0, 12, 3))
    desk.run()
    assert stored("cleared") or stored("summary")
    for index, request in enumerate(model.asked("task")[1:]):
        assert f"page {3 * index} line 39" in request.text


def test_a_provider_with_a_smaller_window_than_assumed(desk, model):
    desk.put({f"{number}.txt": page(number) for number in range(8)})
    numbers = count()

    def script(request):
        if len(request.text) > 14_000:
            return fail(400, "This model's maximum context length is 4096 tokens.")
        return call("read", path=f"{number}.txt") if (number := next(numbers)) < 8 else report()

    model.task = script
    assert desk.run()["status"] == "met"
    assert sum(len(request.text) > 14_000 for request in model.asked("task")) in (1, 2)
