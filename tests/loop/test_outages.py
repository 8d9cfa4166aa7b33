"""Rounds that wait for something other than a person, and go on by themselves."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from cybernetics.actions.providers import add_price
from goals.models import AgentRun, Round
from goals.sweep import sweep
from tests.support.driving import changed, does, ok, write
from tests.support.model_server import call, drop, fail, say
from tests.support.scripts import report, steps, verdict


def after_the_wait(desk, goal):
    Round.objects.filter(state="waiting").update(resume_at=timezone.now())
    sweep()
    return desk.settled(goal)


def began_ago(**time):
    round = Round.objects.get()
    since = (timezone.now() - timedelta(**time)).timestamp()
    Round.objects.update(progress=round.progress | {"outage_since": since})


@pytest.mark.parametrize("outage", [fail(529, "Overloaded"), fail(429, "Slow down", {"Retry-After": "60"}), drop()])
def test_an_outage_suspends_the_round_and_it_goes_on_from_its_last_step(desk, model, outage):
    model.task = steps(call("bash", command="echo once >> ledger"), outage)
    goal = desk.run()
    round = Round.objects.get()
    assert (goal["status"], round.state, round.lease_until) == ("running", "waiting", None)
    assert "provider, and will go on by itself" in goal["waitsFor"]
    page = desk.team.member.web.get(f"/goals/{goal['goalId']}/").text
    assert ("will go on by itself" in page, "request for approval" in page) == (True, False)

    asked = len(model.requests)
    sweep()
    assert (desk.settled(goal)["status"], len(model.requests)) == ("running", asked)

    model.task = does(call("bash", command="echo once >> ledger"))
    goal = after_the_wait(desk, goal)
    assert (goal["status"], goal["round"], desk.text("ledger")) == ("met", 1, "once\n")
    assert len(desk.events("round.outage")) == 1


def test_the_wait_grows_and_honours_the_providers_own(desk, model):
    def wait():
        return (Round.objects.get().resume_at - timezone.now()).total_seconds()

    model.task = steps(fail(503))
    goal = desk.run()
    assert wait() < 3
    began_ago(minutes=10)
    after_the_wait(desk, goal)
    assert 60 < wait() <= 150
    model.task = steps(fail(429, headers={"Retry-After": "600"}))
    after_the_wait(desk, goal)
    assert 500 < wait() <= 600


def test_it_fails_after_outage_minutes_with_its_edits_recorded(desk, model):
    desk.configure(outageMinutes=5)
    model.task = steps(write("a"), fail(529, "Overloaded"))
    goal = desk.run()
    desk.board.runs.get().steps.update(at=timezone.now() - timedelta(minutes=7))
    began_ago(minutes=6)
    goal = after_the_wait(desk, goal)
    assert goal["status"] == "failed"
    assert ("Overloaded" in goal["paused"]["note"], "outageMinutes" in goal["paused"]["note"]) == (True, True)
    assert changed(goal["rounds"][0]) == {"a": "added"}


def test_an_answer_in_between_starts_the_count_afresh(desk, model):
    model.task = steps(fail(529))
    goal = desk.run()
    began_ago(hours=2)
    model.task, model.verify = steps(report()), steps(fail(529))
    assert after_the_wait(desk, goal)["status"] == "running"
    assert len(desk.events("round.outage")) == 2


@pytest.mark.parametrize("status", [401, 402, 404])
def test_a_bad_key_no_credit_and_an_unknown_model_fail_at_once(desk, model, status):
    model.task = steps(fail(status))
    assert desk.run()["status"] == "failed"


def test_the_fallback_comes_first(desk, model):
    desk.configure(taskAgentModel="own")
    model.task = steps(fail(529))
    goal = desk.run()
    assert (goal["status"], len(goal["rounds"][0]["fallbacks"])) == ("running", 1)
    assert {request.model for request in model.requests} == {"own", "scripted"}


def test_it_can_be_cancelled_while_it_waits(desk, model):
    model.task = steps(write("a"), fail(529))
    goal = desk.drive("cancel", desk.run())
    assert (goal["status"], changed(goal["rounds"][0])) == ("cancelled", {"a": "added"})


def test_a_terminal_run_waits_too(installation, tmp_path):
    answers = iter([fail(429, headers={"Retry-After": "6"})])
    installation.model.task = lambda request: next(answers, report())
    (tmp_path / "project").mkdir()
    assert "is met" in installation.command("run", "Write", cwd=tmp_path / "project").stdout


def test_a_new_month_wakes_a_round(desk):
    desk.configure(monthlyBudgetTokens=240)
    desk.run()
    goal = desk.run()
    sweep()
    assert desk.settled(goal)["paused"]["reason"] == "budget"
    AgentRun.objects.update(started_at=timezone.now() - timedelta(days=32))
    sweep()
    assert desk.settled(goal)["status"] == "met"


def test_a_price_wakes_a_round(desk):
    goal = desk.queue()
    desk.configure(monthlyBudgetUsd=5)
    assert desk.settled(goal)["paused"]["reason"] == "budget"
    sweep()
    assert desk.events("round.resumed") == []
    rates = {"input": Decimal(1), "output": Decimal(1), "cache_read": None, "cache_write": None}
    add_price(desk.team.organisation, "openai/scripted", actor=desk.team.admin.actor, **rates)
    sweep()
    assert desk.settled(goal)["status"] == "met"


@pytest.mark.parametrize(
    ("trouble", "cause"), [(fail(401, "Revoked"), "Revoked"), (fail(529), "529"), (say("Hm"), "invalid")]
)
@pytest.mark.parametrize("met", [True, False])
def test_triage_is_only_advice(desk, model, trouble, cause, met):
    model.task, model.triage = does(nextStepThoughts=["More."]), steps(trouble)
    model.verify = steps(verdict(met))
    goal = desk.settled(ok(desk.tool("round", title="Write", waitSeconds=0)))
    assert goal["paused"]["reason"] == ("met" if met else "stepped")
    assert cause in goal["rounds"][0]["triage"]["skipped"]
