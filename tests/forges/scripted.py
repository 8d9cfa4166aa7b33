"""A forge's API on loopback, over one repository that is kept in memory.

People act on it through the methods that `tests.support.gitea.Repository` has too.
"""

import hashlib
import json
import os
import re
import subprocess
import threading
import traceback
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace as Record
from urllib.parse import parse_qsl, urlencode, urlsplit


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


class Server(ThreadingHTTPServer):
    """Gives the replies in `script`, and then whatever `respond` does. A fault of its own fails the test."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.origin = f"http://{self.host}"
        self.script, self.requests, self.faults = [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        assert not self.faults, self.faults[0]

    def respond(self, request):
        return Reply(404)


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Record(method=self.command, path=url.path, query=dict(parse_qsl(url.query)), headers=self.headers)
        request.body, request.fields = sent, {} if ".git/" in url.path else json.loads(sent or "{}")
        self.server.requests.append(request)
        try:
            reply = self.server.script.pop(0) if self.server.script else self.server.respond(request)
        except Exception:
            self.server.faults.append(traceback.format_exc()[-3000:])
            reply = Reply(500)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        tag = f'W/"{hashlib.sha256(body).hexdigest()}"'
        if reply.status == 200 and self.headers.get("if-none-match") == tag:
            reply, body = Reply(304), b""
        request.status = reply.status
        self.send_response(reply.status)
        for name, value in {"etag": tag, "content-length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def log_message(self, *arguments):
        pass


def route(method, template):
    def mark(handler):
        handler.route = method, template
        return handler

    return mark


class ScriptedForge(Server):
    ROLES = {"owner": "admin", "bot": "write", "writer": "write", "stranger": "read"}

    def __init__(self):
        super().__init__()
        self.url, self.token, self.revoked = f"{self.origin}/{self.PROJECT}", f"secret-{self.server_port}", False
        self.roles, self.ids, self._start = dict(self.ROLES), count(1), datetime.now(UTC) - timedelta(days=1)
        self.branches, self.jobs, self.threads = {"main": "a" * 40}, [], {}
        self.logs = {}
        self.git = None
        """An `Origin` to serve to git, whose branches are then the forge's."""

    def now(self):
        return f"{self._start + timedelta(seconds=next(self.ids)):%Y-%m-%dT%H:%M:%SZ}"

    def serve_git(self, request):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.git.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": "/" + request.path.partition(".git/")[2],
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
        }
        printed = subprocess.check_output(["git", "http-backend"], input=request.body, env=variables)
        head, _, body = printed.partition(b"\r\n\r\n")
        listed = self.git.git("branch", "--format=%(refname:short) %(objectname)")
        self.branches = dict(map(str.split, listed.splitlines()))
        return Reply(200, body, dict(line.split(": ") for line in head.decode().splitlines()))

    def respond(self, request):
        if self.git and request.path.startswith(f"/{self.PROJECT}.git/"):
            return self.serve_git(request)
        if not request.path.startswith(self.API + "/"):
            return Reply(404, b"<html>")
        if self.revoked or request.headers.get("authorization") != f"Bearer {self.token}":
            return self.UNAUTHORISED
        for handler in vars(type(self)).values():
            method, template = getattr(handler, "route", ("", ""))
            found = re.fullmatch(self.API + re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), request.path)
            if found and method == request.method:
                return self.handle(handler, request, found.groupdict())
        raise AssertionError(f"There is no {request.method} {request.path}")

    def page(self, request, items, within=None):
        size, number = int(request.query.get("per_page", 20)), int(request.query.get("page", 1))
        shown, following = items[(number - 1) * size : number * size], urlencode(request.query | {"page": number + 1})
        link = {"link": f'<{self.origin}{request.path}?{following}>; rel="next"'} if len(items) > number * size else {}
        return Reply(200, {within: shown, "total_count": len(items)} if within else shown, link)

    def add_thread(self, subject, title, text, by, **facts):
        number = self.next_number(subject)
        thread = Record(subject=subject, number=number, title=title, text=text, by=by, state="open", **facts)
        thread.created = thread.updated = self.now()
        thread.events, self.threads[subject, number] = [], thread
        return thread

    def add_pull(self, branch, title, text, fork=False):
        facts = {"branch": branch, "head": self.branches[branch], "base": self.head(), "fork": fork, "into": "main"}
        return self.add_thread("pull", title, text, "bot", **facts, merger=None, merge_commit=None)

    def every(self, subject):
        """The newest first."""
        return [thread for thread in reversed(self.threads.values()) if thread.subject == subject]

    def events(self, subject, number, *kinds):
        return [event for event in self.threads[subject, int(number)].events if event.kind in kinds]

    def labelled(self, name):
        return [issue for issue in self.every("issue") if issue.state == "open" and name in self.labels(issue)]

    def is_open(self, branch):
        return any((pull.branch, pull.state, pull.fork) == (branch, "open", False) for pull in self.every("pull"))

    def _happen(self, subject, number, kind, by, text, **facts):
        thread = self.threads[subject, int(number)]
        thread.updated = self.now()
        times = {"at": thread.updated, "updated": thread.updated}
        thread.events.append(Record(id=next(self.ids), **times, kind=kind, by=by, text=text, **facts))
        return thread.events[-1]

    def edit_comment(self, comment_id, text):
        [said] = [event for thread in self.threads.values() for event in thread.events if event.id == int(comment_id)]
        said.text, said.updated = text, self.now()

    def labels(self, issue):
        return [event.text for event in self.events("issue", issue.number, "label")]

    def revoke_token(self):
        self.revoked = True

    def head(self, branch="main"):
        return self.branches.get(branch)

    def commit(self, files, branch="main"):
        """One on `main` conflicts with every pull request that is open."""
        self.branches[branch] = f"{next(self.ids):040x}"
        return self.branches[branch]

    def delete_branch(self, branch):
        del self.branches[branch]

    def open_issue(self, title, text="", by="writer"):
        return self.add_thread("issue", title, text, by).number

    def label(self, number, name="cybernetics", by="writer"):
        self._happen("issue", number, "label", by, name)

    def edit_issue(self, number, text, by="writer"):
        self.threads["issue", number].text = self._happen("issue", number, "edit", by, text).text

    def rename_issue(self, number, title, by="writer"):
        self.threads["issue", number].title = self._happen("issue", number, "rename", by, title).text

    def comment(self, number, text, by="writer", subject="pull"):
        return self._happen(subject, number, "comment", by, text)

    def pulls(self):
        pulls = self.every("pull")
        return [{"title": pull.title, "body": pull.text, "draft": pull.title.startswith("Draft:")} for pull in pulls]

    def review(self, number, text, lines=(), by="writer", approve=False):
        return self._happen("pull", number, "review", by, text, lines=lines, approve=approve, dismissed=False).id

    def reply(self, number, review, text, by):
        """To the review's first line comment."""
        [place] = [event.lines[0][:2] for event in self.events("pull", number, "review") if event.id == review]
        self._happen("pull", number, "reply", by, text, lines=[(*place, text)])

    def dismiss(self, number, review):
        for event in self.events("pull", number, "review"):
            event.dismissed |= event.id == review

    def set_status(self, commit, name, state, description="", url="", **facts):
        job = Record(id=next(self.ids), commit=commit, name=name, state=state, description=description, url=url)
        job.facts = facts
        self.jobs.append(job)
        return job

    def statuses(self, commit):
        return {job.name: job.state for job in self.jobs if job.commit == commit}

    def merge(self, number, by="writer"):
        pull = self.threads["pull", number]
        pull.state, pull.merger, pull.merge_commit = "merged", by, self.commit({})
        return pull.merge_commit

    def close(self, number):
        self.threads["pull", number].state = "closed"
