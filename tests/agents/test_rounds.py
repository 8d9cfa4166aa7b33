"""Rounds whose task step is done by the small agent in program.py."""

import io
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils.datastructures import MultiValueDict

from cybernetics.access import TERMINAL
from cybernetics.models import Event, OutsideAgent
from gate.acp.actions import register_agent
from gate.actions import set_variable, update_environment
from gate.sandbox import Backend
from goals.models import AgentRun, Goal, Round, Step
from goals.pages.forms import RevisionForm
from goals.sweep import wake_waiting
from tests.proof.projects import SOLVE, UNITTEST
from tests.repositories.origins import Following, Origin
from tests.support.driving import changed, ok, refused
from tests.support.model_server import call, fail, in_turn, say
from tests.support.scripts import exam, steps

pytestmark = [pytest.mark.once, pytest.mark.processes]


def shell(command):
    return call("shell", command=command)


def its_requests(model):
    return [request for request in model.requests if "shell" in request.tools]


def is_running(word):
    def command(path):
        try:
            return path.read_bytes()
        except OSError:
            return b""

    return any(word.encode() in command(path) for path in Path("/proc").glob("[0-9]*/cmdline"))


def test_its_last_message_can_ask_and_name_what_is_undone(desk, model, mine):
    model.task = steps(say("I began.\n- LEFT UNDONE: the index\n\n**QUESTION:** Teal,\nor red?"))
    goal = desk.run(agent="mine")
    assert (goal["paused"], model.asked("verify")) == ({"reason": "human-input", "note": "Teal,\nor red?"}, [])
    assert goal["rounds"][0]["report"]["nextStepThoughts"] == ["the index"]


def test_its_last_message_can_give_the_commit_message(team, model, mine):
    origin = Origin(team.root / "origin", {"notes.txt": "one\n"})
    model.task = steps(shell("touch new"), say("Done.\n<commitMessage>feat: add a file</commitMessage>"))
    goal = Following(team, url=str(origin.folder), deliverOn="met").run(agent="mine")
    assert "<commitMessage>" in "".join(its_requests(model)[0].user_texts)
    assert goal["rounds"][0]["report"]["summary"] == "Done."
    assert origin.git("log", "-1", "--format=%s", goal["delivery"]["branch"]) == "feat: add a file"


def test_a_check_catches_its_claim_and_its_session_goes_on_in_the_next_round(desk, model, mine):
    desk.configure(taskAgent="mine", axioms=["Write in English."])
    desk.put({"AGENTS.md": "End each line with a full stop."})
    set_variable(desk.board, "PASSWORD", "the-boards-secret", secret=True, actor=TERMINAL)
    first = steps(shell("env; echo wrong > notes.txt").saying("I begin."), say("All done."))
    second = steps(shell("echo right > notes.txt"), say("Now it is."))
    model.task = lambda request: (second if "Round 2" in request.text else first)(request)
    goal = desk.run(executor="persistent", checks=["grep right notes.txt"])

    assert (goal["status"], goal["agent"]) == ("met", "mine")
    assert [(each["agent"], each["report"]["summary"], each["checks"][0]["pass"]) for each in goal["rounds"]] == [
        ("mine", "All done.", False),
        ("mine", "Now it is.", True),
    ]
    asked = its_requests(model)
    assert [request.step for request in asked] == [0, 1, 2, 3]
    assert {(each.model, each.headers["Authorization"]) for each in asked} == {("scripted", f"Bearer {model.KEY}")}
    assert all(words in asked[0].text for words in ("Write the notes", "grep right", "in English", "full stop"))
    assert "submit_report" not in asked[-1].text
    assert (goal["usage"]["agents"]["mine"]["requests"], goal["usage"]["agents"]["mine"]["tokens"]) == (4, 480)
    run = AgentRun.objects.filter(outside="mine").first()
    assert [step.kind for step in run.steps.all()] == ["user", "user", "reply", "started", "result", "reply"]
    for seen in (run.steps.get(kind="result").data["content"], asked[1].results[0]):
        assert "OPENAI_API_KEY=gateway-" in seen
        assert "the-boards-secret" not in seen
    assert "Spent by mine (included)" in desk.team.member.web.get(f"/goals/{goal['goalId']}/").content.decode()


def test_a_secret_in_an_ignored_dotenv_file_is_masked_for_it_too(desk, model, mine):
    desk.put({".gitignore": ".env\n", ".env": "API_KEY=sk_live_4242\n"})
    model.task = steps(shell("cat .env"), say("Seen."))
    desk.run(agent="mine", depth="quick")
    assert its_requests(model)[-1].results == ["API_KEY=[masked]\n"]
    assert "sk_live" not in str(list(Step.objects.values()))


def test_the_gateway_is_only_in_its_sandbox_even_with_the_network_and_a_quick_round_cannot_write(desk, model, mine):
    update_environment(desk.board, network=True, actor=TERMINAL)
    own_network = Path("/proc/self/ns/net").readlink()
    asks_for_a_file = call("shell", act="ask_client('fs/read_text_file', path='/etc/hostname')['error']['code']")
    looks = shell(f"readlink /proc/self/ns/net; touch new; grep -c {model.KEY[:-1]}[y] /proc/self/environ")
    model.task = steps(looks, asks_for_a_file, say("Seen."))
    goal = desk.run(agent="mine", depth="quick")
    seen, code = its_requests(model)[-1].results
    assert (goal["status"], desk.has("new"), code) == ("met", False, "-32601")
    assert seen.startswith("net:[")
    assert seen.endswith("Read-only file system\n0\n")
    assert str(own_network) not in seen


def test_a_spent_budget_and_an_outage_each_suspend_it_and_it_goes_on_in_its_session(desk, model, mine):
    outage = [fail(503, f"Down for {model.KEY}")] * 4
    model.task = in_turn(shell("echo once >> notes.txt"), *outage, say("Done."))
    goal = desk.run(agent="mine", budget={"tokens": 100})
    assert (goal["paused"]["reason"], goal["rounds"][0]["state"], len(model.requests)) == ("budget", "suspended", 1)

    goal = desk.act(goal, "budget", tokens=10_000)
    assert (goal["rounds"][0]["state"], "Down for [key]" in goal["waitsFor"]) == ("waiting", True)
    Round.objects.update(resume_at=None)
    wake_waiting(Round.objects.all())
    goal = desk.settled(goal)
    assert (goal["status"], len(goal["rounds"]), desk.text("notes.txt")) == ("met", 1, "once\n")
    last = its_requests(model)[-1]
    assert (last.step, last.text.count("<objective>"), "was interrupted" in last.user_texts[-1]) == (1, 1, True)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (
            "(print('Out of luck', file=sys.stderr), os._exit(3))",
            "exited with code 3 before it had finished.\nThe end of its standard error:\nOut of luck",
        ),
        ("print('Hello there', flush=True)", "printed what is not a JSON-RPC message:\nHello there"),
        ("[say('more ') for _ in range(10**9)]", "flooded its output"),
        ("print('x' * 20_000_000)", "flooded its output, with a line of over 16 MB"),
        ("[print('x' * 9999, file=sys.stderr) for _ in range(10**9)]", "flooded its standard error"),
        ("(send(id=[1], result={}), sys.stdin.read())", "gave an answer with an id that none of our requests has"),
        ("__import__('time').sleep(600)", "said nothing and called no model"),
    ],
    ids=["exits", "not JSON", "many lines", "one long line", "standard error", "bad id", "hangs"],
)
def test_one_that_misbehaves_fails_clearly_and_leaves_nothing_but_its_edits(desk, model, mine, monkeypatch, act, cause):
    monkeypatch.setattr("gate.acp.session.MOST_MESSAGES", 500)
    marker = f"600.{id(desk)}"
    desk.put({"kept.txt": "kept"})

    def misbehave(request):
        if request.step == 0:
            return shell(f"echo new > new.txt; echo bad > kept.txt; setsid sleep {marker} >&- 2>&- &")
        if "sleep" in act:
            monkeypatch.setattr("gate.acp.session.SILENT_SECONDS", 0.5)
        return call("shell", act=act)

    model.task = misbehave
    goal = desk.run(agent="mine", protect=["kept.txt"])
    [round] = goal["rounds"]
    assert (goal["status"], f"The outside agent mine {cause}" in round["failed"]) == ("failed", True), round["failed"]
    assert (changed(round), desk.text("kept.txt"), is_running(marker)) == ({"new.txt": "added"}, "kept", False)
    assert Step.objects.filter(kind="result").count() == Step.objects.filter(kind="started").count()


def test_a_providers_refusal_is_no_report(desk, model, mine):
    OutsideAgent.objects.update(variables={"SHRUGS": "1"})
    model.task = lambda request: fail(400, "Not with these tools")
    goal = desk.run(agent="mine", depth="quick")
    assert (goal["status"], "Not with these tools" in goal["rounds"][0]["failed"]) == ("failed", True)


def test_one_that_cannot_load_its_session_is_told_its_steps_and_words_before_a_call_are_no_report(desk, model, mine):
    OutsideAgent.objects.update(variables={"FORGETS": "1"})
    halves = call(
        "shell", act="say(chr(0xD83D)) or say(chr(0xDE00)) or update('tool_call', toolCallId='b', title='Go')"
    )
    model.task = in_turn(shell("echo $((6 * 7))").saying("I count."), halves, say(""))
    goal = desk.act(desk.run(agent="mine", depth="quick", budget={"tokens": 100}), "budget", tokens=10_000)
    again = its_requests(model)[1]
    assert again.step == 0
    assert 'You said: I count.\nYou called: execute {"command": "echo $((6 * 7))"}\nResult: 42' in again.user_texts[0]
    assert goal["rounds"][0]["report"]["done"] is False
    assert any("😀" in str(step.data) for step in Step.objects.filter(kind="reply"))


def test_cancel_ends_one_that_ignores_it(desk, model, mine):
    marker = f"600.{id(desk)}"

    def cancel_meanwhile(request):
        if request.step == 0:
            return shell("echo new > new.txt")
        Round.objects.update(stop_requested=True)
        connection.close()
        return shell(f"sleep {marker}")

    model.task = cancel_meanwhile
    [round] = desk.run(agent="mine")["rounds"]
    assert (round["decision"]["reason"], changed(round), is_running(marker)) == (
        "cancelled",
        {"new.txt": "added"},
        False,
    )


def test_choosing_an_agent(desk, model, mine, monkeypatch):
    assert "Those that exist: mine." in refused(desk.tool("start", title="Notes", agent="other"), 422)
    assert "taskAgent: there is no" in refused(desk.team.admin.api.patch("/orgs/team/config", taskAgent="other"), 422)
    desk.configure(taskAgent="mine")
    ours = desk.run(agent="")
    assert (ours["agent"], ours["usage"]["agents"]) == ("", {})
    ok(desk.tool("revise", goalId=ours["goalId"], reason="A second opinion", agent="mine"))
    assert Goal.objects.get(parent=ours["goalId"]).rounds.get().agent == "mine"
    page = desk.team.member.web.get(f"/boards/{desk.board.pk}/").content.decode()
    assert ('<option value="mine">' in page, ">Default: mine<" in page) == (True, True)
    desk.team.member.web.post(f"/boards/{desk.board.pk}/goals/", {"title": "By form", "agent": "-"})
    assert Goal.objects.get(title="By form").agent == ""

    register_agent("claude", command="true", actor=TERMINAL)
    assert "claude speaks Anthropic Messages" in refused(desk.tool("start", title="Notes", agent="claude"), 409)
    monkeypatch.setattr("gate.acp.presets.detect_backend", lambda: Backend.LANDLOCK)
    assert "install bubblewrap" in refused(desk.tool("start", title="Notes"), 409)


def test_removing_one_names_its_unfinished_goals_and_the_form_gives_them_another(desk, model, mine):
    model.task = lambda request: fail(400, "No")
    goal = desk.run(agent="mine")["goalId"]
    call_command("addagent", "mine", "--remove", stdout=io.StringIO(), stderr=(warned := io.StringIO()))
    assert goal in warned.getvalue()
    form = RevisionForm(Goal.objects.get(), [])
    assert '<option value="mine" selected>mine (removed: choose another)<' in str(form["agent"])
    assert "Default" not in str(form)
    posted = {name: value for name, value in form.initial.items() if value != []} | {
        "agent": "-",
        "reason": "It is gone",
    }
    assert RevisionForm(Goal.objects.get(), [], posted, MultiValueDict()).given().agent == ""


def test_registering_and_trying(desk, model, mine, tmp_path, monkeypatch):
    def run(*arguments):
        call_command(*arguments, stdout=io.StringIO())

    installed = tmp_path / "node_modules" / "opencode-ai" / "opencode"
    installed.parent.mkdir(parents=True)
    installed.write_text('#!/bin/sh\necho "No $1 for $COLOUR" >&2; exit 2')
    installed.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(installed.parent))
        run("addagent", "opencode", "--env", "COLOUR=red")
        for arguments, words in [
            (["codex"], "codex-acp is not on PATH"),
            (["other"], "Give a --command"),
            (["other", "--command", "x\udcff"], "--command: it has a byte that is not UTF-8"),
            (["other", "--command", "x", "--env", "A=\udcff"], "--env: it has a byte that is not UTF-8"),
            (["other", "--command", "./agent acp"], "give ./agent by its full path"),
            (["other", "--command", "x", "--path", "/"], "no sandbox may see"),
            (["other", "--command", "x", "--env", "OPENAI_API_KEY=real"], "leads to the gateway"),
        ]:
            with pytest.raises(CommandError, match=words):
                run("addagent", *arguments)
    assert "red" not in Event.objects.filter(type="agent.registered").last().payload.replace("registered", "")

    url = f"/admin/cybernetics/outsideagent/{mine.pk}/test/"
    assert "mine starts" in desk.team.admin.web.post(url, follow=True).content.decode()
    assert desk.team.member.web.post(url, follow=True).status_code == 403
    with pytest.raises(CommandError):
        call_command("doctor", stdout=(printed := io.StringIO()))
    assert "ok    agents    team: mine starts. For this task model it gets OPENAI_BASE_URL" in printed.getvalue()
    assert (
        "exited with code 2 before it had finished.\nThe end of its standard error:\nNo acp for red"
        in printed.getvalue()
    )
    assert model.asked("task") == []

    desk.configure(taskAgent="mine")
    run("addagent", "opencode", "--remove")
    with pytest.raises(CommandError, match="taskAgent of team"):
        run("addagent", "mine", "--remove")


@pytest.mark.processes
def test_its_work_is_examined_by_the_built_in_examiner(desk, model, mine):
    desk.configure(examine=True)
    desk.put(UNITTEST)
    model.task = steps(shell(SOLVE), say("Mended."))
    model.exam = steps(exam("python3 -m unittest test_exam", {"test_exam.py": UNITTEST["test_calc.py"]}))
    goal = desk.run(agent="mine", checks=["python3 -m unittest"])
    assert goal["proof"]["exam"]["outcome"] == "passed"
    assert "test_exam" not in str([request.body for request in its_requests(model)])
