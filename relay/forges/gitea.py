"""Gitea, and Forgejo, which has the same API."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice
from typing import Any
from urllib.parse import quote, urlsplit

from django.utils.translation import gettext as _

from relay.forges.base import Issue, LineComment, PullRequest, time_of
from relay.forges.github import GitHub

CLOSED_PULLS_SEARCHED = 100
SAME_MOMENT = timedelta(seconds=1)


class Gitea(GitHub):
    HEADERS = {"accept": "application/json"}
    PAGE_SIZE = {"limit": "50"}
    LINKS_PAGES = False  # several of its lists have pages, but no link to the next
    VERDICTS = {"REQUEST_CHANGES": "changes", "APPROVED": "approved", "COMMENT": "commented"}
    LINES = "/src/commit/{commit}/{path}?display=source#L{start}-L{end}"

    def lacks(self) -> list[str]:
        user, repository = self.user, self._api.get(self._repo)
        lacks = []
        if not repository["permissions"]["admin"]:
            mend = _("Make %(user)s an administrator of the repository: Gitea tells nobody else who may write to it.")
            lacks.append(mend % {"user": user})
        for scope, path in (("write:repository", "/pulls"), ("write:issue", "/issues")):
            if repository.get("has_issues" if path == "/issues" else "has_pull_requests") and not self._may_post(path):
                lacks.append(_("Make a token that has the scope %(scope)s.") % {"scope": scope})
        if not repository["has_pull_requests"]:
            lacks.append(_("Turn on pull requests in the repository's settings."))
        return lacks

    def find_pull(self, branch: str) -> PullRequest | None:
        """Gitea cannot search by branch, so of the closed ones only the latest are looked at."""
        closed = islice(self._each("/pulls", state="closed", sort="recentupdate"), CLOSED_PULLS_SEARCHED)
        for pull in chain(self._each("/pulls", state="open"), closed):
            # The label outlasts the branch, which the ref does not.
            if pull["head"]["label"] == branch and pull["head"]["repo_id"] == pull["base"]["repo_id"]:
                return self.pull(pull["number"])  # the list does not say who merged it
        return None

    def required_jobs(self, branch: str) -> list[str]:
        found = self._api.get(f"{self._repo}/branches/{quote(branch)}")
        return (found["status_check_contexts"] or []) if found["enable_status_check"] else []

    def _runs(self, commit: str) -> list[Any]:
        return []  # its own Actions report as commit statuses

    def _lines(self, number: int, review: Any) -> Iterator[LineComment]:
        for said in self._api.get(f"{self._repo}/pulls/{number}/reviews/{review['id']}/comments"):
            if self._name(said["user"]) == self._name(review["user"]):  # anyone's reply is filed under the review
                yield LineComment(said["path"], said["position"] or said["original_position"] or None, said["body"])

    def _email(self) -> str:
        is_hidden = self._api.get("/user/settings")["hide_email"]
        return f"{self.user.lower()}@noreply.{urlsplit(self._home).hostname}" if is_hidden else self._account["email"]

    def _with_history(self, issue: Issue, label: str) -> Issue:
        for event in self._each(f"/issues/{issue.number}/timeline"):
            added = event["type"] == "label" and event["body"] == "1" and event["label"]
            if added and added["name"].casefold() == label.casefold():
                issue = replace(issue, labelled_by=self._name(event["user"]), labelled_at=time_of(event))
        # An edit of the text leaves only the time of the last update, which whatever happens next overwrites.
        may_be_edited = issue.labelled_at and issue.updated_at - issue.labelled_at > SAME_MOMENT
        return replace(issue, edited_at=issue.updated_at) if may_be_edited else issue
