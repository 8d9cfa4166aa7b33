"""Files going in and out, and who may send and fetch them."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from cybernetics.actions.boards import create_board
from tests.support.driving import Desk, commit_all, contents, does, git, ok, put, refused
from tests.support.model_server import call, say
from tests.support.scripts import report, steps, verdict, writes

pytestmark = pytest.mark.once

DATA = b"\xef\xbb\xbfa,b\r\n1,\x002\r\n"


def send(api, board, files, route="files", **fields):
    uploads = [SimpleUploadedFile(name, content) for name, content in files]
    return api.client.post(f"/api/v1/boards/{board.pk}/{route}", {"files": uploads, **fields})


def upload(desk, name="data.csv", **fields):
    return send(desk.api, desk.board, [(name, DATA)], **fields)


def clone(desk, url):
    return desk.team.admin.api.post(f"/boards/{desk.board.pk}/clone", url=url)


class Repositories(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path.startswith("/locked"):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def host(tmp_path):
    """Serves a repository at /.git."""
    put(tmp_path / "origin", {"README": "cloned\n"})
    commit_all(tmp_path / "origin")
    git(tmp_path / "origin", "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Repositories, directory=tmp_path / "origin")) as server:
        server.asked, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def public_host(host, monkeypatch):
    monkeypatch.setattr("cybernetics.network.is_public", lambda address: address == "127.0.0.1")
    return host


def test_an_upload_arrives_unchanged_and_is_snapshotted_even_if_ignored(desk, model):
    desk.put({".gitignore": "*.csv\n"})
    assert ok(upload(desk, "数据 1.csv", folder="in/raw"))["items"] == ["in/raw/数据 1.csv"]
    assert (desk.folder / "in/raw/数据 1.csv").read_bytes() == DATA
    model.task = does(call("bash", command="echo spoilt > in/raw/*.csv"))
    desk.act(desk.run(), "rounds/1/undo")
    assert (desk.folder / "in/raw/数据 1.csv").read_bytes() == DATA
    assert len(desk.events("workspace.uploaded")) == 1


def test_a_bad_upload_is_refused_whole(desk, tmp_path, monkeypatch):
    (tmp_path / "outside").mkdir()
    (desk.folder / "link").symlink_to(tmp_path / "outside")
    desk.put({"file": "mine", "taken/inner": "mine"})
    before = contents(desk.folder)
    for folder in ("../up", str(tmp_path / "outside"), ".git/hooks", "a\\..\\.."):
        assert "not a usable path" in refused(upload(desk, folder=folder), 422)
    for folder in ("link", "file/below"):
        assert "in the way" in refused(upload(desk, folder=folder), 409)
    assert "in the way" in refused(send(desk.api, desk.board, [("new", DATA), ("taken", DATA)]), 409)
    assert "name of its own" in refused(send(desk.api, desk.board, [("a", DATA), ("a", DATA)]), 422)
    monkeypatch.setattr("cybernetics.limits.UPLOAD_BYTES", 4)
    assert "over the limit" in refused(upload(desk), 413)
    assert contents(desk.folder) == before
    assert contents(tmp_path / "outside") == contents(desk.board.data_folder / "incoming") == {}


def test_an_upload_needs_a_managed_workspace_and_waits_for_no_goal(desk, team):
    (team.root / "project").mkdir()
    attached = create_board(team.organisation, "Attached", actor=team.admin.actor, workspace=team.root / "project")
    assert "attached folder" in refused(upload(Desk(team, attached)), 409)
    goal = desk.queue()
    assert ok(upload(desk))
    assert desk.finish(goal)["status"] == "met"


def test_every_agent_can_read_an_attachment_and_none_can_change_it(desk, model, sandbox, work):
    def session(request):
        path = re.search(r"/\S+notes\.txt", request.user_texts[0])[0]
        return say(path) if request.results else call("read", path=path)

    model.session = session
    ok(send(desk.api, desk.board, [("notes.txt", b"attached\n")], "messages/with-files", text="See this."))
    work()
    assert "attached" in model.asked("session")[-1].results[0]
    path = ok(desk.api.get(f"/boards/{desk.board.pk}/messages"))["items"][-1]["text"]
    model.task = does(call("bash", command=f"cp {path} copy; echo spoilt > {path}"))
    model.verify = steps(call("read", path=path), verdict())
    assert desk.run(checks=[f"cmp {path} copy"])["status"] == "met"
    assert "attached" in model.asked("verify")[-1].results[0]


def test_a_clone_fills_an_empty_workspace_and_keeps_no_password(desk, public_host):
    ok(clone(desk, f"http://admin:hunter2@{public_host.address}/.git"))
    assert desk.text("README") == "cloned\n"
    assert "hunter2" not in str(contents(desk.folder))
    assert desk.events("workspace.cloned")[0]["data"] == {"url": f"http://{public_host.address}/.git"}
    assert "not empty" in refused(clone(desk, f"http://{public_host.address}/.git"), 409)


@pytest.mark.parametrize("credentials", ["admin:hunter2", "hunter2"])
def test_a_failed_clone_gives_the_cause_without_the_credentials(desk, public_host, credentials):
    detail = refused(clone(desk, f"http://{credentials}@{public_host.address}/locked"), 422)
    assert "git could not clone it" in detail
    assert "hunter2" not in detail
    assert contents(desk.folder) == {}
    assert ok(upload(desk))


def test_an_admin_cannot_clone_from_the_servers_disk_or_network(desk, host, tmp_path):
    assert "private address" in refused(clone(desk, f"http://{host.address}/.git"), 422)
    for url in (f"{tmp_path}/origin", f"file://{tmp_path}/origin"):
        assert "http or https" in refused(clone(desk, url), 422)
    assert not host.asked


def test_the_operator_can_open_a_private_host_to_clones(desk, host, monkeypatch):
    monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", host.address)
    ok(clone(desk, f"http://{host.address}/.git"))
    assert desk.text("README") == "cloned\n"


def test_an_artifact_is_served_as_it_was_reported_and_never_as_a_page(desk, model):
    model.task = writes("out/page.html", "<script>")
    goal = desk.run()
    desk.put({"out/page.html": "later"})
    response = desk.api.get(f"/goals/{goal['goalId']}/rounds/1/artifacts/0")
    assert (response.content, response["Content-Type"]) == (b"<script>", "application/octet-stream")
    assert response["Content-Disposition"] == 'attachment; filename="page.html"'


def test_only_files_in_the_workspace_can_be_fetched(desk, model, tmp_path):
    put(tmp_path, {"private": "private"})
    desk.put({"folder/a": "a"})
    (desk.folder / "link").symlink_to(tmp_path / "private")
    model.task = does(artifacts=["link", str(tmp_path / "private"), "folder", "missing", "a\0b"])
    goal = desk.run()
    assert goal["status"] == "met"
    for index in range(6):
        assert refused(desk.api.get(f"/goals/{goal['goalId']}/rounds/1/artifacts/{index}"), 404)


def test_a_quick_goal_hands_over_files_from_its_scratch_folder(desk, model, sandbox):
    def script(request):
        if request.results:
            return report(artifacts=re.findall(r"/\S+table\.csv", request.results[0]))
        return call("bash", command='echo 1,2 > "$TMPDIR/table.csv"; echo "$TMPDIR/table.csv"')

    model.task = script
    goal = desk.run(depth="quick")
    assert desk.download(goal, "rounds/1/artifacts/0") == b"1,2\n"
    assert refused(desk.api.get(f"/goals/{goal['goalId']}/patch"), 404)


@pytest.mark.parametrize(
    ("who", "reading", "deciding", "managing"),
    [
        ("admin", 200, 200, 200),
        ("member", 200, 200, 403),
        ("reviewer", 200, 403, 403),
        ("agent", 200, 403, 403),
        ("outsider", 404, 404, 404),
    ],
)
def test_who_may_use_each_route(desk, model, public_host, who, reading, deciding, managing):
    api, board = getattr(desk.team, who).api, desk.board
    assert api.post(f"/boards/{board.pk}/clone", url=f"http://{public_host.address}/.git").status_code == managing
    assert send(api, board, [("data", DATA)]).status_code == deciding
    model.task = writes("a")
    goal, dropped = desk.run(isolated=True), desk.drive("cancel", desk.run(isolated=True))
    path = f"/goals/{goal['goalId']}"
    for route in (f"{path}/patch", f"{path}/rounds/1/artifacts/0", f"/boards/{board.pk}/usage"):
        assert api.get(route).status_code == reading, route
    assert api.post(f"{path}/budget", tokens=5000).status_code == deciding
    for route in ("recheck", "resolve", "confirm", "rounds/1/undo"):
        assert api.post(f"{path}/{route}").status_code == deciding, route
        desk.finish(goal)
    assert api.post(f"/goals/{dropped['goalId']}/discard").status_code == deciding
    assert send(api, board, [("data", DATA)], "messages/with-files", text="See this.").status_code == deciding
