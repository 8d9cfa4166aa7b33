import json

import pytest
from django.core.management import CommandError, call_command

from cybernetics.access import TERMINAL
from cybernetics.actions.organisations import create_organisation
from cybernetics.config import settings_of
from cybernetics.errors import Forbidden, NotFound
from goals.actions.confirm import confirm_goal
from goals.exchange.exporting import export_board
from goals.models import Goal


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out"


def goals_in(folder):
    (board,) = folder.glob("board-*.json")
    return {goal["goalId"]: goal for goal in json.loads(board.read_bytes())["goals"]}


def test_what_the_plugin_wrote_comes_out_again(team, imported, folder, out):
    call_command("export", imported.pk, out, "--patch", out / "cordis.patch.yml")
    assert {path.name for path in out.iterdir()} == {path.name for path in folder.iterdir()}
    for goal_id, goal in goals_in(folder).items():
        kept = {key: value for key, value in goal.items() if key != "agents" and value != "running"}
        assert kept.items() <= goals_in(out)[goal_id].items()
    for name in ("round-cyb-draft-1.json", "round-cyb-final-1.json", "revisions-cyb-final.jsonl"):
        assert json.loads((folder / name).read_bytes()).items() <= json.loads((out / name).read_bytes()).items()
    (fallback,) = json.loads((out / "round-cyb-final-2.json").read_bytes())["fallbacks"]
    assert fallback["from"] == {"provider": "zai", "model": "glm-5"}


def test_settings_and_the_relay_log_come_back(team, imported, run_import, out):
    export_board(imported, out, actor=TERMINAL, patch=out / "cordis.patch.yml")
    other = create_organisation("elsewhere", actor=TERMINAL)
    (copy,) = run_import(out, other).boards
    assert settings_of(other.pk) == settings_of(team.organisation.pk)
    fields = ("at", "path", "outcome", "elapsed_ms")
    assert list(copy.relay_decisions.values(*fields)) == list(imported.relay_decisions.values(*fields))


def test_statuses_are_written_as_the_plugin_knows_them(team, imported, out):
    confirm_goal(Goal.objects.get(pk="cyb-final"), actor=team.member.actor)
    Goal.objects.filter(pk="cyb-parser").update(status="pending")
    Goal.objects.filter(pk="cyb-choice").update(status="failed", pause_reason="failed")
    Goal.objects.filter(pk="goal-bare").update(status="running", pause_reason="")
    export_board(imported, out, actor=TERMINAL)
    assert {goal_id: goal["status"] for goal_id, goal in goals_in(out).items()} == {
        "cyb-draft": "superseded",
        "cyb-final": "met",
        "cyb-parser": "paused",
        "cyb-choice": "paused",
        "goal-bare": "running",
    }
    assert goals_in(out)["cyb-choice"]["paused"]["reason"] == "failed"


def test_a_shared_folder_keeps_what_is_not_this_boards(imported, out, tmp_path):
    out.mkdir(parents=True)
    (out / "relay-log.jsonl").write_bytes(b'{"root": "other"}\n[]\ntorn \xe4\n')
    (tmp_path / "private").write_text("mine")
    (out / "round-cyb-draft-1.json").symlink_to(tmp_path / "private")
    for _ in range(2):
        export_board(imported, out, actor=TERMINAL)
    lines = (out / "relay-log.jsonl").read_bytes().splitlines()
    assert (lines[:3], len(lines)) == ([b'{"root": "other"}', b"[]", b"torn \xe4"], 6)
    assert (tmp_path / "private").read_text() == "mine"


def test_a_wrong_call_names_the_cause(team, imported, folder, out):
    for arguments, cause in [
        (["brd-none", out], "no board"),
        ([imported.pk, folder / "relay-log.jsonl"], "is not a folder"),
        ([imported.pk, out, "--patch", folder / "cordis.patch.yml"], "Name a new file"),
    ]:
        with pytest.raises(CommandError, match=cause):
            call_command("export", *arguments)
    for person in (team.admin, team.member, team.reviewer, team.outsider):
        with pytest.raises((Forbidden, NotFound)):
            export_board(imported, out, actor=person.actor)
    assert not out.exists()
