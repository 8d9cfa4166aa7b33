"""One installation is backed up and restored on SQLite, moves to PostgreSQL, and is restored there too."""

import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.operations.guide import blocks
from tests.support.installation import COMMAND, Installation, eventually
from tests.support.scripts import ScriptedModel, runs, writes
from tests.support.services import Postgres, program

pytestmark = [pytest.mark.once, pytest.mark.processes]

SEED = """
from cybernetics.access import TERMINAL
from cybernetics.actions import members, organisations
from cybernetics.encryption import encrypt
from cybernetics.models import Provider

team = organisations.create_organisation("team", actor=TERMINAL)
Provider.objects.create(organisation=team, name="own", kind="openai", encrypted_key=encrypt("a-stored-credential"))
print(members.create_token(members.add_member(team, "admin", "admin", actor=TERMINAL), "person", actor=TERMINAL))
"""
TEXT = "Tabs\t, lines\n, a backslash \\N and 目标 🎯"
NULLS = "SELECT count(*) FROM goals_agentrun WHERE CAST(output AS text) = 'null'"


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    if not shutil.which("sqlite3"):
        pytest.skip("sqlite3 is not installed.")
    for name in ("TEST_DATABASE_URL", "TEST_REDIS_URL"):
        monkeypatch.delenv(name, raising=False)
    with ScriptedModel() as model, Installation(tmp_path, model) as made:
        yield made


def follow_guide(installation, block, skipping):
    lines = [line for line in blocks("Backup and restore")[block].splitlines() if not line.endswith(skipping)]
    script = "\n".join([f'cybernetics() {{ {shlex.join(COMMAND)} "$@"; }}', *lines])
    path = os.pathsep.join([str(Path(program("pg_dump")).parent), os.environ["PATH"]])
    subprocess.run(
        ["bash", "-ec", script], env=installation.variables | {"PATH": path}, cwd=installation.folder, check=True
    )


def back_up_and_restore(installation, name, skipping, **elsewhere):
    follow_guide(installation, 0, skipping)
    installation.kill()
    shutil.rmtree(installation.home)
    installation.home = installation.folder / name
    installation.variables |= {"CYBERNETICS_HOME": str(installation.home), **elsewhere}
    follow_guide(installation, 1, skipping)


def test_nothing_is_lost_on_the_way(embedded):
    embedded.serve()
    api = embedded.api(embedded.command("shell", "-v0", "-c", SEED).stdout.strip())
    board = f"/boards/{api.post('/boards', json={'title': 'Board'}).json()['id']}"
    embedded.model.task = writes("a.txt")
    met = api.post(f"{board}/tool", json={"title": "Met", "objective": TEXT}).json()["goalId"]
    embedded.model.task = runs("echo done > b.txt", network=True, reason="To wait.")
    waiting = api.post(f"{board}/tool", json={"action": "start", "title": "Open", "objective": TEXT}).json()["goalId"]
    (approval,) = eventually(lambda: api.get(f"{board}/approvals").json()["items"])

    api.patch(board, json={"private": True, "members": ["admin"]}).raise_for_status()
    api.post(f"{board}/routines", json={"title": "Leap", "cron": "0 0 29 2 *"}).raise_for_status()

    def state():
        paths = (f"{board}/routines", f"{board}/events", f"{board}/approvals", f"/goals/{met}", f"/goals/{waiting}")
        paths += ("/orgs/team/events?q=b.txt",)
        paths += (f"/goals/{met}/evidence", "/orgs/team/key")  # an equal signature shows that it is the same key
        return [api.get(path).json() for path in paths], api.get(f"/goals/{met}/patch").content

    before = state()
    assert before[0][-2]["signatures"]
    assert before[0][-3]["items"][0]["command"] == "echo done > b.txt"
    back_up_and_restore(embedded, "restored", skipping="# PostgreSQL")
    with closing(sqlite3.connect(embedded.home / "cybernetics.sqlite3")) as source, source:
        source.execute("UPDATE goals_agentrun SET output = 'null' WHERE agent = 'triage' OR agent = 'verify'")
        source.execute("UPDATE sqlite_sequence SET seq = 5000 WHERE name = 'goals_step'")
        nulls = source.execute(NULLS).fetchone()

    with Postgres(durable=False) as server:
        embedded.variables["DATABASE_URL"] = server.url
        embedded.command("migrate")
        assert "another secret key" in embedded.command("copydb", check=False, CYBERNETICS_SECRET_KEY="other").stderr
        assert "chains are whole" in embedded.command("copydb").stdout
        assert "already has rows" in embedded.command("copydb", check=False).stderr
        with psycopg.connect(server.url, autocommit=True) as database:
            database.execute("CREATE DATABASE restored")
        restored = f"{server.url.rpartition('/')[0]}/restored"
        back_up_and_restore(embedded, "restored-again", skipping="# embedded", DATABASE_URL=restored)

        embedded.serve()
        assert state() == before
        assert api.get(board).json()["members"] == ["admin"]
        assert api.post(f"/approvals/{approval['id']}", json={"decision": "allow"}).status_code == 200
        eventually(lambda: api.get(f"/goals/{waiting}").json()["status"] == "met")
        embedded.kill()
        with psycopg.connect(restored) as database:
            assert database.execute(NULLS).fetchone() == nulls != (0,)
            assert database.execute("SELECT max(id) FROM goals_step").fetchone()[0] > 5000
            assert database.execute("SELECT bool_and(finished) FROM goals_goal").fetchone() == (True,)
            with pytest.raises(psycopg.IntegrityError, match="append-only"):
                database.execute("DELETE FROM cybernetics_event")
