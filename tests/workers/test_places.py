"""Who gets a worker's places."""

import threading

import pytest
from django.db import connection

from cybernetics.jobs import fairness
from cybernetics.jobs.lanes import Lane
from gate.workspace import environment_of
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Goal, Round
from goals.sweep import sweep
from goals.tasks import round_lane
from relay.models import WebhookDelivery
from relay.tasks import webhook_lane
from relay.webhooks import dispatch
from relay.webhooks.actions import add_webhook
from tests.support.installation import eventually
from tests.support.model_server import hang
from tests.support.scripts import steps
from tests.webhooks.receiver import Receiver
from tests.workers.helpers import Held, endless_unless_urgent, outsider_of, reaches


@pytest.fixture
def held(model, workers):
    model.task = Held()
    yield model.task
    model.task.release()


def start(driver, *names):
    return [driver.start(f"job-{name}", depth="quick") for name in names]


def states():
    return list(Round.objects.values_list("state", flat=True))


def test_a_worker_full_of_rounds_still_takes_turns(member, workers, held):
    goals = start(member, "a", "b", "c")
    workers.start(concurrency=2)
    eventually(lambda: len(held.arrived) == 2)

    member.send("Hello")

    eventually(lambda: member.items("messages")[-1]["text"] == "OK")
    assert states() == ["running", "running", "queued"]
    held.release()
    reaches("met", *goals)


def test_a_worker_full_of_rounds_still_sends_webhooks(team, member, workers, held):
    receiver = Receiver()
    add_webhook(team.organisation, actor=team.operator.actor, name="chat", url=receiver.url, allow_private=True)
    goals = start(member, "a", "b")
    workers.start(concurrency=1)
    workers.serve(webhook_lane(), 1)
    held.release("job-a")
    reaches("met", goals[0])
    eventually(lambda: len(held.arrived) == 2)

    dispatch.sweep()

    eventually(WebhookDelivery.objects.filter(state="delivered").exists)
    assert states() == ["settled", "running"]
    receiver.stop()


def test_a_free_place_goes_to_the_organisation_that_has_fewest(team, member, model):
    ours, theirs = start(member, "a", "b", "c", "d"), start(outsider_of(team), "e", "f")
    Round.objects.filter(goal=ours[0]).update(state="running")

    line = [Round.objects.get(pk=key).goal_id for key in round_lane().waiting(10)]

    assert line == [theirs[0], ours[1], theirs[1], ours[2], ours[3]]


@pytest.mark.parametrize("places", [1, 3])
def test_endless_rounds_give_way_to_another_organisation(team, member, model, workers, monkeypatch, places):
    monkeypatch.setattr(fairness, "SLICE_SECONDS", 0.5 if places == 1 else 600)
    model.task = endless_unless_urgent
    ours = start(member, *range(places + 1))
    workers.start(concurrency=places)
    eventually(lambda: states().count("running") == places)

    reaches("met", *start(outsider_of(team), "urgent"))

    eventually(lambda: states().count("running") == places)
    assert len(member.events("round.continued")) >= 1
    assert not Round.objects.filter(goal__in=ours, state="settled").exists()


def test_the_cap_holds_across_workers_and_in_order(member, configure, workers, held):
    configure(maxConcurrentRounds=2)
    goals = start(member, *range(5))
    lanes = [workers.start() for _ in range(3)]
    eventually(lambda: len(held.arrived) == 2)

    for finished in range(3):
        last = Round.objects.last()
        for lane in lanes:
            lane.work(last.pk)
        assert states() == ["settled"] * finished + ["running"] * 2 + ["queued"] * (3 - finished)
        assert "maxConcurrentRounds" in member.goal(last.goal_id)["waitsFor"]
        held.release(f"job-{finished}")
        eventually(lambda expected=finished + 3: len(held.arrived) == expected)

    assert held.arrived[2:] == ["job-2", "job-3", "job-4"]
    held.release()
    reaches("met", *goals)


def test_a_round_over_the_cap_says_so_though_no_worker_was_told_of_it(member, team, configure, workers, held):
    configure(maxConcurrentRounds=1)
    first, second = start(member, "a", "b")
    outsider = outsider_of(team)
    [uncapped] = start(outsider, "c")

    sweep()

    assert "waitsFor" not in member.goal(first) | outsider.goal(uncapped)
    assert "maxConcurrentRounds" in member.goal(second)["waitsFor"]
    held.release()
    workers.start()
    reaches("met", first, second)
    assert "waitsFor" not in member.goal(second)


def test_a_round_that_waits_for_the_database_holds_up_no_other(member, team, board, workers, monkeypatch):
    # Those that it held up would keep their connections, so on PostgreSQL it would never get one.
    waiting, served = threading.Event(), threading.Event()

    def slowly(asked):
        if asked == board:
            waiting.set()
            served.wait()
        return environment_of(asked)

    monkeypatch.setattr("goals.rounds.context.environment_of", slowly)
    [slow] = start(member, "slow")
    workers.start()
    try:
        eventually(waiting.is_set)
        reaches("met", *start(outsider_of(team), "other"))
    finally:
        served.set()
    reaches("met", slow)


@pytest.mark.processes
def test_two_hundred_waiting_rounds_hold_no_connection(team, board, model, workers, monkeypatch):
    monkeypatch.setattr("cybernetics.jobs.lanes.LOOK_SECONDS", 1.0)  # as in production: each look reads 200 rows
    model.task = steps(hang())
    for number in range(200):
        create_goal(board, GoalInput(title=f"job-{number}", depth="quick"), actor=team.member.actor, single=False)
    workers.start(concurrency=200)

    # On PostgreSQL the pool has eight connections, so one that a waiting round kept would stop the ninth.
    eventually(lambda: len(model.requests) == 200, seconds=180)

    assert states() == ["running"] * 200
    assert Goal.objects.filter(status="running").count() == 200


def test_a_lane_outlives_failures_of_its_work_and_of_its_looking(workers, caplog):
    looks, tries = [], []

    def waiting(most):
        looks.append(most)
        if len(looks) == 1:
            connection.cursor().execute("SELECT * FROM no_such_table")
        return [7] if len(tries) < 2 else []

    def work(key):
        tries.append(key)
        raise ValueError("It broke.")

    workers.serve(Lane(work, waiting), 1)

    eventually(lambda: tries == [7, 7])
    assert "Looking for work" in caplog.text
    assert "It broke." in caplog.text
