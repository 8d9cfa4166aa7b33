"""Each scripted reply costs 100 tokens in and 20 out."""

from decimal import Decimal

import pytest

from cybernetics.actions.providers import add_price
from tests.support.driving import changed, does, ok, refused, write
from tests.support.scripts import writes


def endless(request):
    return write(f"file-{request.step}")


def set_price(desk):
    """A reply then costs 12 cents."""
    rates = {"input": Decimal(1000), "output": Decimal(1000), "cache_read": None, "cache_write": None}
    add_price(desk.team.organisation, "openai/scripted", actor=desk.team.admin.actor, **rates)


def assert_out_of(goal, words):
    assert goal["paused"]["reason"] == "budget"
    assert words in goal["paused"]["note"]
    assert goal["rounds"][-1]["state"] == "suspended"


@pytest.mark.parametrize(
    ("budget", "words", "calls"),
    [({"tokens": 300}, "300 tokens", 3), ({"usd": 0.2}, "$0.2 ", 2), ({"minutes": 1e-6}, "minutes", 1)],
)
def test_the_cap_is_tested_before_every_call(desk, model, budget, words, calls):
    set_price(desk)
    model.task = endless
    assert_out_of(desk.run(budget=budget), words)
    assert len(model.requests) == calls


def test_a_provider_that_reports_no_usage_still_spends(desk, model):
    model.task = lambda request: endless(request).without_usage()
    assert_out_of(desk.run(budget={"tokens": 100}), "100 tokens")
    assert len(model.requests) == 1


def test_a_goal_has_a_budget_by_default(desk):
    assert desk.run()["budget"] == {"tokens": 10_000_000, "usd": None, "minutes": 240}


@pytest.mark.parametrize(("tokens", "stage"), [(120, "task"), (360, "verify")])
def test_a_raised_budget_goes_on_from_the_last_step(desk, model, tokens, stage):
    model.task = does(write("a"), write("b"))
    goal = desk.run(budget={"tokens": tokens})
    assert goal["rounds"][0]["stage"] == stage
    assert f"has used {tokens} already" in refused(desk.post(goal, "budget", tokens=tokens - 1), 422)
    assert_out_of(desk.act(goal, "budget", minutes=500), "tokens")
    goal = desk.act(goal, "budget", tokens=1000)
    assert (goal["status"], goal["round"]) == ("met", 1)
    assert [request.step for request in model.asked("task")] == [0, 1, 2]
    assert changed(goal["rounds"][0]) == {"a": "added", "b": "added"}


def test_spending_adds_up_along_a_lineage(desk, model):
    model.task = endless
    first = desk.run(budget={"tokens": 240})
    second = desk.drive("revise", first, objective="Something else", reason="A change of mind.")
    assert_out_of(second, "240 tokens")
    assert len(model.requests) == 2
    model.task = does()
    assert desk.act(second, "budget", tokens=1000)["spent"]["tokens"] == 480
    assert desk.read(first)["status"] == "superseded"


def test_the_monthly_budget_spans_goals_and_raising_it_wakes_them(desk, model):
    desk.configure(monthlyBudgetTokens=240)
    assert desk.run()["status"] == "met"
    goal = desk.run()
    assert_out_of(goal, "organisation's monthly budget")
    assert "monthly" in refused(desk.post(goal, "answer", text="Go on."), 409)
    assert len(model.requests) == 2
    desk.configure(monthlyBudgetTokens=1000)
    assert desk.finish(goal)["status"] == "met"


def test_money_needs_a_price(desk, model):
    assert "price of openai/scripted" in refused(desk.api.tool(desk.board, "start", title="A", budget={"usd": 1}), 422)
    goal = desk.queue()
    desk.configure(monthlyBudgetUsd=5)
    assert_out_of(desk.finish(goal), "price of openai/scripted")
    assert not model.requests
    set_price(desk)
    assert desk.drive("start", goal)["status"] == "met"


def test_an_agent_cannot_give_a_goal_more_than_the_default(desk):
    assert refused(desk.team.agent.api.tool(desk.board, "start", title="A", budget={"tokens": 10**9}), 403)


def test_tokens_and_cost_by_role_round_goal_and_board(desk, model):
    set_price(desk)
    model.task = writes("a")
    desk.run()
    goal = desk.act(desk.run(), "answer", text="Again.")
    round, board = goal["rounds"][0]["usage"], ok(desk.api.get(f"/boards/{desk.board.pk}/usage"))
    usages = (round["roles"]["verify"], round["roles"]["task"], round, goal["usage"], board)
    spent = [(usage["tokens"], usage["usd"]) for usage in usages]
    assert spent == [(120, 0.12), (240, 0.24), (360, 0.36), (720, 0.72), (1080, 1.08)]
