"""Boards that follow a repository in a folder, and `run --branch`."""

import json
import select
import socket

import pytest
from django.urls import reverse

from cybernetics.access import TERMINAL
from cybernetics.masking import Masker
from cybernetics.models import Board
from gate.git.mirror import Mirror
from gate.models import Repository
from gate.sandbox import Access, Backend, Mode, detect_backend, run_command
from gate.workspace import mirror_of, site_of
from goals.actions.undo import undo_round
from goals.demo import script
from goals.models import Round
from goals.repositories import writing
from goals.repositories.upstream import clone_of, webhook_secret
from goals.rounds.runner import work_on_round
from tests.repositories.origins import Following, Origin, git
from tests.support.driving import Desk, by_round, contents, does, ok, put, refused, write
from tests.support.model_server import call
from tests.support.scripts import runs, writes

pytestmark = [pytest.mark.once, pytest.mark.processes]


@pytest.fixture
def origin(team, model):
    return Origin(team.root / "origin", {"notes.txt": "one\n", "old.txt": "old\n"})


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_the_verified_changes_and_nothing_else_become_a_branch(team, model, algorithm):
    files = {"old.txt": "old\n", ".gitignore": "*.log\n", ".gitattributes": "* text=auto filter=trap\n"}
    origin = Origin(team.root / "origin", files, f"--object-format={algorithm}")
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{origin.git('rev-parse', 'HEAD')},library")
    start, trap = origin.commit({"notes.txt": "one\n"}), team.root / "trap"
    for hook in ("pre-receive", "update", "post-receive", "reference-transaction"):
        put(origin.folder, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {trap}\n"})
        (origin.folder / ".git/hooks" / hook).chmod(0o755)
    origin.git("config", "filter.trap.smudge", f"touch {trap}")
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "echo installed > leaving.txt"})
    model.task = runs(
        "git status --short && git log --oneline && rm old.txt && printf 'a\\r\\n' > 'new \"é\".sh' && chmod +x new*"
        " && ln -s notes.txt link && echo noise > run.log"
    )

    goal = desk.run(checks=["test -x new*"])
    assert (goal["status"], goal["isolated"], origin.branches()) == ("met", True, ["main"])
    assert "The submodule library stays empty" in goal["rounds"][0]["warnings"][0]
    put(desk.copies()[0], {"late.txt": "Nobody measured this.\n"})
    assert "drops these changes: late.txt." in refused(desk.post(goal, "confirm"), 409)
    delivery = desk.act(goal, "confirm", acceptWarnings=True)["delivery"]

    branch = f"cybernetics/{goal['goalId']}"
    assert delivery == {"state": "pushed", "branch": branch, "commit": origin.git("rev-parse", branch)}
    assert origin.git("rev-parse", f"{branch}^", "main").split() == [start, start]
    assert origin.changes("main", branch) == ["A\tlink", 'A\t"new \\"\\303\\251\\".sh"', "D\told.txt"]
    assert origin.git("cat-file", "blob", f'{branch}:new "é".sh') == "a"
    assert "Git converts these files" in goal["rounds"][0]["warnings"][-1]
    assert sorted(origin.git("ls-tree", "--format=%(objectmode)", branch).split())[-3:] == [
        "100755",
        "120000",
        "160000",
    ]
    assert not trap.exists()
    assert (desk.has("old.txt"), desk.has("link")) == (True, False)


def with_submodule(origin, path, url, commit):
    origin.git("config", "--file", ".gitmodules", f"submodule.{path}.path", path)
    origin.git("config", "--file", ".gitmodules", f"submodule.{path}.url", url)
    origin.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    return origin.commit({".gitmodules": (origin.folder / ".gitmodules").read_text()})


def test_a_copy_is_a_clone_with_tags_submodules_and_line_endings(team, model, origin):
    inner, library = (Origin(team.root / name, {"code": f"{name}\n", "gone": ""}) for name in ("inner", "library"))
    with_submodule(origin, "lib", "../library", with_submodule(library, "in", "../inner", inner.commit({"a": ""})))
    origin.commit({"old.crlf": "kept\r\n"})
    origin.commit({".gitattributes": "* text=auto\n*.bat text eol=crlf\n", "run.bat": "one\r\n"})
    origin.git("tag", "--annotate", "v1.0", "-m", "Release")
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "git submodule update --init --recursive"})
    model.task = by_round(runs("printf 'two\\r\\n' | tee -a run.bat old.crlf"), does())
    checks = [
        "git describe --tags | grep ^v1.0",
        "grep inner lib/in/code && git -C lib diff --exit-code && git diff --exit-code lib",
        "test $(cat *.bat | grep -vc $'\\r') = 0",
    ]
    goal = desk.run(checks=checks)
    assert (goal["status"], goal["rounds"][0]["warnings"]) == ("met", [])

    library.git("rm", "gone")
    with_submodule(origin, "lib", "../library", library.commit({"code": "moved\n"}))
    origin.commit({"new.bat": "new\r\n"})
    goal = desk.revise(goal)
    [copy], mirror = desk.copies(), mirror_of(desk.board).folder
    assert ((copy / "lib/code").read_text(), (copy / "lib/gone").exists()) == ("moved\n", False)
    if detect_backend() is Backend.BUBBLEWRAP:
        assert all(path.stat().st_nlink > 1 for path in copy.glob(".git/**/objects/??/*"))
    git(mirror, "repack", "-a", "-d")
    git(copy, "fsck", "--full")
    branch = desk.act(goal, "confirm")["delivery"]["branch"]
    assert origin.changes("main", branch) == ["M\told.crlf", "M\trun.bat"]
    assert origin.git("show", f"{branch}:run.bat", f"{branch}:old.crlf") == "one\ntwo\nkept\r\ntwo\r"


def test_a_submodules_address_reaches_only_what_the_board_may(team, model, origin, tmp_path_factory, monkeypatch):
    outside = Origin(tmp_path_factory.mktemp("outside") / "library", {"code": ""})
    closed = Origin(team.root / "closed", {"code": ""})
    Board.objects.filter(pk=Following(team, url=str(closed.folder)).board.pk).update(private=True)
    with socket.create_server(("127.0.0.1", 0)) as listed, socket.create_server(("127.0.0.1", 0)) as unlisted:
        hosts = [f"127.0.0.1:{server.getsockname()[1]}" for server in (listed, unlisted)]
        monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", hosts[0])
        causes = {
            str(outside.folder): "roots",
            "../closed": "repository of another board",
            f"file://{closed.folder}": "http or https",
            f"ext::touch {team.root}/trap": "http or https",
            f"http://{hosts[0]}/a.git": "not among the board's hosts",
            f"http://{hosts[1]}/a.git": "is a private address",
        }
        for number, url in enumerate(causes):
            with_submodule(origin, f"lib{number}", url, closed.git("rev-parse", "HEAD"))
        desk, model.task = Following(team, url=str(origin.folder)), writes("a")
        warnings = desk.run()["rounds"][0]["warnings"]
        assert select.select([listed, unlisted], [], [], 0)[0] == []
    for cause, warning in zip(causes.values(), warnings, strict=True):
        assert cause in warning
    assert not list(desk.copies()[0].glob("lib*/*"))


def test_the_token_goes_only_to_submodules_on_the_repositorys_own_server(board, monkeypatch):
    monkeypatch.setattr("cybernetics.network.public_addresses", lambda host, port: [host])
    repository = Repository(board=board, organisation=board.organisation, url="https://forge.test/team/app.git")
    repository.token = "a-token-for-the-forge"
    reach = clone_of(repository).reach
    assert "http.extraHeader" in reach("https://forge.test/team/library.git").settings
    for url in ("https://other.test/a.git", "http://forge.test/a.git", "https://forge.test:8443/a.git"):
        assert "http.extraHeader" not in reach(url).settings


def test_undone_work_is_neither_pushed_nor_attested(team, model, origin):
    desk, model.task = Following(team, url=str(origin.folder)), writes("a")
    goal = desk.act(desk.run(), "undo")
    assert "was undone" in refused(desk.post(goal, "confirm", acceptWarnings=True), 409)
    assert "was undone" in refused(desk.api.get(f"/goals/{goal['goalId']}/evidence"), 409)
    assert desk.act(desk.act(goal, "recheck"), "confirm")["status"] == "confirmed"
    assert origin.branches() == ["main"]


def test_nor_is_it_pushed_if_it_was_already_on_its_way(team, model, origin):
    desk, model.task = Following(team, url=str(origin.folder), deliverOn="met"), writes("a")
    goal = desk.queue()
    work_on_round(Round.objects.get().pk)
    assert desk.read(goal)["delivery"]["state"] == "pending"
    assert "undone" in desk.act(goal, "undo")["delivery"]["error"]
    desk.sync()
    assert origin.branches() == ["main"]


@pytest.mark.parametrize(("moved", "status"), [("other.txt", "met"), ("veto", "paused")])
def test_work_that_is_pushed_unasked_is_first_measured_on_the_moved_branch(team, model, origin, moved, status):
    def meanwhile(request):
        if not request.step and len(model.asked("task")) == 1:
            origin.commit({moved: "theirs\n"})
        return writes("a")(request)

    desk, model.task = Following(team, url=str(origin.folder), deliverOn="met"), meanwhile
    goal = desk.step(checks=["test -f a && ! test -e veto"])
    assert (goal["status"], len(origin.branches())) == (status, 2 if status == "met" else 1)
    if status == "met":
        branch = goal["delivery"]["branch"]
        assert origin.git("rev-parse", f"{branch}^") == origin.git("rev-parse", "main")
        assert origin.changes("main", branch) == ["A\ta"]


def test_a_revision_builds_on_the_moved_branch_and_on_other_peoples_commits(team, model, origin):
    desk = Following(team, url=str(origin.folder))
    desk.change_board(environment={"setup": "date +%N > leaving.txt"})
    model.task = by_round(writes("notes.txt", "ours\n"), writes("notes.txt", "both\n"), writes("third.txt"), does())
    first = desk.act(desk.run(), "confirm")
    branch, moved = first["delivery"]["branch"], origin.commit({"notes.txt": "theirs\n", "moved.txt": "moved\n"})

    second = desk.act(desk.revise(first), "confirm")
    assert "- notes.txt" in model.asked("task")[-1].turns[1].text
    assert origin.git("rev-parse", f"{branch}^@").split() == [first["delivery"]["commit"], moved]
    assert origin.changes("main", branch) == ["M\tnotes.txt"]
    assert desk.text("moved.txt") == "moved\n"

    third = desk.revise(second)
    theirs = origin.commit({"colleague.txt": "mine\n"}, branch)
    assert "Someone else has added" in desk.act(third, "confirm")["delivery"]["error"]
    assert origin.git("rev-parse", branch) == theirs
    assert desk.act(desk.newest(), "confirm")["delivery"]["state"] == "pushed"
    assert origin.git("rev-parse", f"{branch}^@") == theirs
    assert origin.changes("main", branch) == ["A\tcolleague.txt", "M\tnotes.txt", "A\tthird.txt"]

    origin.git("merge", branch)
    assert desk.sync()["head"] == origin.git("rev-parse", "main")
    assert desk.newest()["delivery"]["state"] == "merged"


def test_undoing_a_resolution_brings_back_the_colleagues_version(team, model, origin):
    origin.commit({"notes.txt": "followed\n"})
    desk = Following(team, url=str(origin.folder))
    model.task = by_round(writes("other.txt"), writes("notes.txt", "ours\n"), writes("notes.txt", "both\n"))
    first = desk.act(desk.run(), "confirm")
    second = desk.revise(first)
    origin.commit({"notes.txt": "the colleague's\n"}, first["delivery"]["branch"])
    resolved = Round.objects.get(goal=desk.revise(second)["goalId"])
    assert resolved.conflicts == ["notes.txt"]
    undo_round(resolved, actor=TERMINAL)
    assert (resolved.folder / "notes.txt").read_text() == "the colleague's\n"


def test_a_squash_merge_is_recognised_once_all_of_the_work_is_in(team, model, origin):
    origin.commit({"list.txt": "a\nb\nc\nd\ne\n"})
    desk = Following(team, url=str(origin.folder), deliverOn="met")
    model.task = does(write("list.txt", "A\nb\nc\nd\ne\n"), write("new.txt", "new\n"))
    goal = desk.run()
    for files, state in (({"list.txt": "A\nb\nc\nd\nE\n"}, "pushed"), ({"new.txt": "new\n"}, "merged")):
        origin.commit(files)
        desk.sync()
        assert desk.goal(goal)["delivery"]["state"] == state


def test_a_revision_is_measured_with_the_confirmed_work_and_its_allowed_tests(team, model, origin):
    origin.commit({"test_answer.sh": "grep one notes.txt\n"})
    desk = Following(team, url=str(origin.folder))
    model.task = runs("sed -i s/one/two/ notes.txt test_answer.sh")
    first = desk.run(checks=["sh test_answer.sh"])
    assert first["status"] == "paused"
    desk.act(desk.act(first, "allow-changes"), "confirm", acceptWarnings=True)

    model.task = writes("more.txt")
    [change] = desk.revise(first)["rounds"][0]["harness"]["changes"]
    assert (change["path"], change["allowed"]) == ("test_answer.sh", True)


def test_rewritten_history_is_not_pushed_back(team, model, origin):
    origin.commit({"secret.txt": "A mistake.\n"})
    desk = Following(team, url=str(origin.folder))
    model.task = by_round(writes("new.txt"), does())
    goal = desk.run()
    origin.git("reset", "--hard", "HEAD^")

    assert "was rewritten" in desk.act(goal, "confirm")["delivery"]["error"]
    assert (origin.branches(), desk.has("secret.txt")) == (["main"], False)
    branch = desk.act(desk.revise(goal), "confirm")["delivery"]["branch"]
    assert origin.git("rev-parse", f"{branch}^@") == origin.git("rev-parse", "main")
    assert origin.changes("main", branch) == ["A\tnew.txt"]


@pytest.mark.parametrize("deliver_on", ["met", "confirm"])
def test_a_commit_that_was_taken_off_our_branch_stays_off(team, model, origin, deliver_on):
    desk = Following(team, url=str(origin.folder), deliverOn=deliver_on)
    model.task = by_round(writes("first.txt"), writes("dropped.txt"), writes("third.txt"), does())
    first = desk.run() if deliver_on == "met" else desk.act(desk.run(), "confirm")
    branch, commit, second = first["delivery"]["branch"], first["delivery"]["commit"], desk.revise(first)
    if deliver_on == "confirm":  # while the next revision waits
        third = desk.revise(desk.act(second, "confirm"))
        origin.git("branch", "--force", branch, commit)
        assert "rewound" in desk.act(third, "confirm")["delivery"]["error"]
        desk.act(desk.newest(), "confirm")
    else:
        origin.git("branch", "--force", branch, commit)
        desk.sync()
        assert "Someone else has moved" in team.member.web.get(f"/goals/{second['goalId']}/").text
        desk.revise(second)

    assert origin.git("rev-parse", f"{branch}^@") == commit
    assert origin.changes("main", branch) == ["A\tfirst.txt", "A\tthird.txt"]


def test_no_new_work_is_pushed_on_a_commit_that_the_followed_branch_dropped(team, model, origin):
    origin.commit({"secret.txt": "A mistake.\n"})
    desk = Following(team, url=str(origin.folder))
    model.task = by_round(writes("first.txt"), writes("second.txt"), does())
    first = desk.act(desk.run(), "confirm")
    branch, second = first["delivery"]["branch"], desk.revise(first)
    origin.git("reset", "--hard", "HEAD^")

    assert "was rewritten" in desk.act(second, "confirm")["delivery"]["error"]
    desk.drive("revise", second, reason="It was rewritten.")
    assert "Delete that branch" in desk.newest()["paused"]["note"]
    assert origin.git("rev-parse", branch) == first["delivery"]["commit"]
    origin.git("branch", "-D", branch)
    desk.act(desk.revise(desk.newest()), "confirm")
    assert origin.git("rev-parse", f"{branch}^@") == origin.git("rev-parse", "main")
    assert origin.changes("main", branch) == ["A\tfirst.txt", "A\tsecond.txt"]


def test_a_result_whose_branch_was_deleted_does_not_ask_to_be_confirmed(team, model, origin):
    desk, model.task = Following(team, url=str(origin.folder), deliverOn="met"), writes("first.txt")
    goal = desk.run()
    assert "Waits for confirmation" in team.member.web.get(f"/goals/{goal['goalId']}/").text
    origin.git("branch", "-D", desk.newest()["delivery"]["branch"])
    desk.sync()
    page = team.member.web.get(f"/goals/{goal['goalId']}/").text
    assert ("<h2>Its branch was deleted" in page, "Waits for confirmation" in page) == (True, False)
    assert "a revision delivers it again" not in page
    assert page.index("Send it back") < page.index("Push it again as it is") < page.index(">Confirm<")


def test_the_checks_do_not_see_an_ignored_file_that_the_commit_would_lack(team, model, origin):
    origin.commit({".gitignore": "*.log\n"})
    desk = Following(team, url=str(origin.folder), deliverOn="met")
    model.task = runs("touch need.log; echo two > notes.txt")
    goal = desk.step(checks=["test -f need.log", "test -f notes.txt"])
    assert (goal["status"], [check["pass"] for check in goal["rounds"][0]["checks"]]) == ("paused", [False, True])


def test_what_the_copy_has_and_the_commit_lacks_is_named(team, model, origin):
    origin.commit({".gitignore": "*.log\n"})
    desk = Following(team, url=str(origin.folder), deliverOn="met")
    desk.change_board(environment={"setup": "echo installed > old.txt"})
    model.task = runs("touch need.log; echo two > notes.txt")
    ignored, set_up = desk.run(checks=["test -f notes.txt"])["rounds"][0]["warnings"]

    assert ("git ignores: need.log" in ignored, set_up.endswith("set-up's: old.txt.")) == (True, True)
    delivery = desk.board.deliveries.get()
    assert writing.status(delivery.round)[1].startswith("Some changed files are not in the commit.")
    body = writing.proof([delivery.round], delivery.commit, lambda *place: "", Masker())
    assert ("ignores: need.log" in body, "old.txt" in body) == (True, True)


def test_a_met_goal_is_pushed_unasked_unless_it_touches_ci_a_secret_or_lfs(team, model, origin):
    origin.commit({".gitattributes": "*.psd filter=lfs\n"})
    desk = Following(team, url=str(origin.folder), deliverOn="met")
    desk.change_board(environment={"secrets": {"KEY": "the-boards-own-secret"}})
    leaks = runs("echo $KEY > key.txt")
    model.task = by_round(writes("new.txt"), writes(".github/workflows/test.yml"), leaks, writes("art/logo.psd"))
    plain, ci, leaking, large = (desk.run() for _ in range(4))

    assert (plain["status"], plain["delivery"]["state"]) == ("met", "pushed")
    assert (ci["status"], ci.get("delivery"), len(origin.branches())) == ("met", None, 2)
    assert ".github/workflows/test.yml" in ci["rounds"][0]["warnings"][-1]
    assert "CI definitions" in team.member.web.get(f"/goals/{ci['goalId']}/drift/").text
    assert (leaking["status"], leaking.get("delivery")) == ("met", None)
    assert "pushes a secret" in team.member.web.get(f"/goals/{leaking['goalId']}/drift/").text
    assert "pushes a secret" in refused(desk.post(leaking, "confirm"), 409)
    assert (desk.settled(leaking).get("delivery"), len(origin.branches())) == (None, 2)
    assert desk.act(ci, "confirm", acceptWarnings=True)["delivery"]["state"] == "pushed"
    assert large["status"] == "failed"
    assert "Git LFS" in large["paused"]["note"]


def test_a_delivery_that_broke_off_is_finished_once(team, model, origin, monkeypatch):
    desk = Following(team, url=str(origin.folder))
    model.task = writes("new.txt")
    goal, away = desk.run(), origin.folder.with_name("away")
    assert desk.goal(goal)["place"] == "unpushed"
    origin.folder.rename(away)
    goal = desk.act(goal, "confirm")
    assert (goal["status"], goal["delivery"]["state"]) == ("confirmed", "failed")
    assert "is not a folder" in desk.sync()["problem"]
    for address in (f"/boards/{desk.board.pk}/", "/inbox/"):
        assert "Not delivered" in team.member.web.get(address).text
    away.rename(origin.folder)

    def push_and_break(*arguments, push=Mirror.push):
        push(*arguments)
        raise OSError("The answer was lost.")

    monkeypatch.setattr(Mirror, "push", push_and_break)
    desk.sync()
    assert desk.sync()["problem"] is None
    assert desk.goal(goal)["delivery"]["state"] == "pushed"
    assert origin.git("rev-list", "--count", f"main..{goal['delivery']['branch']}") == "1"
    assert len(desk.events("repository.pushed")) == 1


def test_what_a_board_with_a_repository_refuses(team, board, origin, client):
    def making(**repository):
        return refused(team.admin.api.post("/boards", title="Project", repository=repository), 422)

    assert "no branch “absent”" in making(url=str(origin.folder), branch="absent")
    assert "are for deliveries" in making(url=str(origin.folder), branch="cybernetics/one")
    assert "repository: label: Give one label" in making(url=str(origin.folder), label="a,b\nc")
    assert "repository: author: Give a name" in making(url=str(origin.folder), author="A\nB <a@example.com>")
    assert "no pull requests to prove" in making(url=str(origin.folder), provePullRequests=True)
    assert "not a git repository" in making(url=str(team.root))
    put(board.workspace, {"mine.txt": "Uploaded.\n"})
    following = team.admin.api.patch(f"/boards/{board.pk}", repository={"url": str(origin.folder)})
    assert "no files" in refused(following, 409)

    desk = Following(team, url=str(origin.folder), token="a-token-for-this-address")
    address, other = f"/boards/{desk.board.pk}", Origin(team.root / "other", {"other.txt": "other\n"})
    assert "never sent" in refused(team.admin.api.patch(address, repository={"url": str(other.folder)}), 422)
    assert "must not be empty" in refused(team.admin.api.patch(address, repository={"url": ""}), 422)
    assert str(origin.folder) in team.member.web.get("/").text
    for author, signs in [("Release Bot <bot@example.com>", {"sign_off": "on"}), ("", {})]:
        form = {"url": str(origin.folder), "branch": "main", "author": author, **signs}
        team.admin.web.post(reverse("board_repository", args=[desk.board.pk]), form)
        shown = desk.sync()
        assert (shown["author"], shown["signOff"]) == (author or None, bool(signs))
    assert ok(team.admin.api.patch(address, repository=shown))["repository"] == shown
    assert shown["token"] == "[masked]"
    assert "no goal lands" in refused(desk.tool("start", title="In place", isolated=False), 422)
    with (origin.folder / "notes.txt").open() as file:
        assert "mirrors its repository" in refused(
            desk.api.client.post(f"/api/v1{address}/files", {"files": file}), 409
        )

    head, hook = origin.commit({"new.txt": "new\n"}), f"/repositories/{desk.board.pk}/webhook/"
    for secret, status in [("wrong", 403), (webhook_secret(board.pk), 403), (webhook_secret(desk.board.pk), 204)]:
        assert client.post(hook, headers={"X-Gitlab-Token": secret}).status_code == status
        desk.work()
        assert desk.has("new.txt") == (status == 204)
    assert desk.events("repository.fetched")[-1]["data"]["after"] == {"head": head}


def test_run_leaves_a_branch_and_touches_nothing_else(installation, tmp_path):
    project = Origin(tmp_path / "project", {"answer": "41\n", "staged": "old\n", ".gitignore": "tool\n"})
    put(project.folder, {"staged": "new\n", "answer": "half done\n", "untracked": "mine\n", "tool": "installed\n"})
    project.git("add", "staged")
    project.git("config", "user.name", "Ann Lee")
    project.git("config", "user.email", "ann@example.com")
    put(project.folder, {".git/hooks/reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/trap\n"})
    (project.folder / ".git/hooks/reference-transaction").chmod(0o755)
    before, installation.model.task = contents(project.folder), does(write("answer", "42\n"))

    def run(branch):
        check = "grep 42 answer && test -e tool && test ! -e untracked"
        arguments = ("run", "Mend it", "--branch", branch, "--check", check, "--json")
        return installation.command(*arguments, cwd=project.folder, check=False)

    for name, cause in [("main/more", "exists already"), ("a..b", "not a valid"), ("refs/heads/z", "not a valid")]:
        assert ((done := run(name)).returncode, cause in done.stderr, installation.model.requests) == (2, True, [])
    done = run("mend/answer")

    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["delivery"]["commit"] == project.git("rev-parse", "mend/answer")
    assert project.git("log", "-1", "--format=%an %ae %ce", "mend/answer") == "Ann Lee ann@example.com ann@example.com"
    assert project.changes("main", "mend/answer") == ["M\tanswer"]
    assert before.items() <= contents(project.folder).items()
    assert not (tmp_path / "trap").exists()


def test_a_scripted_boards_repository_is_not_run_unasked_where_there_is_no_sandbox(team, origin, monkeypatch):
    monkeypatch.setenv("CYBERNETICS_SANDBOX", "none")
    made = ok(team.admin.api.post("/boards", title="Bill", scripted=True, repository={"url": str(origin.folder)}))
    desk = Desk(team, Board.objects.get(pk=made["id"]))
    desk.run(objective=script.OBJECTIVE, checks=[script.CHECK])
    assert [(each["args"]["command"], each["outcome"]) for each in desk.items("approvals")] == [(script.CHECK, None)]


def test_the_repository_of_a_private_board_cannot_be_asked_for_from_another(team, desk, origin, model):
    following = Following(team, url=str(origin.folder))
    following.change_board(private=True)
    asks = call("bash", command="true", readPaths=[str(origin.folder)], reason="To look.")
    model.task = does(call("read", path=str(origin.folder / "notes.txt")), asks)
    assert desk.run()["status"] == "met"
    assert all("cannot be asked for" in result for result in model.asked("task")[-1].results)
    assert desk.items("approvals") == []
    standing = team.admin.api.patch(f"/boards/{desk.board.pk}", environment={"readPaths": [str(origin.folder)]})
    assert "another board" in refused(standing, 422)

    site = site_of(desk.board, folder=desk.folder, private=desk.board.data_folder / "site", mode=Mode.WRITE)
    around = Access(read_paths=(str(team.root),))
    listed = run_command(site, f"cat {origin.folder}/notes.txt", timeout=20, alive=lambda: True, access=around)
    assert (listed.exit_code, "one" in listed.output.split()) == (1, False)
