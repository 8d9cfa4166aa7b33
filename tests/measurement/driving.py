"""A member who hands goals to one board through the API, and waits for the workers."""

import os
import subprocess

from tests.support.driving import ok
from tests.support.model_server import call
from tests.support.scripts import report, steps, verdict
from tests.support.working import work_until_quiet

UNMET = steps(verdict(False, gaps=["More is needed."]))


def refused(response, status):
    assert response.status_code == status, response.content
    return response.json()["detail"]


def write(path, content="done\n"):
    return call("write", path=path, content=content)


def does(*calls, **reported):
    return steps(*calls, report(**reported))


def by_round(*scripts):
    """The next script for each fresh agent, and then the last one again."""
    remaining, current = iter(scripts), scripts[0]

    def script(request):
        nonlocal current
        if request.step == 0:
            current = next(remaining, current)
        return current(request)

    return script


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents(folder):
    """The mode of everything in it, with the bytes of each file and the target of each link."""
    return {str(path.relative_to(folder)): (path.lstat().st_mode, _content(path)) for path in folder.rglob("*")}


def _content(path):
    if path.is_symlink():
        return path.readlink()
    return path.read_bytes() if path.is_file() else None


def git(folder, *arguments, input=None):
    command = ["git", "-c", "user.name=member", "-c", "user.email=member@example.com", *arguments]
    subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, input=input, check=True, capture_output=True)


def commit_all(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Begin")


def changed(round):
    return {change["path"]: change["status"] for change in round["diff"]["files"]}


class Desk:
    def __init__(self, team, board):
        self.team, self.board, self.api, self.folder = team, board, team.member.api, board.workspace

    def put(self, files):
        put(self.folder, files)

    def text(self, path):
        return (self.folder / path).read_text()

    def has(self, path):
        return os.path.lexists(self.folder / path)

    def configure(self, **settings):
        ok(self.team.admin.api.patch("/orgs/team/config", **settings))

    def change_board(self, **changes):
        ok(self.team.admin.api.patch(f"/boards/{self.board.pk}", **changes))

    def queue(self, action="start", **arguments):
        return ok(self.api.tool(self.board, action, **{"title": "Do it", "waitSeconds": 0, **arguments}))

    def run(self, action="start", **arguments):
        return self.finish(self.queue(action, **arguments))

    def step(self, **arguments):
        return self.run("round", **arguments)

    def tool(self, action, goal, **arguments):
        reply = ok(self.api.tool(self.board, action, goalId=goal["goalId"], waitSeconds=0, **arguments))
        return self.finish(reply)

    def finish(self, goal):
        work_until_quiet()
        return self.read(goal)

    def read(self, goal):
        return ok(self.api.get(f"/goals/{goal['goalId']}"))

    def post(self, goal, route, **body):
        return self.api.post(f"/goals/{goal['goalId']}/{route}", **body)

    def act(self, goal, route, **body):
        return self.finish(ok(self.post(goal, route, **body)))

    def download(self, goal, route, **query):
        response = self.api.get(f"/goals/{goal['goalId']}/{route}", **query)
        assert response.status_code == 200, response.content
        return response.content

    def events(self, kind):
        return [each for each in ok(self.api.get(f"/boards/{self.board.pk}/events"))["items"] if each["type"] == kind]

    def copies(self):
        return list((self.board.data_folder / "copies").glob("cyb-*"))
