import json

import pytest
from django.db import connection

from cybernetics.audit import live
from goals.actions.messages import post_message
from goals.models import Goal, Step
from tests.support.driving import Driver, ok
from tests.support.model_server import call, fail, say
from tests.support.scripts import report, steps, triage, verdict, writes


def on_messages(*answers, notices=None):
    """The session agent's script for a person's message; a notice is only acknowledged, unless a test says more."""
    told = notices or steps(say("Noted."))
    return lambda request: (told if request.user_texts[-1].startswith("[Notice]") else steps(*answers))(request)


def said(messages):
    return [(message["kind"], message["text"]) for message in messages if message["kind"] != "notice"]


def test_a_message_becomes_a_goal_and_the_notice_is_reported(member, model, team, board):
    model.session = on_messages(call("cybernetics", title="Notes", brief="Write them"), say("Started."))
    model.task = steps(report("THE-REPORT"))
    Driver(team.colleague, board).send("Good morning")
    messages = member.say("Please write the notes")
    assert model.requests[0].user_texts == [
        "[Message from colleague]\nGood morning",
        "[Message from member]\nPlease write the notes",
    ]
    assert json.loads(model.requests[1].results[0])["pending"] is True
    assert [message["kind"] for message in messages] == ["person", "person", "agent", "notice", "agent"]
    assert "THE-REPORT" in model.asked("session")[-1].user_texts[-1]
    assert "Good morning" not in model.asked("task")[0].text
    assert member.events("goal.created")[0]["actor"] == {"kind": "agent", "name": "session agent"}


def test_a_notice_that_says_it_all_wakes_nobody_and_is_read_with_the_next_message(member, model):
    member.say("Hello")
    model.task = writes("notes.txt")
    goal = member.run()
    assert (member.items("messages")[-1]["kind"], len(model.asked("session"))) == ("notice", 1)
    member.say("How did it go?")
    member.say("Thanks")
    _hello, notice, *asked = model.asked("session")[-1].user_texts
    assert (f"({goal['goalId']}) is met" in notice, len(asked)) == (True, 2)


def test_a_reply_is_streamed(member, model, monkeypatch):
    pushed = []
    monkeypatch.setattr(live, "push", lambda group, message: pushed.append(message))
    model.session = steps(say("One two three four").paced(0.15))
    member.say("Count")
    drafts = [message["text"] for message in pushed if message["type"] == "draft"]
    assert len(drafts) > 1
    assert all("One two three four".startswith(draft) for draft in drafts)


def test_control_mode_is_the_override_or_else_the_organisations(member, model, board, configure):
    def active():
        member.say("Hello")
        return "ALL-GOALS MODE ACTIVE" in model.requests.pop().system

    assert not active()
    assert "is on (this board's override)" in member.say("/cybernetics on")[-1]["text"]
    assert (model.requests, active()) == ([], True)
    configure(allGoalsMode=True)
    member.say("/cybernetics off")
    assert not active()
    member.say("/cybernetics inherit")
    assert ("is on (inherited)" in member.say("/cybernetics status")[-1]["text"], active()) == (True, True)
    assert member.api.post(f"/boards/{board.pk}/messages", text="/cybernetics maybe").status_code == 422


def test_the_tools_name_and_the_guidance_follow_the_settings(member, model, configure):
    member.say("Hello")
    configure(toolName="delegate", implicitTrigger=False)
    model.session = steps(call("delegate", action="list"), say("None."))
    member.say("List them")
    first, last = model.requests[0], model.requests[-1]
    assert ("Sort what people write" in first.system, "Sort what people write" in last.system) == (True, False)
    assert ("cybernetics" in last.tools, last.results) == (False, ['{"board": []}'])


@pytest.mark.parametrize(
    ("control", "policy", "inserted"), [(True, "insert", True), (True, "queue", False), (False, "insert", False)]
)
def test_a_message_to_a_busy_agent_is_never_lost(member, model, team, board, configure, control, policy, inserted):
    configure(allGoalsMode=control, inputPolicy=policy)

    def session(request):
        if request.step:
            return say("Answered.")
        post_message(board, "MEANWHILE", actor=team.colleague.actor)
        connection.close()
        return call("glob", pattern="*")

    model.session = session
    member.say("First")
    assert ["MEANWHILE" in request.text for request in model.requests] == (
        [False, True] if inserted else [False, False, True]
    )


def test_a_question_ends_the_turn_and_a_message_answers_it(member, model, board):
    model.session = steps(call("ask_user_question", question="Which?", options=["This", "That"]))
    question = member.say("Do it")[-1]
    assert (question["kind"], question["options"], len(model.requests)) == ("question", ["This", "That"], 1)
    model.session = steps(say("That it is."))
    member.say("That")
    assert not board.messages.filter(waiting=True).exists()


def test_a_failed_turn_shows_its_cause_and_the_message_can_be_sent_again(member, model):
    model.session = steps(fail(401, "The key was revoked"))
    failure = member.say("Hello")[-1]
    assert (failure["kind"], "The key was revoked" in failure["text"]) == ("error", True)
    model.reset()
    assert said(member.say("Hello"))[-1] == ("agent", "OK")


def test_a_revision_that_a_person_asked_for_links_their_message(member, model):
    goal_id = member.run()["goalId"]
    model.session = on_messages(
        call("cybernetics", action="revise", goalId=goal_id, objective="New", reason="Asked"), say("Done.")
    )
    asked = member.send("No, the other thing")
    assert member.settled(goal_id)["revisions"][0]["messageId"] == asked["id"]


def test_a_turn_that_no_person_started_can_only_propose_and_cannot_resume(member, model):
    member.say("Hello")
    model.verify = steps(verdict(False, gaps=["No colour"]))
    model.triage = steps(triage(human=[{"step": "Pick", "question": "Which colour?"}]))
    goal_id = member.start()
    resume = call("cybernetics", action="start", goalId=goal_id)
    revise = call("cybernetics", action="revise", goalId=goal_id, reason="Mine")
    model.session = on_messages(resume, say("Passed on."), notices=steps(resume, revise, say("Which colour?")))
    assert member.settled(goal_id)["paused"]["reason"] == "human-input"
    member.run("Look", depth="quick")  # its report wakes the agent
    refused, proposed = model.asked("session")[-1].results
    assert ("waits for a person" in refused, "proposalId" in proposed) == (True, True)

    model.verify, model.session = steps(verdict()), on_messages(resume, say("Passed on."))
    member.say("Teal, please")
    goal = member.goal(goal_id)
    assert (goal["status"], [each["text"] for each in goal["amendments"]]) == ("met", ["Teal, please"])


def test_notices_cannot_keep_the_agent_starting_goals(member, model, configure):
    configure(roundsPerSubgoal=2)
    model.session = steps(call("cybernetics", action="start", title="Another", depth="quick"), say("Started."))
    member.say("Go")
    assert Goal.objects.count() == 1 + 2
    member.say("Go on")
    assert Goal.objects.count() == 2 * (1 + 2)


def test_a_long_conversation_is_compacted_for_the_model_and_kept_whole(member, model, board, monkeypatch):
    monkeypatch.setattr("cybernetics.providers.ASSUMED_CONTEXT_TOKENS", 8000)
    texts = [f"MESSAGE-{number} {'word ' * 500}".strip() for number in range(14)]
    for text in texts:
        messages = member.say(text)
    last = model.asked("session")[-1].text
    assert ("A summary." in last, "MESSAGE-0 " in last, "MESSAGE-13 " in last) == (True, False, True)
    assert "MESSAGE-0 " in model.asked("summary")[0].text
    assert [text for kind, text in said(messages) if kind == "person"] == texts
    assert Step.objects.filter(kind="user").count() == len(texts)


def test_a_board_where_nobody_writes_wakes_no_agent(member, model, board):
    member.run()
    assert ([each["kind"] for each in member.items("messages")], model.asked("session")) == (["notice"], [])
    assert ok(member.api.get(f"/boards/{board.pk}/usage"))["roles"].keys() == {"task", "verify"}
