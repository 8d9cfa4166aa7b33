import os
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import TemporaryUploadedFile
from django.core.management import CommandError, call_command
from django.utils import timezone

from cybernetics.access import TERMINAL
from cybernetics.errors import Forbidden, NotFound
from cybernetics.models import Chain
from gate.workspace import store_of
from goals.actions.prune import free_disk, prune_board
from goals.actions.start import create_goal
from goals.inputs import GoalInput
from goals.models import Goal, Step
from goals.rounds.runner import work_on_round
from tests.audit.records import first_break
from tests.support.driving import UNMET, put
from tests.support.scripts import report, runs, steps, verdict, writes


@pytest.fixture
def worked(team, board, model, work):
    """Runs a goal's round that writes the given text to a file, and gives the goal."""

    def run(text, then=None, path="a.txt", **arguments):
        model.task = writes(path, text) if text else model.task
        started = team.member.api.tool(board, "round", title="Goal", objective="Do it.", waitSeconds=0, **arguments)
        work()
        goal = Goal.objects.get(pk=started.json()["goalId"])
        if then == "confirm":
            assert team.member.api.post(f"/goals/{goal.pk}/confirm").status_code == 200
        elif then == "cancel":
            assert team.member.api.tool(board, "cancel", goalId=goal.pk).status_code == 200
        return goal

    return run


@pytest.fixture
def prune_all(board, monkeypatch):
    monkeypatch.setattr("goals.actions.prune.GRACE_SECONDS", 0)
    return lambda **options: prune_board(board, timezone.now() + timedelta(days=1), actor=TERMINAL, **options)


def steps_of(goal):
    return Step.objects.filter(run__round__goal=goal).count()


def pruned_events(board):
    return list(board.events.filter(type__startswith="retention.").order_by("seq"))


def test_a_closed_goal_loses_its_bulk_and_keeps_its_record(team, board, worked, prune_all):
    old, met = worked("one", "confirm"), worked("two")
    shown, stored = team.member.api.get(f"/goals/{old.pk}").json(), steps_of(old)

    assert prune_all(dry_run=True) == {"rounds": 1, "steps": stored}
    assert (steps_of(old), pruned_events(board)) == (stored, [])
    worked("three")
    assert prune_all()["steps"] == stored

    assert (steps_of(old), old.rounds.get().data_folder.exists()) == (0, False)
    assert team.member.api.get(f"/goals/{old.pk}").json() == shown
    assert team.member.web.get(f"/goals/{old.pk}/").status_code == 200
    assert team.member.api.get(f"/goals/{old.pk}/rounds/1/artifacts/0").status_code == 404
    assert team.member.api.get(f"/goals/{met.pk}/rounds/1/artifacts/0").content == b"two"
    assert b"+two" in team.member.api.get(f"/goals/{met.pk}/patch").content
    assert pruned_events(board)[0].data == {"steps": stored, "rounds": [{"goalId": old.pk, "round": 1}]}
    assert first_break(Chain.objects.get(pk=board.pk)) is None


def test_old_snapshots_go_once_and_the_board_works_on(team, board, worked, prune_all):
    old = worked("one", "confirm")
    worked("two", "cancel")
    store_of(board).snapshot(board.workspace)  # a folder's last snapshot always stays
    assert prune_all()["snapshotObjects"] > 0
    assert [event.type for event in pruned_events(board)] == ["retention.rounds_pruned", "retention.snapshots_pruned"]
    assert not +prune_all()
    assert len(pruned_events(board)) == 2

    assert "no longer kept" in team.member.api.get(f"/goals/{old.pk}/patch").json()["detail"]
    assert team.member.api.post(f"/goals/{old.pk}/rounds/1/undo").status_code == 409
    assert (board.workspace / "a.txt").read_text() == "two"
    assert "-two" in worked("three").rounds.get().patch


def test_an_unmerged_copy_can_still_be_merged_or_read(team, board, worked, prune_all):
    worked("one", "confirm")
    met, cancelled = worked("met", path="b.txt", isolated=True), worked("cancelled", "cancel", isolated=True)
    worked("two", "confirm")
    prune_all()
    assert steps_of(cancelled)
    assert b"+cancelled" in team.member.api.get(f"/goals/{cancelled.pk}/patch").content
    assert team.member.api.post(f"/goals/{met.pk}/confirm", acceptWarnings=True).status_code == 200
    assert [(board.workspace / name).read_text() for name in ("a.txt", "b.txt")] == ["two", "met"]


@pytest.fixture
def a_week_later(monkeypatch):
    def tidy():
        with monkeypatch.context() as patched:
            patched.setattr("goals.actions.prune.COPY_DAYS", -1)
            free_disk()

    return tidy


def test_a_cancelled_goals_work_outlives_its_copy_and_goes_on(desk, model, worked, a_week_later, prune_all):
    desk.put({"both.txt": "old\n"})
    model.task = runs("echo kept > kept.txt && echo goal > both.txt")
    goal = worked("", "cancel", isolated=True).pk
    free_disk()
    assert len(desk.copies()) == 1
    a_week_later()
    prune_all()
    assert (desk.copies(), len(desk.events("goal.copy_shelved"))) == ([], 1)
    assert b"+kept" in desk.download(goal, "patch")
    assert "come back if it continues" in desk.team.member.web.get(f"/goals/{goal}/").text

    desk.put({"both.txt": "person\n", "new.txt": "new\n"})
    model.task = runs("grep '^<<<<<<< workspace' both.txt && test -f new.txt && echo resolved > both.txt")
    assert desk.act(desk.drive("start", goal), "confirm")["status"] == "confirmed"
    assert [desk.text(name) for name in ("kept.txt", "both.txt", "new.txt")] == ["kept\n", "resolved\n", "new\n"]


def test_shelved_work_can_be_discarded(desk, model, worked, a_week_later):
    goal = worked("dropped", "cancel", isolated=True).pk
    a_week_later()
    desk.act(goal, "discard")
    model.task = writes("b.txt")
    desk.act(desk.drive("start", goal), "confirm")
    assert (desk.has("a.txt"), desk.has("b.txt")) == (False, True)


def test_only_the_copies_that_somebody_waits_for_stay(desk, model, worked, a_week_later):
    desk.put({".gitignore": "*.db\n", "local.db": "old"})
    worked("kept for an ignored file", "confirm", path="local.db")
    met = worked("met", isolated=True)
    model.verify = UNMET
    paused, model.task = worked("paused"), writes("a.txt", "unmet")
    in_terminal = create_goal(desk.board, GoalInput(title="Goal"), actor=TERMINAL, single=True, in_terminal=True)
    work_on_round(in_terminal.pk, in_terminal=True)
    assert len(desk.copies()) == 4
    a_week_later()
    assert {copy.name for copy in desk.copies()} == {f"{met.pk}-1", f"{paused.pk}-1"}
    assert b"+unmet" in desk.download(in_terminal.goal_id, "patch")


def test_what_a_killed_upload_left_goes(board):
    put(board.data_folder, {"incoming/killed/1": "", "incoming/alive/1": ""})
    received = TemporaryUploadedFile("a.zip", "", 0, None)
    for path in (board.data_folder / "incoming/killed", received.temporary_file_path()):
        os.utime(path, (0, 0))
    free_disk()
    assert [path.name for path in (board.data_folder / "incoming").iterdir()] == ["alive"]
    assert not os.path.lexists(received.temporary_file_path())
    received.close()


def test_a_live_teammate_remembers(team, board, model, work, worked, prune_all):
    model.verify = steps(verdict(False, gaps=["More."]))
    goal = worked("remember me", executor="persistent")
    prune_all()
    model.task = steps(report())
    team.member.api.tool(board, "round", goalId=goal.pk, waitSeconds=0)
    work()
    assert goal.rounds.count() == 2
    assert [turn.role for turn in model.asked("task")[-1].turns].count("assistant") == 2


def test_an_open_round_goes_on_with_its_protection(team, board, model, work, worked, prune_all):
    worked("one", "confirm")
    model.task = runs("echo changed > a.txt; echo new > b.txt", network=True, reason="To wait.")
    goal = worked("", protect=["a.txt"])
    prune_all()
    assert team.member.api.post(f"/approvals/{board.approvals.get().pk}", decision="allow").status_code == 200
    work()
    round = goal.rounds.get()
    assert (round.restored, "+new" in round.patch) == (["a.txt"], True)
    assert (board.workspace / "a.txt").read_text() == "one"


def test_the_conversation_keeps_all_that_its_agent_reads(team, board, model, work, prune_all):
    def say(text):
        team.member.api.post(f"/boards/{board.pk}/messages", text=text)
        work()
        return Step.objects.last()

    first, second = say("First words"), say("Second words")
    assert not +prune_all()
    Step.objects.create(run=second.run, kind="summary", data={"through": first.pk, "text": "What went before"})
    assert prune_all()["steps"] == 2
    say("Third words")
    read = str(model.asked("session")[-1].turns)
    assert [text in read for text in ("First words", "What went before", "Second words")] == [False, True, True]
    assert board.messages.filter(text="First words").exists()


def test_the_command_keeps_what_is_within_the_period(worked, monkeypatch, capsys):
    goal, now = worked("one", "confirm"), timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(days=30, hours=1))
    call_command("prune", days=31)
    assert steps_of(goal)
    call_command("prune", days=30)
    assert not steps_of(goal)
    assert "the files of 1 rounds" in capsys.readouterr().out
    with pytest.raises(CommandError, match="--days"):
        call_command("prune", days=0)


def test_only_the_operator_prunes(team, board):
    for person in (team.admin, team.member, team.reviewer, team.outsider):
        with pytest.raises(NotFound if person is team.outsider else Forbidden):
            prune_board(board, timezone.now(), actor=person.actor)
