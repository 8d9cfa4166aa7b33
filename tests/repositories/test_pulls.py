"""The proof of other people's pull requests, on a real Gitea."""

import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.jobs.leases import claim_first
from goals.actions.deliver import poll_soon
from goals.actions.prune import prune_board
from goals.repositories import proving
from goals.repositories.upstream import webhook_secret
from goals.sweep import sweep
from relay.forges.http import Api
from tests.repositories.origins import Following
from tests.repositories.test_talking import Talk
from tests.support.driving import by_round, does, ok
from tests.support.gitea import Repository
from tests.support.installation import eventually
from tests.support.scripts import runs

pytestmark = pytest.mark.forge

SECRET = "the-board's-own-secret"
CODE = "def total(prices):\n    return sum(prices)\n"
ROUNDED = "def total(prices):\n    return round(sum(prices), 2)\n\n\ndef tip(amount):\n    return amount / 10\n"
TESTS = """import unittest

from bill import total


class Bill(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([1, 2]), 3)
"""
CHECK = "cat seen; echo \"checked with [$KEY]\"; echo '```'; echo '@owner <img src=x>'; test -f mended\n"
CENTS = "\n    def test_cents(self):\n        self.assertEqual(total([0.1, 0.2]), 0.3)\n"


def follow(team, project, *checks):
    return Following(team, checks, url=project.url, token=project.token, provePullRequests=True, deliverOn="met")


def propose(project, branch, files, title="A change", source=None, by="writer"):
    """Opens a pull request from a branch of `source`, by default the project itself. Gives its number and head."""
    head = (source or project).commit(files, branch, by=by)
    label = f"{by}:{branch}" if source else branch
    return project.call("POST", "/pulls", by, head=label, base="main", title=title)["number"], head


def push(project, number, source, files, by):
    pull = project.call("GET", f"/pulls/{number}")
    head = source.commit(files, pull["head"]["label"], by=by)
    eventually(lambda: project.call("GET", f"/git/refs/pull/{number}/head")[0]["object"]["sha"] == head)
    return head


def listed(desk):
    return {each["number"]: each for each in ok(desk.api.get(f"/boards/{desk.board.pk}/pulls"))["items"]}


def ours(project, number):
    return [
        each["body"] for each in project.call("GET", f"/issues/{number}/comments") if each["user"]["login"] == "bot"
    ]


def states(desk):
    return [each["data"]["after"]["state"] for each in desk.events("pull.proof_changed")]


def test_a_writers_pull_request_is_proved_once_for_each_head(team, model, repository, monkeypatch):
    project = repository
    project.commit({"bill.py": CODE, "test_bill.py": TESTS})
    number, head = propose(project, "cents", {"bill.py": ROUNDED, "test_bill.py": TESTS + CENTS}, "Round <b>cents</b>")
    project.commit({"bill.py": "raise SystemExit\n"})  # the base is where it left the branch
    desk = follow(team, project, "python3 -m unittest")
    desk.configure(proofSeconds=None)
    desk.sync()
    [comment] = ours(project, number)
    assert project.statuses(head) == {"cybernetics": "success"}
    for part in ("self-tested", "test_cents", f"/src/commit/{head}/bill.py?display=source#L5-L6) untested"):
        assert part in comment
    assert (listed(desk)[number]["state"], states(desk)) == ("pass", ["queued", "running", "pass"])
    page = f"/boards/{desk.board.pk}/?tab=pulls"
    assert all(part in team.member.web.get(page).text for part in ("pulls-tab", "Round &lt;b&gt;cents", "Passes"))

    rewritten = {"bill.py": "def total(prices):\n    return 0\n", "test_bill.py": TESTS.replace("3)", "0)")}
    weakened = push(project, number, project, rewritten, "writer")
    desk.configure(proofSeconds=0)
    desk.sync()
    [comment] = ours(project, number)
    assert (project.statuses(weakened), listed(desk)[number]["state"]) == ({"cybernetics": "failure"}, "review")
    assert (weakened in comment, head in comment, model.requests) == (True, False, [])

    project.close(number)
    desk.sync()
    assert listed(desk) == {}
    project.call("PATCH", f"/issues/{number}", state="open")
    desk.sync()
    assert (listed(desk)[number]["state"], len(states(desk))) == ("review", 6)

    asked, exchange = [], Api.exchange
    monkeypatch.setattr("relay.forges.memory.QUIET", timedelta(0))
    desk.sync()
    monkeypatch.setattr(Api, "exchange", lambda *given: asked.append(given[2].path) or exchange(*given))
    poll_soon(desk.board)
    desk.work()
    assert asked
    assert [path for path in asked if path.endswith("/comments") or "/statuses/" in path or "/pulls/" in path] == []
    hook, secret = reverse("repository_webhook", args=[desk.board.pk]), webhook_secret(desk.board.pk)
    for ask in (desk.sync, lambda: team.member.web.post(hook, {}, "text/plain", headers={"X-Gitlab-Token": secret})):
        asked.clear()
        ask()
        desk.work()
        assert any(path.endswith("/comments") for path in asked)

    desk.change_board(repository={"provePullRequests": False})
    assert (listed(desk), "pulls-tab" in team.member.web.get(page).text) == ({}, False)


def test_a_forks_code_runs_only_when_a_writer_asks_for_that_commit_and_never_with_secrets(team, model, repository):
    project = repository
    project.commit({"check.sh": CHECK})
    fork = Repository(project.gitea, project.call("POST", "/forks", "stranger", name="fork")["full_name"])
    desk = follow(team, project, "sh check.sh")
    environment = {"setup": "sh set-up.sh", "secrets": {"KEY": SECRET}, "variables": {"PLAIN": "plain"}}
    desk.change_board(environment=environment)
    unrelated = project.commit({"notes.txt": "in the mirror, and no part of the pull request\n"})
    files = {
        "set-up.sh": f'echo "set up with [$KEY] [$PLAIN]" > seen; git cat-file -e {unrelated} && echo more >> seen; :',
    }
    number, first = propose(project, "theirs", files, source=fork, by="stranger")
    desk.sync()
    project.comment(number, "/cybernetics prove", by="stranger")
    desk.sync()
    assert (project.statuses(first), states(desk)) == ({"cybernetics": "pending"}, ["waiting"])
    assert [f"/cybernetics prove {first}" in comment for comment in ours(project, number)] == [True]

    project.comment(number, "/cybernetics prove")
    second = push(project, number, fork, {"later.txt": "pushed before the poll\n"}, "stranger")
    desk.sync()
    project.comment(number, f"/cybernetics prove {first}")
    desk.sync()
    assert states(desk) == ["waiting", "waiting"]
    assert ["ask again" in comment for comment in ours(project, number)] == [False, True, True]

    project.comment(number, "/cybernetics prove")
    desk.sync()
    assert (project.statuses(second), states(desk)[2:]) == ({"cybernetics": "failure"}, ["queued", "running", "fail"])
    assert (
        "````text\nset up with [] [plain]\nchecked with []\n```\n@owner <img src=x>\n````" in ours(project, number)[0]
    )

    model.task = by_round(does(question="Which check?"), runs('echo "[$KEY]" | cat - seen > mended'))
    project.comment(number, "/cybernetics cancel")
    project.comment(number, "/cybernetics Make the check pass, please.")
    project.comment(number, "/cybernetics fix")
    thread = Talk(desk, project, number)
    mistaken, twice, _progress, question = thread.say()
    assert ("not a command" in mistaken, "already works" in twice, "Which check?" in question) == (True, True, True)
    [request] = thread.say("/cybernetics The only one.", "/cybernetics prove")
    assert "writer: The only one." in model.asked("task")[-1].turns[1].text
    assert "`/cybernetics confirm`" in request
    [refusal] = thread.say("/cybernetics confirm", by="stranger")
    [warning] = thread.say("/cybernetics confirm")
    assert ("write access" in refusal, "an outsider's code" in warning, len(project.pulls())) == (True, True, 1)
    assert thread.say("/cybernetics confirm") == []
    goal = desk.newest()
    assert (desk.board.goals.count(), "check pass, please" in goal["objective"]) == (1, True)
    assert "> checked with []" in model.asked("task")[0].turns[1].text
    assert project.read("mended", goal["delivery"]["branch"]) == "[]\nset up with [] [plain]\nmore\n"
    assert project.call("GET", f"/git/commits/{goal['delivery']['commit']}")["parents"][0]["sha"] == second
    assert (goal["delivery"]["url"] in thread.progress, list(listed(desk))) == (True, [number])
    [request] = thread.say("/cybernetics fix")  # the second goal obeys nothing that was said to the first
    assert ("`/cybernetics confirm`" in request, desk.newest()["status"]) == (True, "met")
    said = len(ours(project, number))
    desk.board.pull_proofs.all().delete()  # as on a board that was imported
    desk.sync()
    assert (desk.board.goals.count(), listed(desk)[number]["state"], len(ours(project, number))) == (2, "waiting", said)
    assert list((desk.board.data_folder / "copies").rglob("files/seen")) == []  # where set-ups are kept for other goals


def test_a_proof_outlives_its_worker_and_an_outage_and_an_outdated_one_is_dropped(team, repository, gitea):
    project = repository
    project.commit({"Makefile": "test:\n\twhile test -f slow; do sleep 0.1; done\n"})
    desk = follow(team, project)  # with no standing check, so the followed branch's files suggest one
    number, slow = propose(project, "work", {"slow": "", "go.mod": "module theirs\n"})
    ok(desk.api.post(f"/boards/{desk.board.pk}/sync"))
    dead = claim_first(proving.ready(), state="running")
    desk.board.pull_proofs.update(lease_until=timezone.now() - timedelta(seconds=1))
    sweep()
    worker = threading.Thread(target=lambda: (proving.prove_pull(dead.row.pk), connection.close()))
    worker.start()
    eventually(lambda: states(desk)[-1] == "running")

    sha = project.call("GET", "/contents/slow?ref=work")["sha"]
    head = project.call("DELETE", "/contents/slow", "writer", branch="work", sha=sha)["commit"]["sha"]
    eventually(lambda: ok(desk.api.post(f"/boards/{desk.board.pk}/sync")) and listed(desk)[number]["head"] == head)
    worker.join()
    gitea.stop()
    try:
        assert desk.sync()["problem"]
    finally:
        gitea.start()
    desk.sync()
    assert states(desk) == ["queued", "queued", "running", "queued", "running", "pass"]
    [comment] = ours(project, number)
    assert (project.statuses(head), "make test" in comment) == ({"cybernetics": "success"}, True)
    assert project.statuses(slow).get("cybernetics", "pending") == "pending"
    assert not any((desk.board.data_folder / "proofs").iterdir())

    desk.change_board(environment={"setup": "echo No such package; false"})
    project.comment(number, "/cybernetics prove")
    desk.sync()
    assert (project.statuses(head), listed(desk)[number]["state"]) == ({"cybernetics": "failure"}, "unproved")
    assert ["No such package" in comment for comment in ours(project, number)] == [True]

    project.close(number)
    desk.sync()
    prune_board(desk.board, timezone.now(), actor=TERMINAL)
    assert desk.board.pull_proofs.get().report == ""
