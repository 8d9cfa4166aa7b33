"""Driving goals through the API, as one person on one board, and looking at the files that they leave."""

import os
import subprocess

from tests.support.model_server import call
from tests.support.scripts import report, steps, verdict
from tests.support.working import work_until_quiet

UNMET = steps(verdict(False, gaps=["More is needed."]))


def ok(response):
    assert response.status_code == 200, response.content
    return response.json()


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


def _id(goal):
    return goal["goalId"] if isinstance(goal, dict) else goal


class Driver:
    """A `goal` is its id, or any reply that names it."""

    def __init__(self, person, board):
        self.api, self.board = person.api, board

    def tool(self, action, **arguments):
        return self.api.tool(self.board, action, **arguments)

    def queue(self, title="Write the notes", action="start", **arguments):
        return ok(self.tool(action, title=title, **{"waitSeconds": 0, **arguments}))

    def start(self, *title, **arguments):
        """Gives the goal's id. Its round is only queued."""
        return self.queue(*title, **arguments)["goalId"]

    def run(self, *title, **arguments):
        """Gives the goal as it is once it has paused."""
        return self.settled(self.queue(*title, **arguments))

    def step(self, **arguments):
        return self.run(action="round", **arguments)

    def drive(self, action, goal, **arguments):
        return self.settled(ok(self.tool(action, goalId=_id(goal), waitSeconds=0, **arguments)))

    def settled(self, goal):
        work_until_quiet()
        return self.goal(goal)

    def goal(self, goal):
        return ok(self.api.get(f"/goals/{_id(goal)}"))

    def post(self, goal, route, **body):
        return self.api.post(f"/goals/{_id(goal)}/{route}", **body)

    def act(self, goal, route, **body):
        return self.settled(ok(self.post(goal, route, **body)))

    def download(self, goal, route, **query):
        response = self.api.get(f"/goals/{_id(goal)}/{route}", **query)
        assert response.status_code == 200, response.content
        return response.content

    def items(self, name):
        return ok(self.api.get(f"/boards/{self.board.pk}/{name}"))["items"]

    def events(self, type):
        return [event for event in self.items("events") if event["type"] == type]

    def send(self, text):
        return ok(self.api.post(f"/boards/{self.board.pk}/messages", text=text))

    def say(self, text):
        """Gives the conversation once all is quiet."""
        self.send(text)
        work_until_quiet()
        return self.items("messages")


class Desk(Driver):
    """The team's member, with the board's folder and the team's admin at hand."""

    finish, read = Driver.settled, Driver.goal

    def __init__(self, team, board):
        super().__init__(team.member, board)
        self.team, self.folder = team, board.workspace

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

    def copies(self):
        return [path for path in (self.board.data_folder / "copies").glob("cyb-*") if not path.suffix]
