"""The one interface to a forge, and what it answers, in one shape for all of them.

People go by their user names, and all text is untrusted. A method that makes a request may raise any ForgeError.
"""

import hashlib
import hmac
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, ClassVar, Literal, Self
from urllib.parse import quote, urljoin

from django.utils.functional import cached_property

from cybernetics.masking import ending, shortened
from relay.forges.address import Address
from relay.forges.errors import Moved, Rejected
from relay.forges.http import Api
from relay.forges.memory import Memory
from relay.forges.text import marked, marker_of

Outcome = Literal["pending", "success", "failure"]
Verdict = Literal["changes", "approved", "commented"]
Subject = Literal["pull", "issue"]
"""GitLab numbers the two apart, so a number alone does not say what is meant."""

# Gitea and GitLab keep the mark in the title.
DRAFT_MARK = re.compile(r"((draft|wip):|[\[(](draft|wip)[\])])\s*", re.IGNORECASE)
LOG_LENGTH = 20_000
# The line at which the failing step ends on GitHub, GitLab and Gitea. Cleaning up comes after it.
UP_TO_FAILURE = re.compile(r"(?s:.*)(##\[error\]|section_end:\d+:step_script|Failure - Main).*")
LOG_NOISE = re.compile(r"^\d{4}-\S+Z |\x1b\[[\d;]*[A-Za-z]|section_(start|end):\S+|\r", re.MULTILINE)


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    head: str
    """The branch's last commit, as far as the forge has noticed."""
    merged_by: str = ""
    title: str = ""
    body: str = ""
    author: str = ""
    branch: str = ""
    base: str = ""
    """The branch that it is to be merged into."""
    from_fork: bool = False
    """Whether its commits come from anywhere but a branch of this repository."""
    updated_at: datetime | None = None


@dataclass(frozen=True)
class Job:
    """A commit status, a check run or a pipeline's job. One that was skipped, cancelled or may fail is left out."""

    name: str
    state: Outcome
    url: str
    description: str


@dataclass(frozen=True)
class Comment:
    id: str
    """Stable, and unique among a repository's comments and reviews."""
    author: str
    text: str
    written_at: datetime
    edited_at: datetime | None
    marker: str = ""
    """Set on those that `Forge.comment` wrote. The author does not tell, since the token may be a person's own."""


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int | None
    text: str


@dataclass(frozen=True)
class PullReview:
    id: str
    author: str
    text: str
    verdict: Verdict
    dismissed: bool = False
    """Also once its author has approved."""
    lines: tuple[LineComment, ...] = ()
    """Its author's own, without replies. Not read for an approval, or a review that is dismissed."""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    text: str
    author: str
    is_open: bool
    is_labelled: bool
    updated_at: datetime
    labelled_by: str = ""
    """Who last put the label on. Empty if the forge does not say."""
    labelled_at: datetime | None = None
    edited_at: datetime | None = None
    """When its title or text was last changed. Gitea does not say, so there any update after the label counts."""


class Forge(ABC):
    """One repository, as one token sees it. Text is sent as it is given: see `text.inert`.

    Use it in a `with`, which closes its connections. Once `open_pulls` or `issues` has shown that one is unchanged,
    its comments, reviews, history and finished CI come from `memory`. A new `read_since` has everything read anew.
    """

    STATUS_NAME = "cybernetics"
    DESCRIPTION_LENGTH = 140
    BODY_LENGTH = 60_000
    HEADERS: ClassVar[Mapping[str, str]] = {"accept": "application/json"}
    PAGE_SIZE: ClassVar[dict[str, str]] = {"per_page": "100"}
    LINKS_PAGES = True
    VERDICTS: ClassVar[Mapping[str, Verdict]]
    """By what the forge calls them."""
    COMMENTS: ClassVar[Mapping[Subject, str]]
    """Where the repository has the comments of a pull request or an issue, with `{}` for its number."""
    COMMENT: ClassVar[str]
    """Where it has one comment, with `{comments}` for the above and `{id}`."""
    PULLS, PULL_REF = "/pulls", "refs/pull/{}/head"
    EDIT, OPEN, BODY, BASE = "PATCH", "open", "body", "base"
    """The API's words for changing a thing, for being open, and for a pull request's text and target."""
    CLOSING: ClassVar[Mapping[str, str]] = {"state": "closed"}
    LINES: ClassVar[str]
    """The page that shows some lines of a file, under the repository's own."""

    def __init__(self, address: Address, token: str, read_since: datetime | None = None) -> None:
        self.address = address
        self._api = Api(address.api_url, token, self.HEADERS)
        self._repo = self._path_of(address.project)
        self._home = address.url.removesuffix(".git")
        self._memory = Memory(f"{self._api.caller} {self._repo} {read_since}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._api.close()

    @cached_property
    def _account(self) -> Any:
        return self._api.get("/user")

    @property
    def user(self) -> str:
        """Whose token it is."""
        return self._name(self._account)

    @property
    def author(self) -> str:
        """The token's account as a commit's author, `Name <address>`. An address that it hides is not given away."""
        name = self._account.get("name") or self._account.get("full_name") or ""
        return f"{' '.join(re.sub('[<>]', '', name).split()) or self.user} <{self._email()}>"

    @cached_property
    def default_branch(self) -> str:
        return str(self._api.get(self._repo)["default_branch"])

    def moved_to(self) -> str:
        """The repository's new address on this forge, if it was renamed or transferred. Empty if it was not."""
        try:
            self._api.get(self._repo)
        except Moved:
            moved = self._api.follow(self._repo).json()
            project = moved.get("path_with_namespace") or moved["full_name"]
            return f"{self._home.removesuffix(self.address.project)}{project}.git"
        return ""

    def pull_ref(self, number: int) -> str:
        """The ref that git fetches a pull request's head by, a fork's too."""
        return self.PULL_REF.format(number)

    def file_url(self, commit: str, path: str, start: int, end: int) -> str:
        """A link to those lines. Makes no request."""
        return self._home + self.LINES.format(commit=commit, path=quote(path, errors="replace"), start=start, end=end)

    @abstractmethod
    def lacks(self) -> list[str]:
        """A sentence for each needed permission that the token is seen to lack, naming the mend. Changes nothing."""

    @abstractmethod
    def can_write(self, user: str) -> bool:
        """Whether that person may push to the repository. False for an unknown or empty name."""

    @abstractmethod
    def find_pull(self, branch: str) -> PullRequest | None:
        """The newest pull request from that branch, in any state. One from a fork's branch of that name is not it."""

    def open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """If the branch has an open one, gives that, unchanged. After a merged or closed one, opens another."""
        if (found := self.find_pull(branch)) and found.state == "open":
            return found
        try:
            return self._open_pull(branch, base, title, shortened(body, self.BODY_LENGTH))
        except Rejected:
            if (found := self.find_pull(branch)) and found.state == "open":
                return found
            raise

    def update_pull(self, number: int, *, title: str | None = None, body: str | None = None) -> None:
        """Changes only what is given. A draft stays one."""
        fields = {} if body is None else {self.BODY: shortened(body, self.BODY_LENGTH)}
        if title is not None:
            mark = DRAFT_MARK.match(self.pull(number).title)
            fields["title"] = mark[0] + title if mark and not DRAFT_MARK.match(title) else title
        if fields:
            self._api.send(self.EDIT, f"{self._repo}{self.PULLS}/{number}", **fields)

    def open_pulls(self, base: str) -> list[PullRequest]:
        """The open pull requests into that branch, whoever wrote them."""
        listed = map(self._as_pull, self._each(self.PULLS, state=self.OPEN, **{self.BASE: base}))
        pulls = [pull for pull in listed if pull.base == base]  # not every Gitea heeds the filter
        for pull in pulls:
            self._memory.updated["pull", pull.number] = self._memory.updated["commit", pull.head] = pull.updated_at
        return pulls

    def pull(self, number: int) -> PullRequest:
        return self._as_pull(self._api.get(f"{self._repo}{self.PULLS}/{number}"))

    @abstractmethod
    def set_status(self, commit: str, state: Outcome, description: str, url: str) -> None:
        """Sets our one status on the commit. Doing so again is harmless."""

    def ci(self, commit: str) -> list[Job]:
        """The latest run of each job, without our own status."""
        jobs = self._memory.recall(("commit", commit), "ci", lambda: list(self._ci(commit)))
        if any(job.state == "pending" for job in jobs):
            self._memory.forget(("commit", commit), "ci")
        return jobs

    def required_jobs(self, branch: str) -> list[str]:
        """The names, or patterns of names, of the jobs that a merge into the branch needs. Empty if it names none."""
        return []

    def failure_log(self, job: Job, commit: str) -> str:
        """The end of the job's log, up to where it failed. Empty unless the forge's own CI ran the job."""

        def read() -> str:
            path = self._log_path(job, commit)
            log = self._api.follow(self._repo + path).body.decode(errors="replace") if path else ""
            failing = UP_TO_FAILURE.match(log)
            return ending(LOG_NOISE.sub("", failing[0] if failing else log).strip(), LOG_LENGTH)

        return self._memory.recall(("commit", commit), job.url, read)

    def reviews(self, number: int) -> list[PullReview]:
        """Those that were submitted, oldest first."""
        reviews = self._memory.recall(("pull", number), "reviews", lambda: list(self._reviews(number)))
        approvals = {review.author: place for place, review in enumerate(reviews) if review.verdict == "approved"}
        return [
            replace(review, dismissed=True, lines=()) if place < approvals.get(review.author, 0) else review
            for place, review in enumerate(reviews)
        ]

    def comments(self, subject: Subject, number: int) -> list[Comment]:
        """The conversation, oldest first. A marker counts only in a comment by the token's user."""
        comments, path = [], self.COMMENTS[subject].format(number)
        for comment in self._memory.recall((subject, number), "comments", lambda: list(self._comments(path))):
            marker = marker_of(comment.text)
            comments.append(replace(comment, marker=marker) if marker and comment.author == self.user else comment)
        return comments

    def comment(self, subject: Subject, number: int, text: str, *, marker: str) -> None:
        """Says it once: nothing happens if a comment of ours there has that marker, which is a word without spaces."""
        self.keep_comment(subject, number, text, marker=marker, edits=False)

    def keep_comment(self, subject: Subject, number: int, text: str, *, marker: str, edits: bool = True) -> None:
        """Makes our comment with that marker say this: writes it, edits it in place, or finds that it does already."""
        body = marked(shortened(text, self.BODY_LENGTH), marker)
        ours = next((comment for comment in self.comments(subject, number) if comment.marker == marker), None)
        if ours and (not edits or ours.text.split() == body.split()):  # a forge may trim it, or change its line ends
            return
        comments = self.COMMENTS[subject].format(number)
        if self._memory.forget((subject, number), "comments"):  # another worker may have written it since
            self.keep_comment(subject, number, text, marker=marker, edits=edits)
        elif ours:
            path = self.COMMENT.format(comments=comments, id=ours.id.removeprefix("comment-"))
            self._api.send(self.EDIT, self._repo + path, body=body)
        else:
            self._api.send("POST", self._repo + comments, body=body)

    def issues(self, label: str) -> list[Issue]:
        """The open issues with that label, oldest first."""
        # GitHub and Gitea list pull requests too, and Gitea lists everything if there is no such label.
        found = (
            issue for issue in self._each("/issues", state=self.OPEN, labels=label) if not issue.get("pull_request")
        )
        listed = sorted((self._as_issue(issue, label) for issue in found), key=lambda issue: issue.number)
        return [self._whole(issue, label) for issue in listed if issue.is_labelled]

    def issue(self, number: int, label: str) -> Issue:
        """One issue, in any state. What it says of labelling is about that label."""
        return self._whole(self._as_issue(self._api.get(f"{self._repo}/issues/{number}"), label), label)

    def _whole(self, issue: Issue, label: str) -> Issue:
        self._memory.updated["issue", issue.number] = issue.updated_at
        return self._memory.recall(
            ("issue", issue.number), f"{label} {issue}", lambda: self._with_history(issue, label)
        )

    def close_issue(self, number: int) -> None:
        self._api.send(self.EDIT, f"{self._repo}/issues/{number}", **self.CLOSING)

    @abstractmethod
    def _as_pull(self, pull: Any) -> PullRequest: ...

    @abstractmethod
    def _ci(self, commit: str) -> Iterator[Job]: ...

    @abstractmethod
    def _log_path(self, job: Job, commit: str) -> str: ...

    @abstractmethod
    def _email(self) -> str: ...

    @abstractmethod
    def _as_issue(self, issue: Any, label: str) -> Issue: ...

    @abstractmethod
    def _with_history(self, issue: Issue, label: str) -> Issue:
        """The issue, with who labelled it and when, and when it was edited."""

    @abstractmethod
    def _path_of(self, project: str) -> str:
        """Where the API has the repository."""

    @abstractmethod
    def _open_pull(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def _reviews(self, number: int) -> Iterator[PullReview]: ...

    @abstractmethod
    def _comments(self, path: str) -> Iterator[Comment]: ...

    def _each(self, path: str, *, within: str = "", **query: str) -> Iterator[Any]:
        """The items of one of the repository's lists, over all its pages."""
        query |= self.PAGE_SIZE
        return self._api.each(self._repo + path, query, within=within, until_empty=not self.LINKS_PAGES)

    def _job(self, name: str, state: Outcome, url: str | None, description: str | None) -> Job:
        """Keeps only a web link, since whatever runs in CI chooses it and a page will show it."""
        if url and re.match("/[^/]", url):  # Gitea's own Actions leave the host out
            url = urljoin(self.address.url, url)
        link = url if url and url.startswith(("https://", "http://")) else ""
        return Job(name, state, link, description or "")

    def _comment(self, said: Any, author: Any, text: str) -> Comment:
        written, updated = time_of(said), time_of(said, "updated_at")
        return Comment(
            f"comment-{said['id']}", self._name(author), text, written, updated if updated > written else None
        )

    @staticmethod
    def _name(user: Any) -> str:
        """The user name in a forge's record of a person. Empty for one who was deleted."""
        return str(user.get("login") or user["username"]) if user else ""


def time_of(record: Any, field: str = "created_at") -> datetime:
    return datetime.fromisoformat(record[field])


def git_header(token: str) -> str:
    """All three forges take a token as the password, under any name."""
    return "Authorization: Basic " + b64encode(f"x-access-token:{token}".encode()).decode()


def is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """Whether a webhook's request comes from a forge that has the secret. GitLab sends the secret itself."""
    given = {name.lower(): value for name, value in headers.items()}
    signature = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    expected = {"x-hub-signature-256": signature, "x-gitlab-token": secret}
    return bool(secret) and any(
        hmac.compare_digest(given.get(name, "").encode(), value.encode()) for name, value in expected.items()
    )
