"""GitLab, where a pull request is a merge request, and comments and reviews are all notes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from operator import itemgetter
from typing import Any
from urllib.parse import quote

from django.utils.translation import gettext as _

from relay.forges.base import Comment, Forge, Issue, Job, LineComment, Outcome, PullRequest, PullReview, time_of
from relay.forges.errors import Rejected
from relay.forges.text import ADDRESSED

DEVELOPER = 30
OUTCOMES: dict[str, Outcome] = {"success": "success", "failed": "failure"}
NOT_RUN = ("canceled", "canceling", "skipped", "manual")
# A review's summary is a plain note, published a moment before the verdict.
SUBMITTING = timedelta(seconds=30)
EDITED = re.compile(r"(<[^>]+>)*changed (the description|title)")


class GitLab(Forge):
    # GitLab's own notes, which it writes in English whatever the reader's language.
    VERDICTS = {"requested changes": "changes", "approved this merge request": "approved"}
    COMMENTS = {"pull": "/merge_requests/{}/notes", "issue": "/issues/{}/notes"}
    COMMENT = "{comments}/{id}"
    PULLS, PULL_REF = "/merge_requests", "refs/merge-requests/{}/head"
    EDIT, OPEN, BODY, BASE = "PUT", "opened", "description", "target_branch"
    CLOSING = {"state_event": "close"}
    LINES = "/-/blob/{commit}/{path}?plain=1#L{start}-{end}"

    def _path_of(self, project: str) -> str:
        return f"/projects/{quote(project, safe='')}"

    def lacks(self) -> list[str]:
        user = self.user
        self._api.get(self._repo)  # refuses if the token cannot see the project
        lacks = []
        if not self.can_write(user):
            lacks.append(_("Give %(user)s the role Developer in the project, or a higher one.") % {"user": user})
        if "api" not in self._api.get("/personal_access_tokens/self")["scopes"]:
            lacks.append(_("Make a token that has the scope %(scope)s.") % {"scope": "api"})
        return lacks

    def can_write(self, user: str) -> bool:
        return bool(user) and any(
            member["username"] == user and member["state"] == "active" and member["access_level"] >= DEVELOPER
            for member in self._each("/members/all", query=user)
        )

    def find_pull(self, branch: str) -> PullRequest | None:
        pulls = map(self._as_pull, self._each("/merge_requests", state="all", source_branch=branch))
        ours = [pull for pull in pulls if not pull.from_fork]
        return max(ours, key=lambda pull: (pull.state == "open", pull.number), default=None)

    def set_status(self, commit: str, state: Outcome, description: str, url: str) -> None:
        fields = {
            "name": self.STATUS_NAME,
            "description": description[: self.DESCRIPTION_LENGTH],
            "target_url": url or None,
        }
        if pipeline := self._pipeline(commit):  # or else GitLab makes one for the status alone, which hides this one
            commit, fields["ref"] = pipeline["sha"], pipeline["ref"]
        path = f"{self._repo}/statuses/{commit}"
        try:
            self._api.send("POST", path, state="failed" if state == "failure" else state, **fields)
        except Rejected as refusal:
            if state != "pending" or "Cannot transition status" not in str(refusal):  # it is pending already
                raise

    def _ci(self, commit: str) -> Iterator[Job]:
        """Also sets our status again, if it is older than the merge request's pipeline and so not part of it."""
        pipeline = self._pipeline(commit)
        commits = {commit, pipeline["sha"]} if pipeline else {commit}
        statuses = [status for sha in commits for status in self._each(f"/repository/commits/{sha}/statuses")]
        jobs = {status["name"]: status for status in sorted(statuses, key=itemgetter("id"))}
        if (ours := jobs.pop(self.STATUS_NAME, None)) and pipeline and ours["ref"] != pipeline["ref"]:
            self.set_status(commit, OUTCOMES.get(ours["status"], "pending"), ours["description"], ours["target_url"])
        for failed in {job.get("pipeline_id") for job in jobs.values() if job["status"] == "failed"} - {None}:
            jobs.update(self._child_jobs(failed))
        for name, job in jobs.items():
            if job["status"] not in NOT_RUN and not job["allow_failure"]:
                link = job.get("target_url") or f"{self._home}/-/jobs/{job['id']}"
                yield self._job(name, OUTCOMES.get(job["status"], "pending"), link, job.get("description"))

    def _pipeline(self, commit: str) -> Any:
        """That of the merge request whose head this is, or None. For merged results, it runs on a trial merge."""
        for listed in self._each(f"/repository/commits/{commit}/merge_requests"):
            if (listed["state"], listed["sha"]) == ("opened", commit):
                pipeline = self._api.get(f"{self._repo}/merge_requests/{listed['iid']}").get("head_pipeline")
                if pipeline and pipeline["project_id"] == listed["target_project_id"]:
                    tested = self._api.get(f"{self._repo}/repository/commits/{pipeline['sha']}")
                    # Just after a push, it is still that of the commit before.
                    return pipeline if commit in (tested["id"], *tested["parent_ids"][1:]) else None
        return None

    def _child_jobs(self, pipeline: int) -> Iterator[tuple[str, Any]]:
        """The jobs of the child pipelines that made this one fail, each under its trigger's name and its own."""
        for trigger in self._each(f"/pipelines/{pipeline}/bridges", scope="failed"):
            child = trigger["downstream_pipeline"]
            if child and child["project_id"] == trigger["pipeline"]["project_id"] and not trigger["allow_failure"]:
                jobs = [(job["name"], job) for job in self._each(f"/pipelines/{child['id']}/jobs")]
                for name, job in [*jobs, *self._child_jobs(child["id"])]:
                    yield f"{trigger['name']} / {name}", job

    def _log_path(self, job: Job, commit: str) -> str:
        found = re.search(r"/-(/jobs/\d+)$", job.url)
        return f"{found[1]}/trace" if found else ""

    def _email(self) -> str:
        return str(self._account["commit_email"])

    def _as_issue(self, issue: Any, label: str) -> Issue:
        return Issue(
            number=issue["iid"],
            url=issue["web_url"],
            title=issue["title"],
            text=issue["description"] or "",
            author=self._name(issue["author"]),
            is_open=issue["state"] == "opened",
            is_labelled=label in issue["labels"],
            updated_at=time_of(issue, "updated_at"),
        )

    def _with_history(self, issue: Issue, label: str) -> Issue:
        for event in sorted(self._each(f"/issues/{issue.number}/resource_label_events"), key=time_of):
            if event["action"] == "add" and event["label"] and event["label"]["name"] == label:
                issue = replace(issue, labelled_by=self._name(event["user"]), labelled_at=time_of(event))
        notes = self._notes(f"/issues/{issue.number}/notes")
        edits = (note for note in notes if note["system"] and EDITED.match(note["body"]))
        return replace(issue, edited_at=max(map(time_of, edits), default=None))

    def _open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"source_branch": branch, "target_branch": base, "title": title, "description": body}
        return self._as_pull(self._api.send("POST", f"{self._repo}/merge_requests", **fields))

    def _reviews(self, number: int) -> Iterator[PullReview]:
        """A review is a verdict, with what its author wrote since their last one."""
        # Someone who is not listed as a reviewer can ask for changes too.
        reviewers = self._each(f"/merge_requests/{number}/reviewers")
        settled = {self._name(listed["user"]) for listed in reviewers if listed["state"] != "requested_changes"}
        written: defaultdict[str, list[Any]] = defaultdict(list)
        for note in self._notes(f"/merge_requests/{number}/notes"):
            who, at = self._name(note["author"]), time_of(note)
            if not note["system"]:
                written[who].append(note)
            elif verdict := self.VERDICTS.get(note["body"]):
                notes = written.pop(who, [])
                summary = [
                    said["body"] for said in notes if not said.get("position") and at - time_of(said) < SUBMITTING
                ]
                dismissed = verdict == "changes" and who in settled
                lines = tuple(_lines(notes)) if verdict == "changes" and not dismissed else ()
                yield PullReview(f"review-{note['id']}", who, "\n\n".join(summary), verdict, dismissed, lines)

    def _comments(self, path: str) -> Iterator[Comment]:
        for note in self._notes(path):
            # A note on a line belongs to no review until there is a verdict, and one addressed to us cannot wait.
            if not note["system"] and (not note.get("position") or ADDRESSED.match(note["body"])):
                text = "\n".join([note["body"], *(f"({on.path}, line {on.line})" for on in _lines([note]))])
                yield self._comment(note, note["author"], text)

    def _notes(self, path: str) -> Iterator[Any]:
        """Internal notes are left out, since what we are told can end up where everyone reads it."""
        notes = self._each(path, order_by="created_at", sort="asc")
        return (note for note in notes if not note.get("internal"))

    def _as_pull(self, pull: Any) -> PullRequest:
        return PullRequest(
            number=pull["iid"],
            url=pull["web_url"],
            state=pull["state"] if pull["state"] in ("merged", "closed") else "open",
            head=pull["sha"] or "",
            merged_by=self._name(pull["merge_user"]) if pull["state"] == "merged" else "",
            title=pull["title"],
            body=pull["description"] or "",
            author=self._name(pull["author"]),
            branch=pull["source_branch"],
            base=pull["target_branch"],
            from_fork=pull["source_project_id"] != pull["target_project_id"],
            updated_at=time_of(pull, "updated_at"),
        )


def _lines(notes: list[Any]) -> Iterator[LineComment]:
    for note in notes:
        if (place := note.get("position")) and not note.get("resolved"):
            yield LineComment(place["new_path"], place.get("new_line") or place.get("old_line"), note["body"])
