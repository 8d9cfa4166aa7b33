"""One set of promises, held against a real Gitea and against scripted servers for GitHub and GitLab."""

import pytest

from relay.forges import connect
from relay.forges.address import Address, probe
from relay.forges.base import Job, LineComment
from relay.forges.errors import Missing, Rejected, TokenRefused
from tests.support.gitea import PAGE

pytestmark = pytest.mark.forge
BRANCH = "cybernetics/g1"


@pytest.fixture
def pull(site, forge):
    site.commit({"a.txt": "one\ntwo\n"}, BRANCH)
    return forge.open_pull(BRANCH, "main", "Title", "Body")


def test_a_token_is_tested_and_writers_are_told_from_others(kind, site, forge):
    assert probe(Address.parse(site.url)) == forge.address
    assert (forge.user, forge.lacks()) == ("bot", [])
    address = "7+bot@users.noreply.127.0.0.1" if kind == "github" else "bot@example.com"
    assert (forge.author, forge.default_branch) == (f"bot <{address}>", "main")
    people = ["owner", "writer", "stranger", "write", "unknown", "dependabot[bot]", ""]
    assert [name for name in people if forge.can_write(name)] == ["owner", "writer"]
    assert (site.pulls(), forge.issues("cybernetics")) == ([], [])

    with connect(Address.parse(site.url + "-gone", kind), site.token) as elsewhere, pytest.raises(Missing):
        elsewhere.lacks()
    site.revoke_token()
    with pytest.raises(TokenRefused, match="give a new one"):
        forge.lacks()


def test_a_pull_request_opens_once_and_is_followed_to_its_merge(site, forge, pull, monkeypatch, kind):
    assert (pull.state, pull.head) == ("open", site.head(BRANCH))
    assert pull.url.startswith(site.url)
    assert forge.find_pull("cybernetics/g") is None
    assert forge.open_pull(BRANCH, "main", "Again", "").number == pull.number

    # Another worker opens it between our look and our request.
    looks = [forge.find_pull, lambda branch: None]
    with monkeypatch.context() as patch:
        patch.setattr(forge, "find_pull", lambda branch: looks.pop()(branch))
        assert forge.open_pull(BRANCH, "main", "Again", "").number == pull.number

    mark = "WIP: " if kind == "gitea" else "Draft: "
    forge.update_pull(pull.number, title=mark + "Title")
    assert forge.pull(pull.number).body == "Body"
    forge.update_pull(pull.number, title="新标题", body="New body")
    [seen] = forge.open_pulls("main")
    assert (seen.title, seen.body, site.pulls()[0]["draft"]) == (mark + "新标题", "New body", True)
    assert (seen.author, seen.base, seen.from_fork, forge.open_pulls("other")) == ("bot", "main", False, [])
    assert seen.branch == BRANCH
    assert forge.file_url("c0", "a b#.md", 1, 2).partition("/c0/")[2].startswith("a%20b%23.md?")
    if kind == "gitea":  # it merges no draft
        site.call("PATCH", f"/pulls/{pull.number}", title="Ready")

    site.merge(pull.number, by="writer")
    site.delete_branch(BRANCH)
    merged = forge.pull(pull.number)
    assert (merged.state, merged.merged_by, merged.head) == ("merged", "writer", pull.head)
    assert forge.find_pull(BRANCH) == merged
    with pytest.raises((Missing, Rejected)):
        forge.open_pull(BRANCH, "main", "Of a branch that is gone", "")


def test_a_closed_pull_request_is_followed_by_a_new_one(site, forge, pull):
    site.close(pull.number)
    closed = forge.find_pull(BRANCH)
    assert (closed.number, closed.state) == (pull.number, "closed")
    second = forge.open_pull(BRANCH, "main", "Second", "")
    assert forge.find_pull(BRANCH).number == second.number != pull.number


def test_ci_is_the_latest_of_each_job_without_ours(site, forge):
    commit = site.head()
    assert forge.ci(commit) == []
    for state in ("pending", "pending", "failure", "success", "success"):
        forge.set_status(commit, state, "Long. " * 100, "https://example.com/goal")
    assert site.statuses(commit) == {"cybernetics": "success"}

    for number in range(PAGE):
        site.set_status(commit, f"lint {number}", "pending", url="https://example.com/lint")
    site.set_status(commit, "tests", "success")
    site.set_status(commit, "tests", "failure", "2 failed", "https://example.com/run")
    site.set_status(commit, "build", "success", url="javascript:alert(1)")
    assert sorted(forge.ci(commit), key=lambda job: job.name) == [
        Job("build", "success", "", ""),
        *(Job(f"lint {number}", "pending", "https://example.com/lint", "") for number in range(PAGE)),
        Job("tests", "failure", "https://example.com/run", "2 failed"),
    ]


def test_reviews_come_with_their_lines_until_dismissed_or_approved(site, forge, pull):
    def asking():
        reviews = forge.reviews(pull.number)
        return [review for review in reviews if review.verdict == "changes" and not review.dismissed]

    answered = site.review(pull.number, "Not yet.", [("a.txt", 2, "Why two?")], by="writer")
    site.reply(pull.number, answered, "And delete the rest.", by="stranger")
    second = site.review(pull.number, "Nor for me.", [("a.txt", 1, "Why one?")], by="owner")
    first, other = asking()
    assert (first.author, first.text, first.lines) == ("writer", "Not yet.", (LineComment("a.txt", 2, "Why two?"),))
    assert (other.author, other.lines) == ("owner", (LineComment("a.txt", 1, "Why one?"),))

    site.dismiss(pull.number, second)
    assert asking() == [first]
    for _ in range(PAGE):
        site.review(pull.number, "Good.", by="writer", approve=True)
    assert asking() == []
    assert len({review.id for review in forge.reviews(pull.number)}) == 2 + PAGE


def test_a_comment_is_made_once_whatever_others_write(site, forge, pull):
    for subject, number in (("pull", pull.number), ("issue", site.open_issue("Broken"))):
        for _ in range(PAGE):
            site.comment(number, "Done. <!-- cybernetics:met-1 -->", by="stranger", subject=subject)
        for marker in ("met-1", "met-1", "met-2"):
            forge.comment(subject, number, "Done.", marker=marker)
        said = forge.comments(subject, number)
        ours = [("bot", "met-1"), ("bot", "met-2")]
        assert [(comment.author, comment.marker) for comment in said] == [("stranger", "")] * PAGE + ours
        assert len({comment.id for comment in said}) == PAGE + 2

        for text in ("Working.", "Working.", "Met."):
            forge.keep_comment(subject, number, text, marker="state")
        *before, kept = forge.comments(subject, number)
        assert (before, kept.marker, kept.text.split()[0]) == (said, "state", "Met.")
        assert said[0].edited_at is None
        assert said[0].written_at <= kept.written_at


def test_an_issue_says_who_labelled_it(site, forge, kind):
    numbers = [site.open_issue(f"Issue {number}", "As labelled.", by="stranger") for number in range(PAGE + 2)]
    assert forge.issues("cybernetics") == []
    unlabelled, changed, *others = numbers
    for name in range(PAGE):
        site.label(changed, f"earlier-{name}", by="owner")
    for number in (changed, *others):
        site.label(number, by="writer")
    site.label(others[0], "later", by="owner")
    site.label(unlabelled, "later")
    site.edit_issue(changed, "Something else.", by="stranger")
    site.comment(changed, "On Gitea, this overwrites the time of the edit.", by="stranger", subject="issue")

    issues = forge.issues("cybernetics")
    assert [(issue.number, issue.text) for issue in issues if issue.number != others[0]] == [
        (changed, "Something else."),
        *((number, "As labelled.") for number in others[1:]),
    ]
    assert {(issue.author, issue.labelled_by) for issue in issues} == {("stranger", "writer")}
    assert issues[0].edited_at > issues[0].labelled_at
    untouched = issues[2:] if kind == "gitea" else issues[1:]  # there, the later label may have hidden an edit
    assert {issue.edited_at for issue in untouched} == {None}

    forge.close_issue(others[0])
    read = [forge.issue(number, "cybernetics") for number in (unlabelled, others[0])]
    assert [(issue.is_open, issue.is_labelled) for issue in read] == [(True, False), (False, True)]
