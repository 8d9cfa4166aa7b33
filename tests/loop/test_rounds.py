import json

import pytest

from goals.models import Step
from tests.support.driving import Driver, ok
from tests.support.model_server import call, calls, fail, in_turn, raw_call, say
from tests.support.scripts import report, runs, steps, triage, verdict, writes


def test_a_failing_check_drives_the_next_round(member, model, board, team):
    model.task = lambda request: writes("n.txt", "42" if "round 2" in request.text else "41")(request)
    goal = member.run(checks=["grep 42 n.txt || { echo wrong number; exit 3; }"])
    first, second = goal["rounds"]
    assert (first["verdict"]["met"], first["verdict"]["verifierMet"], first["checks"][0]["exitCode"]) == (
        False,
        True,
        3,
    )
    assert "wrong number" in first["decision"]["subgoal"]
    assert second["subgoal"] == first["decision"]["subgoal"]
    assert second["triage"]["skipped"]
    assert (goal["status"], goal["paused"]["reason"], goal["running"]) == ("met", "met", False)
    assert first["usage"]["roles"]["task"]["tokens"] == 240
    assert first["diff"]["files"][0]["path"] == "n.txt"

    confirmed = ok(team.colleague.api.post(f"/goals/{goal['goalId']}/confirm"))
    assert (confirmed["status"], confirmed["confirmed"]["by"], confirmed["warnings"]) == ("confirmed", "colleague", [])
    assert confirmed["confirmed"]["snapshot"]
    assert member.tool("start", goalId=goal["goalId"]).status_code == 409


def test_each_role_gets_its_own_context_and_no_more(member, model):
    member.say("CHATTER")
    model.task = steps(call("bash", command="echo PRIVATE-WORK"), report("THE-REPORT", nextStepThoughts=["THE-LEAD"]))
    model.verify = steps(call("bash", command="echo VERIFIER-WORK"), verdict(False, gaps=["THE-GAP"]))
    goal_id = ok(member.tool("round", title="T", objective="THE-AIM", brief="FIRST-BRIEF", waitSeconds=0))["goalId"]
    member.settled(goal_id)
    ok(member.tool("round", goalId=goal_id, brief="LATER-BRIEF", subgoal="A-SUBGOAL", waitSeconds=0))
    member.settled(goal_id)

    words = "CHATTER THE-AIM FIRST-BRIEF LATER-BRIEF A-SUBGOAL PRIVATE-WORK THE-REPORT THE-LEAD VERIFIER-WORK THE-GAP"
    opening = {role: [each for each in model.asked(role) if not each.step][-1] for role in ("task", "verify", "triage")}
    assert {role: [word for word in words.split() if word in each.text] for role, each in opening.items()} == {
        "task": ["THE-AIM", "LATER-BRIEF", "A-SUBGOAL", "THE-REPORT"],
        "verify": ["THE-AIM", "FIRST-BRIEF", "THE-REPORT"],
        "triage": ["THE-AIM", "THE-LEAD", "THE-GAP"],
    }
    six = ["bash", "edit", "glob", "grep", "read", "write"]
    assert sorted(opening["task"].tools) == sorted([*six, "submit_report"])
    assert sorted(opening["verify"].tools) == sorted([*six, "bash_on_base", "submit_verdict"])
    assert opening["triage"].tools == ["submit_triage"]


def test_models_see_the_documented_field_names(member, model):
    model.task = steps(report(nextStepThoughts=["more"]))
    member.run()
    schemas = {name: schema for request in model.requests for name, schema in request.schemas.items()}
    assert list(schemas["submit_report"]["properties"]) == [
        "summary",
        "done",
        "artifacts",
        "evidence",
        "nextStepThoughts",
        "question",
    ]
    fields = schemas["submit_verdict"]["properties"]
    assert list(fields) == ["met", "criteria", "gaps", "concerns", "goalItselfQuestionable"]
    assert list(fields["criteria"]["items"]["properties"]) == ["criterion", "pass", "evidence"]
    assert list(schemas["submit_triage"]["properties"]["human"]["items"]["properties"]) == [
        "step",
        "rationale",
        "question",
    ]


def test_the_verifier_cannot_repair_what_it_measures(member, model, board):
    model.verify = steps(call("write", path="fix.txt", content="x"), call("bash", command="cat fix.txt > b"), verdict())
    member.run()
    assert "Exit code 0" in model.asked("verify")[-1].results[1]
    assert list(board.workspace.iterdir()) == []


def test_a_failing_criterion_is_not_met(member, model, configure):
    configure(roundsPerSubgoal=1)
    model.verify = steps(verdict(True, criteria=[{"criterion": "Has a title", "pass": False}]))
    goal = member.run()
    assert goal["paused"]["reason"] == "round-cap"
    assert "Has a title" in goal["subgoal"]


def test_a_quick_round_reads_and_is_not_verified(member, model, board):
    attempts = calls(call("write", path="a.txt", content="x"), call("write", path="~/out.txt", content="handed"))
    model.task = steps(attempts, report(artifacts=["~/out.txt"]))
    goal = member.run(depth="quick")
    (round,) = goal["rounds"]
    assert (goal["status"], round["verdict"]["quick"], model.asked("verify")) == ("met", True, [])
    assert "read-only" in model.asked("task")[-1].results[0]
    assert list(board.workspace.iterdir()) == []
    assert member.api.get(f"/goals/{goal['goalId']}/rounds/1/artifacts/0").content == b"handed"


def test_an_unmet_quick_round_is_the_last(member, model):
    model.task = steps(report(done=False))
    goal = member.run(depth="quick")
    assert (goal["paused"]["reason"], goal["round"]) == ("round-cap", 1)


def test_quick_is_refused_once_files_changed(member, model):
    model.task = writes("a.txt")
    goal_id = member.run()["goalId"]
    for refused in (
        member.tool("start", goalId=goal_id, depth="quick"),
        member.tool("revise", goalId=goal_id, depth="quick", reason="r"),
    ):
        assert (refused.status_code, "changed files" in refused.json()["detail"]) == (409, True)


def test_round_runs_exactly_one_and_collect_repeats(member, model):
    model.verify = steps(verdict(False, gaps=["More"]))
    pending = ok(member.tool("round", title="T", waitSeconds=0))
    assert pending == {"goalId": pending["goalId"], "round": 1, "pending": True} == ok(member.tool("collect"))
    goal = member.settled(pending["goalId"])
    assert (goal["status"], goal["paused"]["reason"], goal["round"]) == ("paused", "stepped", 1)
    collected = ok(member.tool("collect"))
    assert collected == ok(member.tool("collect"))
    assert (collected["decision"]["action"], collected["result"]) == ("continue", goal["rounds"][0])


def test_an_answer_resumes_and_reaches_later_agents(member, model, team, board):
    model.verify = steps(verdict(False, gaps=["No colour"]))
    model.triage = steps(triage(human=[{"step": "Pick", "rationale": "Taste", "question": "Which colour?"}]))
    goal = member.run()
    assert goal["paused"] == {"reason": "human-input", "note": "Which colour?"}
    agent = Driver(team.agent, board)
    assert agent.tool("start", goalId=goal["goalId"]).status_code == 403
    ok(agent.tool("cancel", goalId=goal["goalId"]))
    assert agent.tool("start", goalId=goal["goalId"]).status_code == 403
    ok(member.tool("start", goalId=goal["goalId"]))
    member.settled(goal["goalId"])

    model.reset()
    ok(member.api.post(f"/goals/{goal['goalId']}/answer", text="Teal"))
    assert member.settled(goal["goalId"])["status"] == "met"
    ok(member.api.post(f"/goals/{goal['goalId']}/answer", text="Ochre after all"))
    member.settled(goal["goalId"])
    member.settled(ok(member.tool("revise", goalId=goal["goalId"], objective="Other", reason="r"))["goalId"])
    for role in ("task", "verify"):
        text = model.asked(role)[-1].text
        assert text.index("Which colour?") < text.index("Teal") < text.index("Ochre after all")


def test_rounds_add_up_along_a_lineage_until_a_person_answers(member, model, configure):
    configure(maxRounds=3, roundsPerSubgoal=2)
    model.verify = lambda request: verdict(False, gaps=[f"Gap {len(model.requests)}"])
    first = member.run()
    second = member.settled(ok(member.tool("revise", reason="Again"))["goalId"])
    assert (first["round"], second["round"], "maxRounds" in second["paused"]["note"]) == (2, 1, True)
    ok(member.api.post(f"/goals/{second['goalId']}/answer", text="Go on"))
    assert member.settled(second["goalId"])["round"] == 3


def test_a_deferred_item_becomes_a_goal_once(member, model):
    model.task = steps(report(nextStepThoughts=["Add an index"]))
    model.triage = steps(triage(defer=[{"step": "Add an index", "rationale": "Later"}]))
    goal_id = member.run()["goalId"]
    made = ok(member.api.post(f"/goals/{goal_id}/rounds/1/deferred/0"))
    assert (made["objective"], member.goal(goal_id)["deferred"][0]["goalId"]) == ("Add an index", made["goalId"])
    assert member.api.post(f"/goals/{goal_id}/rounds/1/deferred/0").status_code == 409


MISTAKES = [
    raw_call("write", '{"path": "a.txt", "content": '),
    raw_call("write", '{"path": "a.txt", "content": NaN}'),
    call("write", path="a.txt"),
    call("no such tool"),
    call("submit_report", done="perhaps"),
    fail(500, "Failed to parse input at pos 22: <tool_call>"),
    say("All done!"),
    say(""),
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_go_back_to_the_model_and_the_fourth_fails(member, model, board, mistake):
    model.task = in_turn(*[mistake] * 3, call("glob", pattern="*"), *[mistake] * 3, report())
    assert member.run()["status"] == "met"
    assert list(board.workspace.iterdir()) == []

    model.reset()
    model.task = in_turn(mistake)
    goal = member.run()
    assert (goal["status"], len(model.requests), goal["rounds"][0]["verdict"]) == ("failed", 4, None)
    assert "4 times in a row" in goal["rounds"][0]["failed"]


def test_odd_and_huge_output_is_stored_as_text(member, model):
    odd = r"printf 'a\0b'; printf 'héllo' | iconv -t UTF-16; head -c 50000000 /dev/zero | tr '\0' x; echo THE-END"
    model.task = runs(odd)
    goal = member.run(checks=[odd])
    result = model.asked("task")[-1].results[0]
    assert (goal["status"], "THE-END" in result, "\0" in result, len(result) < 50_000) == ("met", True, False, True)
    assert goal["rounds"][0]["checks"][0]["output"].endswith("THE-END\n")


def test_known_secrets_are_masked_before_they_are_stored_or_sent(member, model, board):
    (board.workspace / "key").write_text(model.KEY)
    model.task = steps(call("bash", command="cat key; cp key copy"), report(f"It is {model.KEY}"))
    goal = member.run(brief=f"Use {model.KEY}", checks=["cat key"])
    assert "[masked]" in model.asked("task")[-1].results[0]
    stored = [
        goal,
        member.items("events"),
        list(Step.objects.values_list("data")),
        [each.body for each in model.requests],
    ]
    assert model.KEY not in json.dumps(stored)
    assert model.KEY not in board.rounds.get().patch


def test_a_rate_limit_is_retried(member, model):
    model.task = in_turn(fail(429, headers={"retry-after-ms": "10"}), report())
    goal = member.run()
    assert (goal["status"], goal["rounds"][0]["fallbacks"]) == ("met", [])


def test_a_teammate_keeps_its_history_and_is_told_only_changes(member, model, configure):
    configure(executor="persistent")
    model.task = steps(call("bash", command="echo REMEMBERED"), say("I would rather not report."))
    model.verify = steps(verdict(False, gaps=["THE-GAP"]))
    goal = member.settled(ok(member.tool("round", title="T", objective="THE-AIM", waitSeconds=0))["goalId"])
    assert goal["memberName"]
    assert goal["rounds"][0]["report"]["done"] is False

    model.reset()
    ok(member.tool("round", brief="NEW-BRIEF", waitSeconds=0))
    again = member.settled(goal["goalId"])
    request = model.asked("task")[0]
    assert ("REMEMBERED" in request.text, "REMEMBERED" in model.asked("verify")[0].text) == (True, False)
    assert [word in request.user_texts[-1] for word in ("THE-GAP", "NEW-BRIEF", "THE-AIM")] == [True, True, False]
    assert all(change in request.user_texts[-1] for change in again["rounds"][1]["briefChanges"])
    assert again["memberName"] == goal["memberName"]
    assert "memberName" not in ok(member.api.post(f"/goals/{goal['goalId']}/confirm"))


def test_a_retired_teammate_is_not_brought_back(member, model):
    model.task = runs("echo REMEMBERED")
    goal_id = member.run(executor="persistent")["goalId"]
    ok(member.tool("cancel", goalId=goal_id))
    model.reset()
    ok(member.tool("start", goalId=goal_id))
    member.settled(goal_id)
    assert model.asked("task")[0].step == 0


def test_the_next_task_agent_is_told_that_a_round_was_undone(member, model):
    model.task = writes("a.txt")
    goal_id = member.run()["goalId"]
    ok(member.api.post(f"/goals/{goal_id}/rounds/1/undo"))
    ok(member.api.post(f"/goals/{goal_id}/answer", text="Another way"))
    member.settled(goal_id)
    assert "Round 1, since undone by a person" in model.asked("task")[-1].text
