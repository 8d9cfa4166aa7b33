import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from cybernetics.jobs.leases import claim_first
from goals.models import Delivery, Goal, RoutineRun
from goals.models.routines import watches_folder
from goals.projections import inbox
from goals.routines import watching
from tests.repositories.origins import Following, Origin
from tests.routines.conftest import Handle
from tests.support.driving import UNMET, ok, put
from tests.support.installation import eventually
from tests.support.scripts import writes

pytestmark = pytest.mark.processes


def test_it_costs_nothing_until_a_check_fails(routine, desk, model):
    desk.put({"up": ""})
    made = routine(watch=True, checks=["touch litter", "ls up"])
    assert [made.call()["outcome"], made.run()["outcome"]] == ["checking", "skipped"]
    assert made.outcomes() == ["skipped", "passed"]
    assert (model.requests, desk.items("messages"), desk.has("litter")) == ([], [], False)
    assert inbox.waiting_count(inbox.boards_deciding(desk.team.member.user)) == 0

    (desk.folder / "up").unlink()
    model.task = writes("up")
    run = made.run(note="It is down.")
    assert (run["outcome"], desk.goal(run)["status"]) == ("started", "met")
    assert run["detail"].startswith("$ ls up\nls: ")
    assert "> It is down." in model.asked("task")[0].text
    assert not list(watches_folder(desk.board).iterdir())


@pytest.mark.parametrize(
    ("setup", "checks", "cause"),
    [("", ["false", "no-such-program"], "no-such-program"), ("echo Broken; false", ["false"], "Broken")],
)
def test_what_cannot_start_is_failed_and_starts_no_goal(routine, desk, setup, checks, cause):
    desk.change_board(environment={"setup": setup})
    run = routine(watch=True, checks=checks).run()
    assert (run["outcome"], cause in run["detail"], Goal.objects.exists()) == ("failed", True, False)


def test_on_a_repository_it_checks_the_fresh_head_once_it_is_set_up(team, model):
    origin = Origin(team.root / "origin", {"state": "good\n"})
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "echo good > installed"})
    made = Handle(desk, watch=True, checks=["cmp state installed"])
    assert (made.run()["outcome"], desk.has("installed")) == ("passed", False)

    origin.commit({"state": "bad\n"})
    model.task = writes("state", "good\n")
    run = made.run()
    assert (run["outcome"], desk.act(run, "confirm")["delivery"]["state"]) == ("started", "pushed")
    Delivery.objects.update(state=Delivery.State.OPEN)
    assert "pull request" in made.call()["detail"]

    origin.folder.rename(team.root / "moved")
    assert Handle(desk, watch=True, checks=["false"]).run()["outcome"] == "failed"


def test_it_makes_no_second_fix_while_the_first_is_on_its_way(team, model):
    origin = Origin(team.root / "origin", {"state": "bad\n"})
    desk = Following(team, url=str(origin.folder))
    desk.change_board(autoConfirm="tested")
    desk.configure(proofSeconds=None)
    model.task = writes("state", "good\n")
    made = Handle(desk, watch=True, checks=["grep good state"])
    assert desk.goal(made.run())["delivery"]["state"] == "pushed"
    for state in ("pending", "failed", "pushed"):
        Delivery.objects.update(state=state)
        assert "is not merged" in made.run()["detail"]

    Delivery.objects.update(state="closed", number=1)
    assert "was closed" in made.run()["detail"]

    origin.commit({"state": "good\n"})  # a person mends it in their own way
    assert made.run()["outcome"] == "passed"
    origin.commit({"state": "bad again\n"})
    assert made.run()["outcome"] == "started"


def test_it_does_not_judge_work_that_is_half_done(routine, desk, model):
    model.task, model.verify = writes("half-done"), UNMET
    desk.step()
    assert routine(watch=True, checks=["! ls half-done"]).run()["outcome"] == "passed"


def test_a_dead_workers_watch_is_taken_over(routine, board, work):
    made = routine(watch=True, checks=["false"])
    made.call()
    dead = claim_first(watching.ready())
    put(watches_folder(board), {f"{dead.row.folder_name}/left": ""})
    assert not watching.ready()
    RoutineRun.objects.update(lease_until=timezone.now() - timedelta(minutes=1))
    watching.watch(dead.row.pk)
    assert (made.outcomes(), Goal.objects.count(), list(watches_folder(board).iterdir())) == (["started"], 1, [])


def test_pausing_kills_its_checks(routine):
    made = routine(watch=True, checks=["sleep 600; false"])
    made.call()
    worker = threading.Thread(target=lambda: (watching.watch(RoutineRun.objects.get().pk), connection.close()))
    worker.start()
    eventually(lambda: RoutineRun.objects.get().lease_until)
    ok(made.api.patch(made.path, enabled=False))
    worker.join(60)
    assert (worker.is_alive(), made.outcomes(), Goal.objects.exists()) == (False, ["skipped"], False)


def test_the_embedded_server_runs_them(installation):
    installation.command("addorg", "team")
    printed = installation.command("adduser", "admin", "--org", "team", "--role", "admin", "--token", "person").stdout
    installation.serve()
    api = installation.api(printed.split()[-1])
    board = api.post("/boards", json={"title": "Board"}).json()["id"]
    body = {"title": "Hold it", "cron": "@yearly", "watch": True, "checks": ["true"]}
    path = f"/routines/{api.post(f'/boards/{board}/routines', json=body).json()['id']}"
    due = "from goals.models import Routine; Routine.objects.update(next_at='2020-01-01T00:00Z')"
    installation.command("shell", "-c", due)
    eventually(lambda: [run["outcome"] for run in api.get(path).json()["runs"]] == ["passed"])
