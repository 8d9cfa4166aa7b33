"""GitLab. Paths and the fields that are sent are checked against python-gitlab; replies follow GitLab's source."""

import re
from urllib.parse import unquote

from gitlab.v4 import objects

from tests.forges.scripted import Reply, ScriptedForge, route

BASE = "/projects/{project}"
LEVELS = {"admin": 50, "write": 30, "read": 20}
SUBJECTS = {"merge_requests": "pull", "issues": "issue"}
SYSTEM_NOTES = {"edit": "changed the description", "rename": "<p>changed title from <code>a</code> to <code>b</code>"}


def _shape(path):
    return re.sub(r"{\w+}", "{}", path)


MANAGERS = {_shape(manager._path): manager for manager in vars(objects).values() if getattr(manager, "_path", None)}
MANAGERS["/projects/{}/statuses/{}"] = objects.ProjectCommitStatusManager  # its `create` has a path of its own
# These are methods there, with no manager.
MANAGERS["/projects/{}/repository/commits/{}/merge_requests"] = objects.ProjectCommitManager
MANAGERS["/projects/{}/jobs/{}/trace"] = objects.ProjectJobManager


def check_request(template, request):
    path = _shape(template)
    manager = MANAGERS.get(path) or MANAGERS[path.removesuffix("/{}").removesuffix("/self")]
    fields = manager._create_attrs if request.method == "POST" else manager._update_attrs
    if request.method != "GET":
        assert set(fields.required) <= set(request.fields) <= {*fields.required, *fields.optional}
    elif filters := getattr(manager, "_list_filters", ()):
        assert set(request.query) <= {*filters, "page", "per_page"}


def user(name):
    return name and {"username": name, "state": "active"}


class ScriptedGitLab(ScriptedForge):
    API, PROJECT = "/api/v4", "group/subgroup/project"
    UNAUTHORISED = Reply(401, {"message": "401 Unauthorized"})

    def __init__(self):
        super().__init__()
        self.scopes, self.head_pipeline, self.parents, self.bridges, self.child_jobs = ["api"], None, [], {}, {}

    def handle(self, handler, request, names):
        check_request(handler.route[1].replace("{listed}", names.get("listed", "")), request)
        if "project" in names and unquote(names.pop("project")) != self.PROJECT:
            return Reply(404, {"message": "404 Project Not Found"})
        return handler(self, request, **names)

    def next_number(self, subject):
        return len(self.every(subject)) + 1

    def _pull(self, pull):
        return {
            "iid": pull.number,
            "web_url": f"{self.url}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "sha": pull.head,
            "title": pull.title,
            "description": pull.text or None,
            "draft": pull.title.startswith("Draft:"),
            "author": user(pull.by),
            "source_branch": pull.branch,
            "target_branch": pull.into,
            "updated_at": pull.updated,
            "source_project_id": 2 if pull.fork else 1,
            "target_project_id": 1,
            "has_conflicts": pull.base != self.head(),
            "merge_user": user(pull.merger),
            "merge_commit_sha": None,
            "squash_commit_sha": pull.merge_commit,
        }

    def _issue(self, issue):
        return (
            {"iid": issue.number, "web_url": f"{self.url}/-/issues/{issue.number}", "author": user(issue.by)}
            | {"title": issue.title, "description": issue.text or None, "updated_at": issue.updated}
            | {"state": issue.state.replace("open", "opened"), "labels": self.labels(issue)}
        )

    def _notes(self, event):
        note = {"id": event.id, "author": user(event.by), "created_at": event.at, "system": False, "internal": False}
        note["updated_at"] = event.updated
        for path, line, text in getattr(event, "lines", ()):
            yield note | {"body": text, "position": {"new_path": path, "new_line": line}, "resolved": False}
        if event.kind in ("comment", "review"):
            yield note | {"body": event.text}
        if event.kind == "review":
            verdict = "approved this merge request" if event.approve else "requested changes"
            yield note | {"system": True, "body": verdict}
        if event.kind in SYSTEM_NOTES:
            yield note | {"system": True, "body": SYSTEM_NOTES[event.kind]}
        if event.kind == "comment":
            yield note | {"internal": True, "body": "Not for everyone."}

    @route("GET", "/user")
    def get_user(self, request):
        return Reply(200, user("bot") | {"commit_email": "bot@example.com"})

    @route("GET", "/personal_access_tokens/self")
    def get_token(self, request):
        return Reply(200, {"scopes": self.scopes})

    @route("GET", BASE)
    def get_project(self, request):
        return Reply(200, {"default_branch": "main"})

    @route("GET", BASE + "/members/all")
    def list_members(self, request):
        found = [name for name in self.roles if request.query["query"] in name]
        return self.page(request, [user(name) | {"access_level": LEVELS[self.roles[name]]} for name in found])

    @route("GET", BASE + "/merge_requests")
    def list_pulls(self, request):
        asked = request.query
        pulls = [self._pull(pull) for pull in self.every("pull") if asked.get("source_branch") in (None, pull.branch)]
        pulls = [pull for pull in pulls if asked.get("target_branch") in (None, pull["target_branch"])]
        return self.page(request, [pull for pull in pulls if asked["state"] in ("all", pull["state"])])

    @route("POST", BASE + "/merge_requests")
    def create_pull(self, request):
        branch = request.fields["source_branch"]
        if branch not in self.branches:
            return Reply(400, {"message": {"source_branch": ["does not exist"]}})
        if self.is_open(branch):
            return Reply(409, {"message": ["Another open merge request already exists for this source branch"]})
        return Reply(201, self._pull(self.add_pull(branch, request.fields["title"], request.fields["description"])))

    @route("GET", BASE + "/merge_requests/{iid}")
    def get_pull(self, request, iid):
        return Reply(200, self._pull(self.threads["pull", int(iid)]) | {"head_pipeline": self.head_pipeline})

    @route("GET", BASE + "/repository/commits/{sha}/merge_requests")
    def list_pulls_of_commit(self, request, sha):
        return self.page(request, [self._pull(pull) for pull in self.every("pull") if pull.head == sha])

    @route("GET", BASE + "/repository/commits/{sha}")
    def get_commit(self, request, sha):
        return Reply(200, {"id": sha, "parent_ids": self.parents})

    @route("GET", BASE + "/pipelines/{pipeline}/bridges")
    def list_bridges(self, request, pipeline):
        return self.page(request, self.bridges.get(int(pipeline), []))

    @route("GET", BASE + "/pipelines/{pipeline}/jobs")
    def list_jobs(self, request, pipeline):
        return self.page(request, self.child_jobs[int(pipeline)])

    @route("GET", BASE + "/jobs/{job}/trace")
    def get_log(self, request, job):
        return Reply(200, self.logs[int(job)])

    @route("PUT", BASE + "/merge_requests/{iid}")
    def update_pull(self, request, iid):
        pull = self.threads["pull", int(iid)]
        pull.title, pull.text = request.fields.get("title", pull.title), request.fields.get("description", pull.text)
        return Reply(200, self._pull(pull))

    @route("GET", BASE + "/merge_requests/{iid}/reviewers")
    def list_reviewers(self, request, iid):
        """Anyone who may push can ask for changes, but only `owner` was asked to review."""
        states = {
            review.by: "unreviewed" if review.dismissed else "approved" if review.approve else "requested_changes"
            for review in self.events("pull", iid, "review")
        }
        return self.page(request, [{"user": user("owner"), "state": states.get("owner", "unreviewed")}])

    @route("POST", BASE + "/statuses/{sha}")
    def create_status(self, request, sha):
        fields = request.fields
        state = {"pending": "pending", "success": "success", "failed": "failure"}[fields["state"]]
        if state == "pending" == self.statuses(sha).get(fields["name"]):
            return Reply(400, {"message": "Cannot transition status via :enqueue from :pending"})
        self.set_status(sha, fields["name"], state, fields["description"], fields["target_url"], ref=fields.get("ref"))
        return Reply(201, {})

    @route("GET", BASE + "/repository/commits/{sha}/statuses")
    def list_statuses(self, request, sha):
        statuses = [
            {"id": job.id, "name": job.name, "status": job.state.replace("failure", "failed"), "allow_failure": False}
            | {"description": job.description or None, "target_url": job.url or None, **job.facts}
            for job in reversed(self.jobs)
            if job.commit == sha
        ]
        return self.page(request, statuses)

    @route("GET", BASE + "/issues")
    def list_issues(self, request):
        return self.page(request, [self._issue(issue) for issue in self.labelled(request.query["labels"])])

    @route("GET", BASE + "/issues/{iid}")
    def get_issue(self, request, iid):
        return Reply(200, self._issue(self.threads["issue", int(iid)]))

    @route("PUT", BASE + "/issues/{iid}")
    def update_issue(self, request, iid):
        self.threads["issue", int(iid)].state = {"close": "closed"}[request.fields["state_event"]]
        return self.get_issue(request, iid)

    @route("PUT", BASE + "/{listed}/{iid}/notes/{note}")
    def update_note(self, request, listed, iid, note):
        self.edit_comment(note, request.fields["body"])
        return Reply(200, {})

    @route("GET", BASE + "/issues/{iid}/resource_label_events")
    def list_label_events(self, request, iid):
        events = [
            {"action": "add", "label": {"name": event.text}, "user": user(event.by), "created_at": event.at}
            for event in self.events("issue", iid, "label")
        ]
        return self.page(request, events)

    @route("GET", BASE + "/{listed}/{iid}/notes")
    def list_notes(self, request, listed, iid):
        notes = [note for event in self.threads[SUBJECTS[listed], int(iid)].events for note in self._notes(event)]
        return self.page(request, notes if request.query.get("sort") == "asc" else notes[::-1])

    @route("POST", BASE + "/{listed}/{iid}/notes")
    def create_note(self, request, listed, iid):
        self.comment(iid, request.fields["body"], "bot", SUBJECTS[listed])
        return Reply(201, {})
