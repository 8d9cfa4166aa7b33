"""A plain repository under the roots, as its people use it, and a board that follows one."""

import os
import subprocess

from cybernetics.models import Board
from tests.support.driving import Desk, ok, put
from tests.support.working import work_until_quiet

IDENTITY = ("-c", "user.name=member", "-c", "user.email=member@example.com")


def git(folder, *arguments):
    variables = {"PATH": os.environ["PATH"]}
    done = subprocess.run(["git", *IDENTITY, *arguments], cwd=folder, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().removesuffix("\n")


class Origin:
    def __init__(self, folder, files, *options):
        self.folder = folder
        folder.mkdir()
        git(folder, "init", "--initial-branch=main", *options)
        self.commit(files)

    def git(self, *arguments):
        return git(self.folder, *arguments)

    def commit(self, files, branch=None):
        if branch:
            self.git("checkout", branch)
        put(self.folder, files)
        self.git("add", "--force", *files)
        self.git("commit", "-m", "Change")
        made = self.git("rev-parse", "HEAD")
        if branch:
            self.git("checkout", "main")
        return made

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def changes(self, old, new):
        return self.git("diff", "--name-status", "--no-renames", old, new).splitlines()


class Following(Desk):
    def __init__(self, team, standing_checks=(), **repository):
        body = {"title": "Project", "repository": repository, "standingChecks": list(standing_checks)}
        super().__init__(team, Board.objects.get(pk=ok(team.admin.api.post("/boards", body))["id"]))

    def sync(self):
        """Gives the repository's state once all that follows from the look is done."""
        ok(self.api.post(f"/boards/{self.board.pk}/sync"))
        self.work()
        return ok(self.api.get(f"/boards/{self.board.pk}"))["repository"]

    def newest(self):
        return self.goal(self.board.goals.latest("created_at").pk)

    def revise(self, goal):
        self.drive("revise", goal, reason="More is needed.")
        assert self.newest()["status"] == "met", self.newest()["paused"]
        return self.newest()

    work = staticmethod(work_until_quiet)
