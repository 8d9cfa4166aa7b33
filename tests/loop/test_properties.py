"""Random sequences of actions by a person and an agent, with rounds run at random moments."""

import random
from collections import Counter

import pytest

from cybernetics.audit.verify import first_break
from cybernetics.models import Chain, Event
from goals.models import Goal, Lineage, Proposal, Round
from goals.rounds.runner import work_on_round
from tests.support.model_server import call, fail
from tests.support.scripts import report, triage, verdict

STEPS = 120


def act(dice, team, board):
    api = dice.choice([team.member, team.agent]).api
    # By age, since ids are random and the sequence has to be the same each time.
    goal = dice.choice(list(Goal.objects.order_by("-created_at").values_list("pk", flat=True)[:4]) or ["none"])
    proposal = Proposal.objects.values_list("pk", flat=True).last() or 0
    options = {"depth": dice.choice(["full", "full", "quick"]), "isolated": dice.choice([None, False, True])}
    budget = {"tokens": dice.choice([200, 10**6])}
    change = dice.choice([{}, {"objective": f"Aim {dice.random()}"}, {"abortPrevious": True}])
    return dice.choice(
        [
            lambda: api.tool(board, "start", title="A goal", budget=budget, **options),
            lambda: api.tool(board, dice.choice(["start", "round", "collect"]), goalId=goal, waitSeconds=0),
            lambda: api.tool(board, "revise", goalId=goal, reason="Why not", **change),
            lambda: api.tool(board, "cancel", goalId=goal),
            lambda: api.post(f"/goals/{goal}/confirm"),
            lambda: api.post(f"/goals/{goal}/confirm"),
            lambda: api.post(f"/goals/{goal}/answer", text="Go on"),
            lambda: api.post(f"/goals/{goal}/budget", tokens=10**6),
            lambda: api.post(f"/goals/{goal}/{dice.choice(['recheck', 'resolve', 'discard', 'rounds/1/undo'])}"),
            lambda: api.post(f"/proposals/{proposal}", decision=dice.choice(["accept", "decline"])),
        ]
    )()


def hold():
    goals, open_rounds = (
        list(Goal.objects.all()),
        list(Round.objects.filter(state__in=Round.OPEN).select_related("goal")),
    )
    assert max(Counter(round.goal_id for round in open_rounds).values(), default=0) <= 1
    heads = Counter(goal.lineage_id for goal in goals if goal.status != "superseded")
    assert heads == dict.fromkeys(Lineage.objects.values_list("pk", flat=True), 1)
    active = {round.goal_id for round in open_rounds if round.state in Round.ACTIVE}
    assert all(goal.pk in active for goal in goals if goal.is_running)
    writing = Round.objects.filter(state="queued", depth="full", goal__lineage__isolated=False)
    assert writing.count() <= 1
    by_people = Event.objects.filter(type="goal.confirmed", actor_kind="person").values_list("goal_id", flat=True)
    assert {goal.pk for goal in goals if goal.confirmed_at or goal.status == "confirmed"} == set(by_people)


@pytest.mark.parametrize("seed", range(4))
def test_the_invariants_hold(team, board, model, work, seed):
    dice = random.Random(seed)
    write = lambda: call("write", path="a.txt", content=str(dice.random()))  # noqa: E731
    model.task = lambda request: report() if request.step else dice.choice([write(), write(), report(), fail(401)])
    model.verify = lambda request: verdict(dice.random() < 0.7, gaps=[f"Gap {dice.random()}"])
    model.triage = lambda request: triage(human=[{"step": "Ask"}] * (dice.random() < 0.3))
    statuses = Counter()
    for _ in range(STEPS):
        if dice.random() < 0.4 and (queued := list(Round.objects.filter(state="queued"))):
            work_on_round(dice.choice(queued).pk)
        else:
            statuses[act(dice, team, board).status_code] += 1
        hold()
    work()
    assert statuses[200] > 15
    assert set(statuses) <= {200, 403, 404, 409}
    assert not Round.objects.filter(state__in=Round.ACTIVE).exists()
    assert not Lineage.objects.filter(holds_turn=True).exists()
    assert not Round.objects.filter(failed__contains="internal error").exists()
    assert [first_break(chain) for chain in Chain.objects.all()] == [None] * 3
