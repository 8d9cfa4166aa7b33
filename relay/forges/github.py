"""GitHub and GitHub Enterprise. Gitea's API was modelled on this one, so its client inherits from here."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any
from urllib.parse import quote, urlsplit

from django.utils.translation import gettext as _

from relay.forges.base import Comment, Forge, Issue, Job, LineComment, Outcome, PullRequest, PullReview, time_of
from relay.forges.errors import Missing, NotPermitted, Rejected

WRITES = {
    "Contents": "/git/refs",
    "Pull requests": "/pulls",
    "Commit statuses": "/statuses/" + "0" * 40,
    "Issues": "/issues",
}
CONCLUSIONS: dict[str | None, Outcome] = {
    None: "pending",
    "action_required": "pending",
    "success": "success",
    "failure": "failure",
    "timed_out": "failure",
    "startup_failure": "failure",
}
OUTCOMES: dict[str, Outcome] = {"pending": "pending", "success": "success", "failure": "failure", "error": "failure"}
LAST_EDITED = "query($url: URI!) { resource(url: $url) { ... on Issue { lastEditedAt } } }"


class GitHub(Forge):
    HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
    # A dismissed review no longer says what it was.
    VERDICTS = {
        "CHANGES_REQUESTED": "changes",
        "APPROVED": "approved",
        "COMMENTED": "commented",
        "DISMISSED": "commented",
    }
    COMMENTS = {"pull": "/issues/{}/comments", "issue": "/issues/{}/comments"}
    COMMENT = "/issues/comments/{id}"
    LINES = "/blob/{commit}/{path}?plain=1#L{start}-L{end}"

    def _path_of(self, project: str) -> str:
        return f"/repos/{project}"

    def lacks(self) -> list[str]:
        user, repository = self.user, self._api.get(self._repo)
        if not repository["permissions"]["push"]:
            return [_("Give %(user)s write access to the repository.") % {"user": user}]
        lacks = [
            _("Give the token the permission “%(name)s: Read and write”, or the scope repo.") % {"name": name}
            for name, path in WRITES.items()
            if (name != "Issues" or repository["has_issues"]) and not self._may_post(path)
        ]
        try:
            self._runs("HEAD")
        except NotPermitted:
            lacks.append(_("Give the token the permission “Actions: Read-only”, to see whether CI passes."))
        except (Missing, Rejected):
            pass  # there is no commit yet
        return lacks

    def can_write(self, user: str) -> bool:
        if not user:
            return False
        try:
            held = self._api.get(f"{self._repo}/collaborators/{quote(user, safe='')}/permission")
        except Missing:
            return False
        return held["permission"] in ("write", "admin", "owner")

    def find_pull(self, branch: str) -> PullRequest | None:
        owner = self.address.project.partition("/")[0]
        pulls = map(self._as_pull, self._each("/pulls", state="all", head=f"{owner}:{branch}"))
        ours = [pull for pull in pulls if not pull.from_fork]
        newest = max(ours, key=lambda pull: (pull.state == "open", pull.number), default=None)
        return self.pull(newest.number) if newest else None

    def set_status(self, commit: str, state: Outcome, description: str, url: str) -> None:
        fields = {"context": self.STATUS_NAME, "description": description[: self.DESCRIPTION_LENGTH], "target_url": url}
        self._api.send("POST", f"{self._repo}/statuses/{commit}", state=state, **fields)

    def _ci(self, commit: str) -> Iterator[Job]:
        for status in self._each(f"/commits/{commit}/status", within="statuses"):
            outcome = OUTCOMES.get(status.get("state") or status["status"])
            if outcome and status["context"] != self.STATUS_NAME:
                yield self._job(status["context"], outcome, status["target_url"], status["description"])
        for run in self._runs(commit):
            if outcome := CONCLUSIONS.get(run["conclusion"]):
                yield self._job(run["name"] or "", outcome, run["html_url"], run.get("output", {}).get("title"))

    def required_jobs(self, branch: str) -> list[str]:
        protection = self._api.get(f"{self._repo}/branches/{quote(branch)}").get("protection", {})
        names = list(protection.get("required_status_checks", {}).get("contexts", ()))
        with suppress(NotPermitted, Missing):  # not every plan has rulesets
            for rule in self._each(f"/rules/branches/{quote(branch)}"):
                names += [check["context"] for check in rule.get("parameters", {}).get("required_status_checks", ())]
        return names

    def _log_path(self, job: Job, commit: str) -> str:
        runs = self._workflows(commit) if "/actions/runs/" in job.url else ()
        ids = [run["id"] for run in runs if "run_id" in run and run["html_url"] == job.url]
        return f"/actions/jobs/{ids[0]}/logs" if ids else ""

    def _email(self) -> str:
        hidden = f"{self._account['id']}+{self.user}@users.noreply.{urlsplit(self._home).hostname}"
        return self._account["email"] or hidden

    def _as_issue(self, issue: Any, label: str) -> Issue:
        return Issue(
            number=issue["number"],
            url=issue["html_url"],
            title=issue["title"],
            text=issue["body"] or "",
            author=self._name(issue["user"]),
            is_open=issue["state"] == "open",
            is_labelled=any(has["name"].casefold() == label.casefold() for has in issue["labels"]),
            updated_at=time_of(issue, "updated_at"),
        )

    def _open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        opened = self._api.send("POST", f"{self._repo}/pulls", head=branch, base=base, title=title, body=body)
        return self._as_pull(opened)

    def _reviews(self, number: int) -> Iterator[PullReview]:
        for review in self._each(f"/pulls/{number}/reviews"):
            if verdict := self.VERDICTS.get(review["state"]):
                dismissed = review.get("dismissed", review["state"] == "DISMISSED")
                lines = tuple(self._lines(number, review)) if verdict != "approved" and not dismissed else ()
                who = self._name(review["user"])
                yield PullReview(f"review-{review['id']}", who, review["body"], verdict, dismissed, lines)

    def _comments(self, path: str) -> Iterator[Comment]:
        for said in self._api.each(self._repo + path, self.PAGE_SIZE):
            yield self._comment(said, said["user"], said["body"])

    def _as_pull(self, pull: Any) -> PullRequest:
        branch = (pull["head"]["label"] or "").rpartition(":")[2]  # on Gitea, a reader can push one with no branch
        return PullRequest(
            number=pull["number"],
            url=pull["html_url"],
            state="merged" if pull.get("merged") else pull["state"],
            head=pull["head"]["sha"],
            merged_by=self._name(pull.get("merged_by")),
            title=pull["title"],
            body=pull["body"] or "",
            author=self._name(pull["user"]),
            branch=branch,
            base=pull["base"]["ref"],
            from_fork=not branch or (pull["head"]["repo"] or {}).get("id") != pull["base"]["repo"]["id"],
            updated_at=time_of(pull, "updated_at"),
        )

    def _may_post(self, path: str) -> bool:
        """Whether the token may post there. It sends no field, so nothing is made, and a permission is tested first."""
        try:
            self._api.send("POST", self._repo + path)
        except (NotPermitted, Missing):
            return False
        except Rejected:
            pass
        return True

    def _runs(self, commit: str) -> list[Any]:
        """A fine-grained token cannot be given a private repository's check runs, but it can its workflows' runs."""
        try:
            return list(self._each(f"/commits/{commit}/check-runs", within="check_runs", filter="latest"))
        except NotPermitted:
            return list(self._workflows(commit))

    def _workflows(self, commit: str) -> Iterator[Any]:
        """The latest run of each workflow. In place of one that failed come its jobs."""
        runs = sorted(self._each("/actions/runs", within="workflow_runs", head_sha=commit), key=itemgetter("id"))
        for run in {(run["path"], run["event"]): run for run in runs}.values():
            has_failed = run.get("conclusion") == "failure"
            jobs = list(self._each(f"/actions/runs/{run['id']}/jobs", within="jobs")) if has_failed else []
            yield from jobs or [run]

    def _lines(self, number: int, review: Any) -> Iterator[LineComment]:
        """A review's own list of comments gives places in the diff, and no line numbers."""
        for said in self._each(f"/pulls/{number}/comments"):
            if said["pull_request_review_id"] == review["id"]:
                yield LineComment(said["path"], said.get("line") or said.get("original_line"), said["body"])

    def _with_history(self, issue: Issue, label: str) -> Issue:
        edits = []
        for event in self._each(f"/issues/{issue.number}/events"):
            if event["event"] == "labeled" and event["label"]["name"].casefold() == label.casefold():
                issue = replace(issue, labelled_by=self._name(event["actor"]), labelled_at=time_of(event))
            elif event["event"] == "renamed":
                edits.append(time_of(event))
        # A change of the text is no event, and only GraphQL tells of it.
        found = self._api.query(LAST_EDITED, url=issue.url)["resource"]
        if found and found["lastEditedAt"]:
            edits.append(time_of(found, "lastEditedAt"))
        return replace(issue, edited_at=max(edits, default=None))
