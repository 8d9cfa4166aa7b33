"""Keeps what this release stores, serves and documents, for later releases to be held to.

Run `python -m tests.release.capture` once for each release, and commit the new folder beside this file.
"""

import gzip
import json
import os
import re
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from tests.proof.projects import MENDED, UNITTEST
from tests.support.installation import Installation, eventually
from tests.support.model_server import call, say
from tests.support.scripts import ScriptedModel, exam, report, steps, triage, verdict, writes
from tests.support.services import Postgres, program

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/openapi.json"))
FOR_MAINTAINERS = ("architecture", "eval", "performance", "reliability", "replay")
SECRET_KEY = "the-secret-key-of-the-release-fixtures-and-of-nothing-else"
PROVIDER_KEY = "the-key-of-a-provider-that-does-not-exist"
ADD_PROVIDER = f"""
from cybernetics.access import TERMINAL, get_organisation
from cybernetics.actions.providers import add_provider
add_provider(get_organisation(TERMINAL, "team"), "own", kind="openai-compatible", base_url="http://127.0.0.1:9/v1",
             api_key="{PROVIDER_KEY}", allow_private=True, actor=TERMINAL)
"""


def fill(api, model):
    """A board with a confirmed goal, a revision, a conversation, and a round that waits."""

    def post(path, **body):
        return api.post(path, json=body).raise_for_status().json()

    def items(name):
        return api.get(f"{board}/{name}").json()["items"]

    settings = {"axioms": ["Write plainly."], "roles": {"writer": {"provider": "openai", "model": "scripted"}}}
    api.patch("/orgs/team/config", json=settings).raise_for_status()
    board = f"/boards/{post('/boards', title='发布 notes')['id']}"
    writing = call("write", path="notes.txt", content="Notes\n").thinking("They want notes.")
    model.task = steps(writing, report(artifacts=["notes.txt"], nextStepThoughts=["Add an index"]))
    model.verify, model.triage = steps(verdict()), steps(triage(defer=[{"step": "Add an index"}]))
    first = post(f"{board}/tool", title="Write the notes", checks=["test -s notes.txt"], protect=["tests"])["goalId"]
    post(f"/goals/{first}/answer", text="Keep them short.")
    post(f"{board}/tool", action="collect", goalId=first, waitSeconds=60)
    post(f"/goals/{first}/confirm")

    model.task = steps(call("bash", command="echo more >> notes.txt", network=True, reason="To fetch more"), report())
    second = post(f"{board}/tool", action="revise", goalId=first, reason="More is needed", executor="persistent")
    eventually(lambda: items("approvals"))
    model.session = steps(say("One goal waits for an approval."))
    post(f"{board}/messages", text="How is it going?")
    eventually(lambda: items("events")[-1]["type"] == "conversation.turn_ended")
    lists = [f"{board}/{name}" for name in ("goals", "messages", "approvals", "events", "usage")]
    return {"board": board, "waiting": second["goalId"]}, [
        "/orgs/team/config",
        f"/goals/{first}",
        f"/goals/{second['goalId']}",
        *lists,
    ]


def fill_project(api, model):
    """A private board with an environment, a routine, a hidden check with its evidence, and a plan under way."""

    def post(path, **body):
        return api.post(path, json=body).raise_for_status().json()

    environment = {
        "variables": {"MODE": "test"},
        "secrets": {"DEPLOY_KEY": "a-stored-secret"},
        "hosts": ["example.com"],
    }
    made = post("/boards", title="Project", private=True, members=["admin"], environment=environment)
    board = f"/boards/{made['id']}"
    routine = post(f"{board}/routines", title="Keep it", checks=["true"], cron="0 9 * * 1", watch=True)
    api.patch(f"/routines/{routine['id']}", json={"enabled": False}).raise_for_status()

    model.task, model.verify = steps(call("write", path="sum.txt", content="3\n"), report()), steps(verdict())
    hidden = [{"command": "cmp sum.txt wanted.txt", "files": {"wanted.txt": "3\n"}}]
    proven = post(f"{board}/tool", title="Add up", checks=["test -s sum.txt"], hiddenChecks=hidden)["goalId"]
    post(f"/goals/{proven}/confirm")

    planned = [{"key": "first", "title": "First"}, {"key": "second", "title": "Second", "after": ["first"]}]
    post(f"/proposals/{post(f'{board}/tool', action='plan', goals=planned)['proposalId']}", decision="accept")
    eventually(lambda: any(goal["status"] == "met" for goal in api.get(f"{board}/goals").json()["items"]))
    lists = [f"{board}/{name}" for name in ("goals", "proposals", "routines", "events")]
    return [board, *lists, f"/goals/{proven}", f"/goals/{proven}/evidence", "/orgs/team/key"]


def fill_proved(api, model):
    """A board whose goal has a map, an exam and a note on a line, and a cancelled goal whose work is in its copy."""

    def post(path, **body):
        return api.post(path, json=body).raise_for_status().json()

    board = f"/boards/{post('/boards', title='Calculator')['id']}"
    api.post(f"{board}/files", files=[("files", file) for file in UNITTEST.items()]).raise_for_status()
    tests = {"test_exam.py": UNITTEST["test_calc.py"].replace("2, 3), 5", "4, 4), 8")}
    model.exam = steps(exam("python3 -m unittest test_exam", tests))
    model.task = writes("calc.py", f"{MENDED}LIMIT = 5\n")
    mended = post(f"{board}/tool", title="Mend add", checks=["python3 -m unittest"])["goalId"]
    model.task = writes("calc.py", MENDED)
    post(f"/goals/{mended}/answer", notes=[{"path": "calc.py", "line": 3, "text": "Nobody asked for this."}])
    post(f"{board}/tool", action="collect", goalId=mended, waitSeconds=120)
    assert api.get(f"/goals/{mended}").json()["proof"]["exam"]["outcome"] == "passed"

    model.task = steps(call("write", path="draft.txt", content="Draft\n"), report(question="Which format?"))
    unmet = post(f"{board}/tool", title="Write a draft")["goalId"]
    post(f"{board}/tool", action="cancel", goalId=unmet)
    return [f"{board}/goals", f"{board}/events", f"/goals/{mended}", f"/goals/{mended}/evidence", f"/goals/{unmet}"]


def main():
    kept = Path(__file__).parent / version("cybernetics-server")
    kept.mkdir()
    keep_manual(Path(__file__).parents[2], kept)
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as model, Installation(Path(scratch), model) as made:
        made.variables["CYBERNETICS_SECRET_KEY"] = SECRET_KEY
        made.variables["PATH"] = os.defpath  # or tracebacks would keep the paths of this machine's own Python
        made.command("addorg", "team")
        token = made.token("admin", "admin")
        made.command("shell", "-c", ADD_PROVIDER)
        server = made.serve()
        with made.api(token) as api:
            of_the_project = fill_project(api, model)
            proved = fill_proved(api, model)
            names, paths = fill(api, model)
            paths += of_the_project + proved
            replies = {path: api.get(path).json() for path in paths}
            del replies[of_the_project[0]]["workspace"]  # it moves with the data directory
            _write(kept / "replies.json", {"token": token, **names, "replies": replies})
            _write(kept / "openapi.json", api.get("/openapi.json").json())
        server.terminate()
        server.wait()
        with closing(sqlite3.connect(made.home / "cybernetics.sqlite3")) as database:
            database.execute("VACUUM INTO ?", [f"{scratch}/whole.sqlite3"])
        (kept / "cybernetics.sqlite3.gz").write_bytes(
            gzip.compress(Path(scratch, "whole.sqlite3").read_bytes(), mtime=0)
        )
        with tarfile.open(kept / "files.tar.gz", "w:gz") as files:
            for name in ("boards", "workspaces"):
                files.add(made.home / name, name, filter=_without_owner)
        (kept / "postgresql.sql.gz").write_bytes(gzip.compress(dumped_from_postgresql(made), mtime=0))


def keep_manual(checkout, kept):
    pages = [page for page in sorted(checkout.glob("docs/**/*.md")) if page.stem not in FOR_MAINTAINERS]
    with tarfile.open(kept / "manual.tar.gz", "w:gz") as manual:
        for page in (checkout / "README.md", *pages):
            manual.add(page, page.relative_to(checkout), filter=_without_owner)


def dumped_from_postgresql(installation):
    """The same data, as the release stores it there."""
    with Postgres(durable=False) as server:
        for command in ("migrate", "copydb"):
            installation.command(command, DATABASE_URL=server.url)
        dump = subprocess.check_output([program("pg_dump"), "--no-owner", "--no-privileges", server.url])
    # Older versions of psql do not know these.
    return re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)


def _without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _write(path, value):
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
