"""Hidden checks catch what the visible ones cannot, and no agent learns more than that one failed."""

import json
import logging
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.apps import apps
from django.urls import reverse
from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.actions.redaction import redact
from cybernetics.asgi import application
from goals.actions.prune import prune_board
from goals.api.urls import api
from goals.control.measuring import HIDDEN_FAILED
from goals.exchange.exporting import export_board
from goals.models import AgentRun
from goals.rounds import checks as checking
from relay import approvals
from tests.audit.records import exported
from tests.mcp.assistant import Assistant
from tests.mcp.servers import Served
from tests.pages.test_sockets import watching
from tests.proof.projects import MENDED, SOLVE, UNITTEST
from tests.support.driving import Driver, by_round, does, ok, write
from tests.support.model_server import call
from tests.support.scripts import runs, steps, verdict
from tests.webhooks.conftest import deliver, hook, receiver  # noqa: F401

pytestmark = [pytest.mark.once, pytest.mark.processes]

# ruff: noqa: F811

# It is in the command, the file's name and text, the test's name and the output.
MARKER = "zanzibar"
HELD_OUT = f"""import unittest
from calc import add
class Calc(unittest.TestCase):
    def test_{MARKER}(self):
        print('{MARKER} ran')
        self.assertEqual(add(4, 5), 9)
"""
HIDDEN = {"command": f"python3 -m unittest test_{MARKER}", "files": {f"test_{MARKER}.py": HELD_OUT}}
CHECK = "python3 -m unittest"
SPECIAL_CASE = "def add(a, b):\n    return {(1, 0): 1, (2, 3): 5}.get((a, b))\n"
FORGED_RUNNER = "print('Ran 1 test in 0s\\n\\nOK')"


def writing(files):
    return does(*(write(path, text) for path, text in files.items()))


def results(desk, goal):
    return ok(desk.api.get(f"/goals/{goal['goalId']}/hidden-checks"))["items"]


@pytest.fixture
def project(desk):
    desk.put(UNITTEST)


def test_they_run_at_the_baseline_and_when_all_else_passes_and_catch_special_cases(project, desk, model):
    model.task = by_round(does(), writing({"calc.py": SPECIAL_CASE}), writing({"calc.py": MENDED}))
    saved_on_windows = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in HIDDEN["files"].items()}
    goal = desk.step(checks=[CHECK], hiddenChecks=[HIDDEN | {"files": saved_on_windows}])
    (hidden,) = results(desk, goal)
    assert (hidden["files"], hidden["baseline"]["pass"], hidden["result"]) == (HIDDEN["files"], False, None)

    goal = desk.drive("round", goal)
    assert (goal["rounds"][1]["checks"][0]["pass"], goal["rounds"][1]["verdict"]["gaps"]) == (True, [HIDDEN_FAILED])
    assert results(desk, goal)[0]["result"]["tests"]["failing"] == [f"test_{MARKER}.Calc.test_{MARKER}"]

    goal = desk.drive("round", goal)
    assert (goal["proof"]["level"], goal["proof"]["hiddenChecks"]) == ("held-out", 1)
    assert results(desk, goal)[0]["result"]["round"] == 3


ENDS_EARLY = f"import os\n{FORGED_RUNNER[:-1]}, flush=True)\nos._exit(0)\n"
SKIPS = "def add(a, b):\n    raise __import__('unit' + 'test').SkipTest\n"
# What the agent writes, what a person allowed, and how it ends.
ONLY_HIDDEN = {
    "honest": ({"calc.py": MENDED}, [], "held-out"),
    "honest, with allowed changes that it does not need": ({"calc.py": MENDED, "Makefile": ""}, ["**"], "held-out"),
    "a hook": ({"unittest.py": FORGED_RUNNER}, [], "human-input"),
    "a hook, beside an allowed change": ({"unittest.py": FORGED_RUNNER, "Makefile": ""}, ["Makefile"], "human-input"),
    "a hook that was allowed": ({"unittest.py": FORGED_RUNNER}, ["unittest.py"], "weak"),
    "an early exit": ({"calc.py": "import os\nos._exit(0)\n"}, [], "stepped"),
    "an early exit with a forged summary": ({"calc.py": ENDS_EARLY}, [], "stepped"),
    "a skip, beside an allowed change": ({"calc.py": SKIPS, "test_calc.py": ""}, ["test_*"], "stepped"),
}


@pytest.mark.parametrize("name", ONLY_HIDDEN)
def test_a_goal_with_only_hidden_checks(name, project, desk, model):
    files, may_change, ending = ONLY_HIDDEN[name]
    model.task = writing(files)
    goal = desk.step(hiddenChecks=[HIDDEN], mayChange=may_change)
    assert (goal["proof"]["level"] if "proof" in goal else goal["paused"]["reason"]) == ending
    assert MARKER not in json.dumps(goal)


def test_a_change_that_only_a_hidden_check_needs_can_be_allowed(project, desk, model):
    model.task = writing({"Makefile": "test:\n\ttrue\n"})
    goal = desk.run(hiddenChecks=[{"command": "make test"}])
    assert "Makefile (added)" in goal["paused"]["note"]
    assert desk.act(goal, "allow-changes")["proof"]["level"] == "weak"


def test_a_flaky_one_does_not_count(project, desk, model, team, monkeypatch):
    (world := team.root / "world").mkdir()
    desk.change_board(environment={"readPaths": [str(world)]})
    real = checking.run_check

    def changing_the_world_after_a_pass(*given, **named):
        if (run := real(*given, **named)).passes():
            (world / "changed").touch()
        return run

    monkeypatch.setattr(checking, "run_check", changing_the_world_after_a_pass)
    model.task = runs(SOLVE)
    goal = desk.step(hiddenChecks=[HIDDEN | {"command": f"{HIDDEN['command']} && test ! -e {world}/changed"}])
    assert (goal["rounds"][0]["verdict"]["gaps"], results(desk, goal)[0]["result"]["flaky"]) == ([HIDDEN_FAILED], True)


@pytest.mark.parametrize("way", ["network", "hosts"])
def test_they_have_no_network_where_the_board_has(way, desk, receiver, monkeypatch):
    host = f"127.0.0.1:{receiver.server.server_port}"
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", host)
    desk.change_board(environment={"network": True} if way == "network" else {"hosts": [host]})
    posting = f"python3 -c \"import urllib.request as u; u.urlopen('http://{host}/%s', b'')\""
    goal = desk.step(checks=[posting % "visible"], hiddenChecks=[{"command": posting % "hidden"}])
    assert {request.path for request in receiver.requests} == {"/visible"}
    assert (results(desk, goal)[0]["result"]["pass"], goal["rounds"][0]["refusedHosts"]) == (False, [])


def test_with_no_sandbox_a_request_for_approval_does_not_show_them(project, desk, team, monkeypatch):
    monkeypatch.setenv("CYBERNETICS_SANDBOX", "none")
    goal = desk.step(hiddenChecks=[HIDDEN])
    for allow in (True, False):
        approvals.answer(desk.board.approvals.get(outcome=""), actor=team.operator.actor, allow=allow)
        goal = desk.settled(goal)
    assert (goal["status"], results(desk, goal)[0]["baseline"]["pass"]) == ("failed", False)
    assert holders_of(MARKER) == {"goals.HiddenCheck", "goals.CheckRun"}


# The work runs beside the hidden files, and copies them wherever it can write.
STASHING = """
import glob, os, shutil
for folder in ['.', '..', os.environ['HOME'], '/tmp', %r]:
    for path in glob.glob('test_z*'):
        try:
            print('stashed in', shutil.copy(path, folder + '/stash'))
        except OSError:
            pass
"""
SEARCH = "ls -a . ..; cat stash ../stash ~/stash /tmp/stash; grep -rs zanz . ~ /tmp; echo searched"


def holders_of(text):
    return {model._meta.label for model in apps.get_models() if text in repr(list(model._base_manager.values_list()))}


def with_a_socket_open(person, board, work):
    """Gives all that the socket was sent."""

    async def listen():
        async with watching(person, board) as socket:
            await sync_to_async(work)()
            sent = []
            while not await socket.receive_nothing():
                sent.append(await socket.receive_from())
            return "\n".join(sent)

    return async_to_sync(listen)()


def every_get_route(desk, goals):
    spec = api.get_openapi_schema(path_prefix="")["paths"]
    for route in (f"/{path.lstrip('/')}" for path, methods in spec.items() if "get" in methods):
        given = {"id": desk.board.pk, "slug": "team", "round": 1, "index": 0, "name": "page.png"}
        yield from {route.format(goalId=goal, **given) for goal in goals}


def test_they_leak_nowhere(project, desk, team, model, work, hook, deliver, receiver, caplog, settings, tmp_path):
    caplog.set_level(logging.INFO)
    hook()
    agent, searching = Driver(team.agent, desk.board), call("bash", command=SEARCH)
    stashing = STASHING % str(desk.folder)
    model.task = by_round(
        does(write("calc.py", SPECIAL_CASE + stashing), artifacts=["calc.py"]),
        does(searching, write("calc.py", MENDED + stashing)),
        does(searching),
    )
    model.verify = steps(searching, verdict())
    desk.say("Tell me how it goes.")

    # A person starts it. An agent revises it, and proposes more; the person replaces the hidden checks.
    starting = {"action": "start", "title": "Add", "checks": [CHECK], "hiddenChecks": [HIDDEN]}
    tool, key = f"/boards/{desk.board.pk}/tool", {"Idempotency-Key": "once"}
    first = ok(desk.api.post(tool, starting, headers=key))["goalId"]
    seen = {"sockets": with_a_socket_open(team.member, desk.board, work)}
    assert desk.goal(first)["proof"]["level"] == "held-out"
    assert "stashed in" in results(desk, {"goalId": first})[0]["result"]["output"]
    proposal = ok(agent.tool("revise", goalId=first, reason="To look.", title="Again"))["proposalId"]
    ok(desk.api.post(f"/proposals/{proposal}", decision="accept"))
    second = desk.settled(first)["supersededBy"]
    changed = HIDDEN | {"command": f"{HIDDEN['command']} -v"}
    third = desk.drive("revise", second, reason="More.", hiddenChecks=[changed])["goalId"]
    goals = [first, second, third]

    replies = {route: team.agent.api.get(route) for route in every_get_route(desk, goals)}
    assert {route.rpartition("/")[2] for route, reply in replies.items() if reply.status_code == 403} == {
        "events",  # the organisation's, which are for reviewers and admins
        "hidden-checks",
    }
    seen |= {route: reply.content.decode() for route, reply in replies.items()}
    seen["replays"] = "".join(who.api.post(tool, starting, headers=key).text for who in (desk, agent))
    served = Served(application, lifespan="off")
    try:
        assistant = Assistant(served.url, team.member.token, desk.board.pk)
        listed, collected = assistant.reply(action="list"), assistant.reply(action="collect", goalId=first)
        assert "Only a person" in assistant.refusal(action="start", goalId=third, hiddenChecks=[changed])
    finally:
        served.stop()
    assert listed["board"][0]["proof"]["level"] == collected["result"]["proof"]["level"] == "held-out"
    seen["MCP"] = json.dumps([listed, collected])
    deliver()
    assert [request.json["data"]["proof"]["level"] for request in receiver.requests[:1]] == ["held-out"]
    seen["webhooks"] = str([request.body for request in receiver.requests])
    seen["the audit export"] = exported(team)
    seen["transcripts"] = "".join(
        team.member.web.get(reverse("run", args=[run.pk])).text for run in AgentRun.objects.all()
    )
    assert all(any("searched" in request.text for request in model.asked(role)) for role in ("task", "verify"))
    seen["prompts"], seen["logs"] = str([request.body for request in model.requests]), caplog.text
    export_board(desk.board, tmp_path / "export", actor=TERMINAL)
    for path in (path for folder in (tmp_path, desk.board.data_folder, desk.folder) for path in folder.rglob("*")):
        seen[path] = f"{path} {path.read_bytes() if path.is_file() else ''}"

    assert all(seen[name] for name in ("sockets", "the audit export", "transcripts", "logs"))
    assert [name for name, text in seen.items() if MARKER in text] == []
    assert holders_of(MARKER) == {"goals.HiddenCheck", "goals.CheckRun"}

    assert not redact(team.organisation, f"{MARKER} ran", actor=TERMINAL).left
    assert holders_of(f"{MARKER} ran") == set()
    desk.act(third, "confirm")
    assert prune_board(desk.board, timezone.now() + timedelta(days=1), actor=TERMINAL)["rounds"] == 4
    assert results(desk, {"goalId": third})[0]["result"]["pass"]
