"""Signed evidence: what it states, and that nothing but the statement as signed is verified."""

import base64
import io
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from google.protobuf.json_format import Parse
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

from cybernetics import envelopes
from cybernetics.actions.keys import public_key_of, replace_key
from cybernetics.errors import Invalid
from cybernetics.models import Chain, Event, SigningKey
from gate.workspace import store_of
from goals.models import Goal
from goals.terminal import files as terminal
from tests.proof.projects import MENDED, UNITTEST
from tests.support.driving import UNMET, commit_all, does, git, ok, put, refused, write
from tests.support.installation import COMMAND
from tests.support.model_server import call
from tests.support.scripts import runs, writes
from tests.support.working import work_until_quiet

pytestmark = [pytest.mark.once, pytest.mark.processes]

CHECK = "python3 -m unittest"


def key_of(desk):
    return ok(desk.api.get("/orgs/team/key"))["publicKey"].encode()


def statement_in(file):
    return json.loads(base64.b64decode(json.loads(file)["payload"]))


def verify(folder, file, key, *more):
    put(folder, {"evidence.json": file, "key.pem": key})
    arguments = ["verify", folder / "evidence.json", "--key", folder / "key.pem", *more]
    call_command("evidence", *arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue()


def test_it_states_what_was_measured_and_other_tools_read_it(desk, model):
    desk.change_board(environment={"secrets": {"TOKEN": "a-declared-secret"}})
    desk.put(UNITTEST | {"a.b": "sorted before the folder", "a/b": "", "run.sh": "#!/bin/sh\n", ".gitignore": "*.log"})
    (desk.folder / "run.sh").chmod(0o755)
    (desk.folder / "link").symlink_to("a/b")
    commit_all(desk.folder)
    model.task = does(write("calc.py", MENDED), write("work.log"), call("bash", command="true", network=True))
    hidden = {"command": "python3 withheld.py", "files": {"withheld.py": "import calc\nassert calc.add(70, 7) == 77\n"}}
    goal = desk.run("Mend it before-it-was-declared", checks=[CHECK], hiddenChecks=[hidden])
    ok(desk.team.admin.api.post(f"/approvals/{desk.items('approvals')[0]['id']}", decision="allow"))
    work_until_quiet()
    desk.change_board(environment={"secrets": {"LATER": "before-it-was-declared"}})
    desk.act(goal, "confirm")
    file = desk.download(goal, "evidence")

    envelope = Envelope.from_dict(json.loads(file))
    envelope.verify([SSlibKey.from_crypto(envelopes.read_public_key(key_of(desk)))], threshold=1)
    Statement.copy_from_pb(Parse(envelope.payload, statement_pb2.Statement())).validate()
    assert envelope.payload_type == "application/vnd.in-toto+json"

    git(desk.folder, "add", ".")
    tree = subprocess.check_output(["git", "write-tree"], cwd=desk.folder, text=True).strip()
    statement = statement_in(file)
    stated, chain = statement["predicate"], Chain.objects.get(pk=desk.board.pk)
    assert statement["subject"] == [{"name": goal["goalId"], "digest": {"gitTree": tree}}]
    assert [(check["before"], check["after"]) for check in stated["checks"]] == [
        (
            {"pass": False, "exitCode": 1, "tests": {"passed": 1, "failed": 1, "skipped": 0}},
            {"pass": True, "exitCode": 0, "tests": {"passed": 2, "failed": 0, "skipped": 0}},
        )
    ]
    assert stated["hiddenChecks"] == [{"before": {"pass": False}, "after": {"pass": True}}]
    assert (stated["objective"], stated["proof"]["level"]) == ("Mend it [masked]", "held-out")
    assert {"agent": "verify", "model": "openai/scripted"} in stated["models"]
    assert [(each["by"], each["args"]) for each in stated["approvals"]] == [("admin", {"command": "true"})]
    assert (stated["confirmed"]["by"], stated["confirmed"]["gitTree"]) == ("member", tree)
    assert stated["audit"] == {"chain": chain.pk, "length": chain.length, "head": chain.head}
    assert [text for text in (b"withheld", b"was-declared", b"AssertionError") if text in envelope.payload] == []


def test_verifying_leads_with_the_lines_to_read(desk, model, tmp_path):
    desk.configure(proofSeconds=None, strengthen=False)
    desk.put(UNITTEST)
    model.task = does(write("calc.py", f"{MENDED}DEBUG = True\n"))
    printed = verify(tmp_path, desk.download(desk.run(checks=[CHECK]), "evidence"), key_of(desk))
    assert (
        "\nYour tests hold 1 of the 2 changed lines. Read this one.\n  calc.py:3-3 (untested)\nProof: tested."
        in printed
    )


def test_evidence_with_no_map_from_release_1_1_verifies(tmp_path):
    replies = json.loads((Path(__file__).parents[1] / "release" / "1.1.0" / "replies.json").read_text())
    replies = next(each for each in replies.values() if "/orgs/team/key" in each)
    file = next(reply for address, reply in replies.items() if address.endswith("/evidence"))
    printed = verify(tmp_path, json.dumps(file), replies["/orgs/team/key"]["publicKey"])
    assert [line.partition(":")[0] for line in printed.splitlines()] == ["Verified", "Proof", "Tree"]


def test_it_names_who_allowed_each_change_to_the_tests(desk, model):
    tests = {"test_calc.py": UNITTEST["test_calc.py"], "test_more.py": UNITTEST["test_calc.py"]}
    desk.put(UNITTEST | tests)
    model.task = does(*(write(path, text.replace("3), 5", "3), -1")) for path, text in tests.items()))
    goal = desk.run(checks=[CHECK], mayChange=["test_more.py"])
    ok(desk.team.admin.api.post(f"/goals/{goal['goalId']}/allow-changes"))
    changes = statement_in(desk.download(desk.settled(goal), "evidence"))["predicate"]["harnessChanges"]
    assert {each["path"]: each["allowedBy"] for each in changes} == {"test_calc.py": "admin", "test_more.py": "member"}


def test_no_byte_can_change_but_a_file_can_be_saved_another_way(desk, tmp_path):
    file, pem = desk.download(desk.run(), "evidence"), key_of(desk)
    key = envelopes.read_public_key(pem)
    ends = {file.index(b'","signatures'), file.index(b'"}]')}  # where base64 has bits to spare
    for at, byte in enumerate(file):
        others = range(256) if ends & {at + 1, at + 2, at + 3} else (byte ^ 1, ord(" "))
        for other in [b"", *(bytes([each]) for each in others if each != byte)]:
            with pytest.raises(Invalid):
                envelopes.verified(file[:at] + other + file[at + 1 :], key)

    indented = json.dumps(json.loads(file), indent=2, sort_keys=True).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        assert "was met" in verify(tmp_path, indented.encode(encoding), b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"))
    another = replace_key(desk.team.organisation, actor=desk.team.operator.actor).encode()
    for wrong_file, wrong_key, reason in [
        (b'{"payload":"e30=",' + file[1:], pem, "given twice"),
        (b'{"note":"unsigned",' + file[1:], pem, "note: Extra inputs"),
        (b"[" * 100_000, pem, "cannot be read as JSON"),
        (file, another, "no signature by this key"),
        (file, b"{}", "not an Ed25519 public key"),
    ]:
        with pytest.raises(CommandError, match=reason):
            verify(tmp_path, wrong_file, wrong_key)


def test_a_copy_of_the_workspace_matches_until_a_measured_file_differs(desk, model, tmp_path):
    desk.put({".gitignore": "build\n"})
    model.task = does(write("build/report.txt"), write("build/other.txt"), artifacts=["build/report.txt"])
    goal = desk.run()
    copy = shutil.copytree(desk.folder, tmp_path / "copy")
    given = desk.download(goal, "evidence"), key_of(desk), "--workspace", copy
    put(copy, {"build/other.txt": "never measured"})
    assert "The workspace matches" in verify(copy, *given)  # although the evidence and the key now lie in it

    shutil.rmtree(store_of(desk.board).git_dir / "objects")  # as after the retention period
    assert desk.download(goal, "evidence") == given[0]
    put(copy, {"build/report.txt": "edited"})
    with pytest.raises(CommandError, match=r"does not match\. A file was changed, added or removed"):
        verify(copy, *given)


def test_a_workspace_that_does_not_match_is_told_why(desk, model, tmp_path):
    model.task = does(write("notes.txt"))
    goal = desk.run(isolated=True)
    with pytest.raises(CommandError, match="as they were before the work"):
        verify(tmp_path, desk.download(goal, "evidence"), key_of(desk), "--workspace", desk.folder)
    desk.put({"meanwhile.txt": "a person's"})
    desk.act(goal, "confirm", acceptWarnings=True)
    with pytest.raises(CommandError, match="the files that were confirmed, which include other changes"):
        verify(tmp_path, desk.download(goal, "evidence"), key_of(desk), "--workspace", desk.folder)


def test_only_a_met_goal_with_a_snapshot_has_evidence(desk, model):
    quick = desk.run(depth="quick")
    assert "was quick" in refused(desk.api.get(f"/goals/{quick['goalId']}/evidence"), 409)
    model.verify = UNMET
    assert "Only a met or confirmed" in refused(desk.api.get(f"/goals/{desk.step()['goalId']}/evidence"), 409)


def test_the_key_is_made_once_and_never_silently_again(desk, settings):
    start = threading.Barrier(4)

    def ask(_):
        start.wait()
        try:
            return public_key_of(desk.team.organisation, actor=desk.team.reviewer.actor)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        (key,) = set(threads.map(ask, range(4)))
    assert Event.objects.get(type="organisation.key_made").data["after"] == {"publicKey": key}

    goal = desk.run()
    settings.SECRET_KEY = "another secret key"
    assert "cybernetics newkey team" in refused(desk.api.get(f"/goals/{goal['goalId']}/evidence"), 409)
    assert (key_of(desk), SigningKey.objects.count()) == (key.encode(), 1)
    replace_key(desk.team.organisation, actor=desk.team.operator.actor)
    assert envelopes.verified(desk.download(goal, "evidence"), envelopes.read_public_key(key_of(desk)))


def test_run_does_not_save_it_through_a_link_that_the_work_made(desk, model, tmp_path):
    file = terminal.evidence_destination(desk.folder / "evidence.json")
    model.task = runs(f"ln -s {tmp_path}/outside evidence.json")
    with pytest.raises(Invalid, match="symbolic link"):
        terminal.save_evidence(Goal.objects.get(pk=desk.run()["goalId"]), file)
    assert not (tmp_path / "outside").exists()


def test_run_writes_it_and_verifying_needs_no_data_directory(installation, tmp_path):
    (project := tmp_path / "project").mkdir()
    (home := tmp_path / "nobody").mkdir()
    installation.model.task = writes("notes.txt")
    assert installation.command("run", "Write", "--evidence", "absent/e.json", cwd=project, check=False).returncode == 2
    printed = installation.command("run", "Write", "--evidence", "e.json", cwd=project).stdout
    (key,) = installation.home.glob("*.pem")
    assert str(key) in printed

    variables = {"HOME": str(home), "CYBERNETICS_HOME": str(home / "data"), "DATABASE_URL": "unusable"}
    command = [*COMMAND, "evidence", "verify", "e.json", "--key", key, "--workspace", "."]
    assert subprocess.run(command, cwd=project, env=variables).returncode == 0
    (project / "notes.txt").write_text("edited")
    assert (subprocess.run(command, cwd=project, env=variables).returncode, list(home.iterdir())) == (1, [])
