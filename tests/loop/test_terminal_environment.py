"""What `run` adds to its board's environment."""

import io

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from rich.console import Console

from cybernetics import masking
from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.organisations import local_organisation
from cybernetics.models import Board, Event
from gate import workspace
from gate.actions import update_environment
from gate.sandbox import Backend
from goals.models import Goal, Round
from goals.terminal.display import Display


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.fixture
def run(database, model, project, capsys, monkeypatch):
    monkeypatch.setattr("cybernetics.home.migrate", lambda: None)

    def run(*flags):
        try:
            call_command("run", "Mend it", "--workspace", project, *flags)
        finally:  # as the end of the process would
            workspace.loans.clear()
            masking.unstored_secrets.clear()
        return capsys.readouterr().out

    return run


def test_flags_add_to_the_board_for_one_run(run, project, monkeypatch):
    board = create_board(local_organisation(), "Project", actor=TERMINAL, workspace=project)
    update_environment(board, actor=TERMINAL, hosts=["example.org"], variables={"KEPT": "kept", "MODE": "board"})
    monkeypatch.setenv("TOKEN", "hunter2")
    show = ["--check", "echo $KEPT $MODE $TOKEN"]

    printed = run(
        *show, "--setup", "echo $MODE >> ready", "--env", "MODE=a=b", "--env", "TOKEN", "--allow-host", "a.example"
    )
    assert "Setting up: echo $MODE >> ready" in printed
    assert "Setting up" not in run(*show)

    outputs = [round.checks[0]["output"].strip() for round in Round.objects.order_by("pk")]
    assert (outputs, (project / "ready").read_text()) == (["kept a=b [masked]", "kept board"], "a=b\n")
    assert workspace.environment_of(board).hosts == ["example.org"]
    lent = {"setupCommand": "echo $MODE >> ready", "hosts": ["a.example"], "variables": ["MODE", "TOKEN"]}
    assert Event.objects.get(type="environment.lent").data == lent


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env", "NOT_SET_ANYWHERE"], "is not set in this terminal"),
        (["--env", "1ST=x"], "is not a name"),
        (["--env", "SHORT"], "SHORT=VALUE"),
        (["--allow-host", "https://example.com"], "Give only its name"),
        (["--setup", "true", "--quick"], "--setup cannot go with --quick"),
        (["--branch", "work", "--quick"], "--branch cannot go with --quick"),
        (["--evidence", "evidence.json", "--quick"], "--evidence cannot go with --quick"),
        (["--hidden-check", "true", "--quick"], "--hidden-check cannot go with --quick"),
    ],
)
def test_a_wrong_call_stores_nothing(run, monkeypatch, flags, cause):
    monkeypatch.setenv("SHORT", "1")
    with pytest.raises(CommandError, match=cause) as wrong:
        run(*flags)
    assert (wrong.value.returncode, Board.objects.count(), Goal.objects.count()) == (2, 0, 0)


def test_hosts_are_refused_where_they_cannot_be_enforced(run, monkeypatch):
    monkeypatch.setattr("gate.workspace.detect_backend", lambda: Backend.LANDLOCK)
    with pytest.raises(CommandError, match="bubblewrap"):
        run("--allow-host", "example.com")
    with pytest.raises(CommandError, match=r"--setup: .*bubblewrap"):
        run("--setup", "npm ci")


def test_a_run_with_no_flags_is_told_what_the_files_suggest(run, project):
    (project / "Makefile").write_text("test:\n\ttrue\n")
    assert "files suggest: --check 'make test'\n" in run()
    assert "suggest" not in run("--check", "true")


def test_refused_hosts_and_an_outage_are_shown_once(member):
    goal_id = member.start()
    waiting = {"state": Round.State.WAITING, "resume_at": timezone.now(), "waits_for": "openai, which is overloaded"}
    Round.objects.update(stage=Round.Stage.TASK, refused_hosts=["example.com:8443"], **waiting)
    display, printed = Display(), io.StringIO()
    display.console = Console(file=printed, soft_wrap=True)
    display.catch_up(goal_id)
    display.catch_up(goal_id)
    assert printed.getvalue().count("--allow-host example.com:8443") == 1
    assert printed.getvalue().count("Waiting for openai, which is overloaded.") == 1
