"""GitHub. Every REST request, and every reply that succeeds, is checked against its description."""

from dataclasses import replace

from tests.forges.github_description import Description
from tests.forges.scripted import Reply, ScriptedForge, route

REPO = "/repos/{owner}/{repo}"
MISSING = Reply(404, {"message": "Not Found"})
INVALID = Reply(422, {"message": "Validation Failed", "errors": [{"code": "invalid"}]})


def user(name):
    return name and {"login": name}


class ScriptedGitHub(ScriptedForge):
    API, PROJECT = "/api/v3", "owner/project"
    UNAUTHORISED = Reply(401, {"message": "Bad credentials"}, {"x-github-request-id": "1"})

    def __init__(self, description="api.github.com"):
        self.description = Description(description)
        super().__init__()
        self.denied, self.check_runs, self.workflow_runs = set(), [], []
        self.workflow_jobs, self.protected_by, self.ruled_by = [], [], []

    def respond(self, request):
        if request.path != "/api/graphql":
            return super().respond(request)
        edits = self.events("issue", request.fields["variables"]["url"].rpartition("/")[2], "edit")
        return Reply(200, {"data": {"resource": {"lastEditedAt": edits[-1].at if edits else None}}})

    def handle(self, handler, request, names):
        self.description.check_request(*handler.route, request)
        if "repo" in names and f"{names.pop('owner')}/{names.pop('repo')}" != self.PROJECT:
            return MISSING
        if handler.__name__ in self.denied:
            return Reply(403, {"message": "Resource not accessible by personal access token"})
        if request.method == "POST" and not request.fields:
            return INVALID
        reply = handler(self, request, **names)
        if reply.status >= 300:
            return reply
        return replace(reply, body=self.description.reply(*handler.route, reply.status, reply.body))

    def next_number(self, subject):
        return len(self.threads) + 1

    def _subject(self, number):
        return "pull" if ("pull", int(number)) in self.threads else "issue"

    def _listed(self, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.url}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "head": {"label": f"owner:{pull.branch}", "sha": pull.head, "repo": {"id": 2 if pull.fork else 1}},
            "base": {"ref": pull.into, "repo": {"id": 1}},
            "title": pull.title,
            "body": pull.text or None,
            "user": user(pull.by),
            "draft": pull.title.startswith("Draft:"),
            "updated_at": pull.updated,
            "merge_commit_sha": pull.merge_commit or "f" * 40,  # until then, that of a trial merge
        }

    def _whole(self, pull):
        merge = {"merged": bool(pull.merger), "merged_by": user(pull.merger), "mergeable": pull.base == self.head()}
        return self._listed(pull) | merge

    def _issue(self, issue):
        return (
            {"number": issue.number, "html_url": f"{self.url}/issues/{issue.number}", "user": user(issue.by)}
            | {"title": issue.title, "body": issue.text or None, "state": issue.state, "updated_at": issue.updated}
            | {"labels": [{"name": name} for name in self.labels(issue)]}
        )

    @route("GET", "/user")
    def get_user(self, request):
        return Reply(200, user("bot") | {"id": 7, "two_factor_authentication": True})

    @route("GET", REPO)
    def get_repository(self, request):
        permissions = {"push": self.roles["bot"] == "write"}
        return Reply(200, {"default_branch": "main", "has_issues": True, "permissions": permissions})

    @route("GET", REPO + "/collaborators/{username}/permission")
    def get_permission(self, request, username):
        return Reply(200, {"permission": self.roles[username]}) if username in self.roles else MISSING

    @route("POST", REPO + "/git/refs")
    def create_ref(self, request):
        raise AssertionError("It is only asked whether it may.")

    @route("POST", REPO + "/issues")
    def create_issue(self, request):
        raise AssertionError("It is only asked whether it may.")

    @route("GET", REPO + "/pulls")
    def list_pulls(self, request):
        pulls = [pull for pull in self.every("pull") if request.query.get("head") in (None, f"owner:{pull.branch}")]
        wanted = [pull for pull in pulls if request.query.get("state", "open") in ("all", pull.state)]
        return self.page(request, [self._listed(pull) for pull in wanted])

    @route("POST", REPO + "/pulls")
    def create_pull(self, request):
        branch = request.fields["head"]
        if branch not in self.branches or self.is_open(branch):
            return INVALID
        return Reply(201, self._whole(self.add_pull(branch, request.fields["title"], request.fields["body"])))

    @route("GET", REPO + "/pulls/{pull_number}")
    def get_pull(self, request, pull_number):
        return Reply(200, self._whole(self.threads["pull", int(pull_number)]))

    @route("PATCH", REPO + "/pulls/{pull_number}")
    def update_pull(self, request, pull_number):
        pull = self.threads["pull", int(pull_number)]
        pull.title, pull.text = request.fields.get("title", pull.title), request.fields.get("body", pull.text)
        return Reply(200, self._whole(pull))

    @route("GET", REPO + "/pulls/{pull_number}/reviews")
    def list_reviews(self, request, pull_number):
        reviews = [
            {"id": review.id, "user": user(review.by), "body": review.text, "submitted_at": review.at}
            | {"state": "DISMISSED" if review.dismissed else "APPROVED" if review.approve else "CHANGES_REQUESTED"}
            for review in self.events("pull", pull_number, "review")
        ]
        return self.page(request, [*reviews, {"user": user("bot"), "state": "PENDING"}])

    @route("GET", REPO + "/pulls/{pull_number}/comments")
    def list_line_comments(self, request, pull_number):
        comments = [
            {"pull_request_review_id": review.id, "path": path, "original_line": line, "body": text}
            for review in self.events("pull", pull_number, "review", "reply")
            for path, line, text in review.lines
        ]
        return self.page(request, comments)

    @route("POST", REPO + "/statuses/{sha}")
    def create_status(self, request, sha):
        fields = request.fields
        if len(fields["description"]) > 140:
            return INVALID
        self.set_status(sha, fields["context"], fields["state"], fields["description"], fields["target_url"])
        return Reply(201, {})

    @route("GET", REPO + "/commits/{ref}/status")
    def get_status(self, request, ref):
        latest = [
            {"context": job.name, "state": job.state}
            | {"description": job.description or None, "target_url": job.url or None}
            for job in {job.name: job for job in self.jobs if job.commit == ref}.values()
        ]
        return self.page(request, latest, "statuses")

    @route("GET", REPO + "/commits/{ref}/check-runs")
    def list_check_runs(self, request, ref):
        return self.page(request, self.check_runs, "check_runs")

    @route("GET", REPO + "/actions/runs")
    def list_workflow_runs(self, request):
        return self.page(request, self.workflow_runs, "workflow_runs")

    @route("GET", REPO + "/actions/runs/{run_id}/jobs")
    def list_workflow_jobs(self, request, run_id):
        return self.page(request, self.workflow_jobs, "jobs")

    @route("GET", REPO + "/actions/jobs/{job_id}/logs")
    def get_log(self, request, job_id):
        return Reply(302, b"", {"location": self.logs[int(job_id)]}) if int(job_id) in self.logs else MISSING

    @route("GET", REPO + "/branches/{branch}")
    def get_branch(self, request, branch):
        return Reply(200, {"protection": {"required_status_checks": {"contexts": self.protected_by}}})

    @route("GET", REPO + "/rules/branches/{branch}")
    def list_rules(self, request, branch):
        checks = {"required_status_checks": [{"context": name} for name in self.ruled_by]}
        return self.page(request, [{"type": "deletion"}, {"type": "required_status_checks", "parameters": checks}])

    @route("GET", REPO + "/issues")
    def list_issues(self, request):
        issues = [self._issue(issue) for issue in self.labelled(request.query["labels"])]
        return self.page(request, [*issues, {"number": 999, "pull_request": {"url": None}}])

    @route("GET", REPO + "/issues/{issue_number}")
    def get_issue(self, request, issue_number):
        return Reply(200, self._issue(self.threads["issue", int(issue_number)]))

    @route("PATCH", REPO + "/issues/{issue_number}")
    def update_issue(self, request, issue_number):
        self.threads["issue", int(issue_number)].state = request.fields["state"]
        return self.get_issue(request, issue_number)

    @route("PATCH", REPO + "/issues/comments/{comment_id}")
    def update_comment(self, request, comment_id):
        self.edit_comment(comment_id, request.fields["body"])
        return Reply(200, {})

    @route("GET", REPO + "/issues/{issue_number}/events")
    def list_events(self, request, issue_number):
        events = [
            {"actor": user(event.by), "created_at": event.at}
            | (
                {"event": "labeled", "label": {"name": event.text}}
                if event.kind == "label"
                else {"event": "renamed", "rename": {"to": event.text}}
            )
            for event in self.events("issue", issue_number, "label", "rename")
        ]
        return self.page(request, events)

    @route("GET", REPO + "/issues/{issue_number}/comments")
    def list_comments(self, request, issue_number):
        comments = [
            {"id": said.id, "user": user(said.by), "body": said.text, "created_at": said.at, "updated_at": said.updated}
            for said in self.events(self._subject(issue_number), issue_number, "comment")
        ]
        return self.page(request, comments)

    @route("POST", REPO + "/issues/{issue_number}/comments")
    def create_comment(self, request, issue_number):
        self.comment(issue_number, request.fields["body"], "bot", self._subject(issue_number))
        return Reply(201, {})
