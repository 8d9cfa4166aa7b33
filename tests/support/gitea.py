"""A real Gitea on loopback, and what people do on it. `make test-forge` installs it.

Every repository is private and belongs to `owner`. `bot`, whose token the server gets, administers it, `writer` may
push, and `stranger` may only read and comment.
"""

import os
import pwd
import shutil
import subprocess
import time
from base64 import b64encode
from itertools import count
from pathlib import Path

import httpx2
import pytest

from tests.support.services import Service

TOOLS = Path(os.environ.get("TEST_TOOLS") or Path.home() / ".cache" / "cybernetics-tests")
PASSWORD = "a password for tests"
SCOPES = ("write:repository", "write:issue", "read:user")
ROLES = {"bot": "admin", "writer": "write", "stranger": "read"}
PAGE = 5
"""Small, so that lists have several."""
SETTINGS = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[api]
MAX_RESPONSE_ITEMS = {page}
DEFAULT_PAGING_NUM = {page}
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = warn
"""


def eventually(look, seconds=30):
    """Gitea does much of its work after it has answered."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "Gitea did not get there."
        time.sleep(0.1)
    return seen


class Gitea(Service):
    """`stop` and `start` make an outage."""

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.host}"

    def __enter__(self):
        if not (TOOLS / "gitea/bin/gitea").exists():
            pytest.skip("Gitea is not installed. `make test-forge` installs it, with micromamba.")
        self._numbers, self._http = count(1), httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        super().__enter__()
        try:
            account = ("--username", "owner", "--password", PASSWORD, "--email", "owner@example.com", "--admin")
            self._run("admin", "user", "create", *account)
            for name in ROLES:
                self.add_user(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._http.close()
        super().__exit__()

    def prepare(self):
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())  # it refuses root
        self.user = {"env": {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": account.pw_name}}
        shutil.copy(TOOLS / "gitea/bin/gitea", self.folder)  # where that account can reach it
        settings = self.folder / "app.ini"
        settings.write_text(SETTINGS.format(user=account.pw_name, folder=self.folder, port=self.port, page=PAGE))
        if os.geteuid() == 0:
            self.user |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (self.folder, settings):
                os.chown(path, account.pw_uid, account.pw_gid)

    def command(self, *words):
        return [self.folder / "gitea", "--config", self.folder / "app.ini", *(words or ["web"])]

    def answers(self):
        try:
            return self._http.get("/api/v1/version").is_success
        except httpx2.TransportError:
            return False

    def _run(self, *words):
        subprocess.run(self.command(*words), cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.user)

    def request(self, method, path, by="owner", **fields):
        return self._http.request(method, f"/api/v1{path}", auth=(by, PASSWORD), json=fields or None)

    def call(self, method, path, by="owner", **fields):
        response = self.request(method, path, by, **fields)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
        self.call("POST", "/admin/users", **account, must_change_password=False)

    def token(self, user="bot", scopes=SCOPES):
        name = f"token-{next(self._numbers)}"
        return self.call("POST", f"/users/{user}/tokens", user, name=name, scopes=list(scopes))["sha1"]

    def revoke(self, token, user="bot"):
        for held in self.every(f"/users/{user}/tokens?", user):
            if token.endswith(held["token_last_eight"]):
                self.call("DELETE", f"/users/{user}/tokens/{held['id']}", user)

    def every(self, path_and_query, by="owner"):
        found = []
        for page in count(1):
            if not (items := self.call("GET", f"{path_and_query}&page={page}", by)):
                break
            found += items
        return found

    def repository(self, files=None):
        """Its branch `main` has a README.md, and `files`."""
        name = f"project-{next(self._numbers)}"
        self.call("POST", "/user/repos", name=name, private=True, auto_init=True, default_branch="main")
        made = Repository(self, f"owner/{name}")
        for user, role in ROLES.items():
            made.add_collaborator(user, role)
        if files:
            made.commit(files)
        return made


class Repository:
    def __init__(self, gitea, project):
        self.gitea, self.project, self.url, self.token = gitea, project, f"{gitea.url}/{project}", gitea.token()

    def call(self, method, path, by="owner", **fields):
        return self.gitea.call(method, f"/repos/{self.project}{path}", by, **fields)

    def _request(self, method, path, by="owner", **fields):
        return self.gitea.request(method, f"/repos/{self.project}{path}", by, **fields)

    def add_collaborator(self, user, role):
        self.call("PUT", f"/collaborators/{user}", permission=role)

    def revoke_token(self):
        self.gitea.revoke(self.token)

    def head(self, branch="main"):
        """None if there is no such branch."""
        response = self._request("GET", f"/git/refs/heads/{branch}")
        refs = response.json() if response.is_success else []
        return next((ref["object"]["sha"] for ref in refs if ref["ref"] == f"refs/heads/{branch}"), None)

    def read(self, path, ref="main"):
        response = self._request("GET", f"/raw/{path}?ref={ref}")
        return response.text if response.is_success else None

    def commit(self, files, branch="main", by="owner"):
        """Writes `{path: text}`, and gives the commit. A new branch starts from `main`."""
        start = branch if self.head(branch) else "main"
        changes = []
        for path, text in files.items():
            there = self._request("GET", f"/contents/{path}?ref={start}")
            how = {"operation": "update", "sha": there.json()["sha"]} if there.is_success else {"operation": "create"}
            changes.append({"path": path, "content": b64encode(text.encode()).decode(), **how})
        made = self.call("POST", "/contents", by, files=changes, branch=start, new_branch=branch, message="Change")
        return made["commit"]["sha"]

    def delete_branch(self, branch):
        self.call("DELETE", f"/branches/{branch}")

    def protect(self, pattern):
        """Nobody may push to branches that match, as do ours with `cybernetics/*`."""
        self.call("POST", "/branch_protections", rule_name=pattern, enable_push=False)

    def unprotect(self, pattern):
        self.call("DELETE", f"/branch_protections/{pattern.replace('/', '%2F')}")

    def open_issue(self, title, text="", by="writer"):
        return self.call("POST", "/issues", by, title=title, body=text)["number"]

    def label(self, number, name="cybernetics", by="writer"):
        known = {label["name"]: label for label in self.gitea.every(f"/repos/{self.project}/labels?")}
        label = known.get(name) or self.call("POST", "/labels", name=name, color="#336699")
        self.call("POST", f"/issues/{number}/labels", by, labels=[label["id"]])

    def edit_issue(self, number, text, by="writer"):
        time.sleep(2)  # Gitea's times are in whole seconds, and an edit is only known by its time
        self.call("PATCH", f"/issues/{number}", by, body=text)

    def issue(self, number):
        return self.call("GET", f"/issues/{number}")

    def comment(self, number, text, by="writer", subject="pull"):
        """Gitea numbers pull requests and issues together, so it does not need `subject`."""
        self.call("POST", f"/issues/{number}/comments", by, body=text)

    def comments(self, number):
        return [comment["body"] for comment in self.call("GET", f"/issues/{number}/comments")]

    def pulls(self):
        """As Gitea gives them, in any state, the newest first."""
        return self.gitea.every(f"/repos/{self.project}/pulls?state=all")

    def review(self, number, text, lines=(), by="writer", approve=False, event="REQUEST_CHANGES"):
        """Asks for changes, unless it approves. A line is `(path, number, text)`. Gives its id."""
        comments = [{"path": path, "new_position": line, "body": said} for path, line, said in lines]
        event = "APPROVED" if approve else event
        return self.call("POST", f"/pulls/{number}/reviews", by, event=event, body=text, comments=comments)["id"]

    def reply(self, number, review, text, by):
        """To the review's first line comment, which only the pages can do."""
        first = self.call("GET", f"/pulls/{number}/reviews/{review}/comments")[0]
        with httpx2.Client(base_url=self.gitea.url, timeout=60, trust_env=False) as browser:
            browser.post("/user/login", data={"user_name": by, "password": PASSWORD})
            browser.get(self.url)
            form = {"origin": "timeline", "side": "proposed", "path": first["path"], "line": first["position"]}
            form |= {"content": text, "reply": review, "single_review": "true", "_csrf": browser.cookies["_csrf"]}
            browser.post(f"{self.url}/pulls/{number}/files/reviews/comments", data=form).raise_for_status()

    def dismiss(self, number, review):
        self.call("POST", f"/pulls/{number}/reviews/{review}/dismissals", message="Settled.")

    def set_status(self, commit, name, state, description="", url=""):
        self.call("POST", f"/statuses/{commit}", context=name, state=state, description=description, target_url=url)

    def statuses(self, commit):
        """The latest state under each name."""
        latest = self.call("GET", f"/commits/{commit}/status")["statuses"] or []
        return {status["context"]: status["status"] for status in latest}

    def merge(self, number, by="writer", style="squash"):
        """Gives the new head of `main`."""
        eventually(lambda: self._request("POST", f"/pulls/{number}/merge", by, Do=style).is_success)
        return self.head()

    def close(self, number):
        self.call("PATCH", f"/issues/{number}", state="closed")
