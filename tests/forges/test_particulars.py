"""What only some forges do."""

import os
import subprocess
from collections import Counter

import pytest

from gate.proof.markdown import inert, inert_plain
from relay.forges import connect
from relay.forges.base import Forge, Job, git_header
from relay.forges.errors import NotPermitted
from tests.forges.scripted import Reply, Server
from tests.support.gitea import eventually

pytestmark = pytest.mark.forge
LINK = "https://example.com/run"


def on(*products):
    return pytest.mark.parametrize("product", products)


@on("gitea")
def test_gitea_names_what_a_token_lacks(gitea, site, forge):
    with connect(forge.address, gitea.token("writer", ["read:user", "read:repository"])) as weak:
        role, *scopes = weak.lacks()
        assert role.startswith("Make writer an administrator")
        assert scopes == [f"Make a token that has the scope write:{scope}." for scope in ("repository", "issue")]
        with pytest.raises(NotPermitted):  # which must not pass for "no"
            weak.can_write("owner")
    nameless = connect(forge.address, gitea.token(scopes=["write:repository"]))
    with nameless, pytest.raises(NotPermitted, match="read:user"):
        nameless.lacks()

    def git_reads(header):
        variables = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.extraHeader", "GIT_CONFIG_VALUE_0": header}
        variables |= {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0"}
        return subprocess.run(["git", "ls-remote", forge.address.url], env=variables, capture_output=True).stdout

    assert site.head().encode() in git_reads(git_header(site.token))
    assert not git_reads("")


@on("gitea")
def test_gitea_acts_on_raw_text_and_not_on_inert_text(gitea, site, forge):
    def effects(branch, clean, clean_title):
        number = site.open_issue("Stays open")
        text = f"@writer closes #{number}, fixes {site.url}/issues/{number} &#64;writer ![a]({LINK}) <img src={LINK}>"
        site.commit({branch: "text"}, branch)
        site.merge(forge.open_pull(branch, "main", clean_title(text), clean(text)).number)
        shown = gitea.request("POST", "/markdown", Text=clean(text), Mode="gfm", Context=site.project).text
        return number, ["<a " in shown, "<img" in shown]

    quiet, shown = effects("inert", inert, inert_plain)
    assert shown == [False, False]
    loud, shown = effects("raw", str, str)
    assert shown == [True, True]
    eventually(lambda: site.issue(loud)["state"] == "closed")
    assert (site.issue(quiet)["state"], site.call("GET", f"/issues/{quiet}/timeline") or []) == ("open", [])


@on("github", "gitlab")
def test_a_forks_branch_is_not_ours_and_the_last_to_label_an_issue_counts(site, forge):
    site.commit({}, "ours")
    site.add_pull("ours", "From a fork", "", fork=True)
    assert forge.find_pull("ours") is None

    labelled, relabelled = numbers = [site.open_issue("Title") for _ in range(2)]
    for number in numbers:
        site.label(number)
    site.rename_issue(relabelled, "Other")
    site.label(relabelled, by="owner")
    found = [(issue.number, issue.labelled_by) for issue in forge.issues("cybernetics")]
    assert found == [(labelled, "writer"), (relabelled, "owner")]


@on("github", "github-enterprise")
def test_github_reads_check_runs_or_else_workflow_runs(site, forge):
    site.check_runs = [
        {"name": str(conclusion), "conclusion": conclusion, "html_url": LINK, "output": {"title": "Said"}}
        for conclusion in (None, "success", "timed_out", "skipped", "cancelled", "neutral")
    ]
    seen = [("None", "pending"), ("success", "success"), ("timed_out", "failure")]
    assert forge.ci(site.head()) == [Job(name, state, LINK, "Said") for name, state in seen]

    site.denied = {"list_check_runs"}
    run = {"name": "CI", "path": "ci.yml", "event": "push", "html_url": LINK}
    site.workflow_runs = [run | {"id": 2, "conclusion": "success"}, run | {"id": 1, "conclusion": "failure"}]
    assert forge.ci(site.head()) == [Job("CI", "success", LINK, "")]
    assert forge.lacks() == []

    site.denied |= {"list_workflow_runs", "create_status"}
    statuses, actions = forge.lacks()
    assert "Commit statuses: Read and write" in statuses
    assert "Actions: Read-only" in actions
    site.roles["bot"] = "read"
    assert forge.lacks() == ["Give bot write access to the repository."]


@on("gitlab")
def test_gitlab_reads_a_pipelines_jobs_and_names_what_a_token_lacks(site, forge):
    commit = site.head()
    running = site.set_status(commit, "tests", "running")
    site.set_status(commit, "deploy", "manual")
    site.set_status(commit, "style", "failure", allow_failure=True)
    assert forge.ci(commit) == [Job("tests", "pending", f"{site.url}/-/jobs/{running.id}", "")]

    site.roles["bot"], site.scopes = "read", ["read_api"]
    role, scope = forge.lacks()
    assert "the role Developer" in role
    assert "the scope api" in scope


@on("github")
def test_github_names_the_required_jobs_and_gives_a_log_without_giving_away_the_token(site, forge, monkeypatch):
    site.protected_by, site.ruled_by, site.denied = ["tests"], ["lint"], {"list_check_runs"}
    assert forge.required_jobs("main") == ["tests", "lint"]
    site.denied.add("list_rules")
    assert forge.required_jobs("main") == ["tests"]

    link = f"{site.url}/actions/runs/1/job/5"
    site.workflow_runs = [{"id": 1, "name": "CI", "conclusion": "failure"}]
    site.workflow_jobs = [{"id": 5, "name": "tests", "conclusion": "failure", "html_url": link}]
    [job] = forge.ci(site.head())
    assert job == Job("tests", "failure", link, "")
    lines = ["\x1b[31massert 41 == 42\x1b[0m", "##[error]Process completed with exit code 1.", "Post job cleanup."]
    with Server() as storage:
        monkeypatch.setenv("CYBERNETICS_PRIVATE_HOSTS", f"{site.host},{storage.host}")
        site.logs[5] = f"{storage.origin}/log?signed=yes"
        storage.script = [Reply(200, "".join(f"2026-01-02T03:04:05.678Z {line}\r\n" for line in lines).encode())]
        assert forge.failure_log(job, site.head()) == f"assert 41 == 42\n{lines[1]}"
    assert [(asked.query, asked.headers["authorization"]) for asked in storage.requests] == [({"signed": "yes"}, None)]
    assert forge.failure_log(Job("outside", "failure", LINK, ""), site.head()) == ""


@on("gitlab")
def test_gitlab_reads_merged_results_and_child_pipelines_and_puts_our_status_among_them(site, forge):
    commit, trial, ref = site.commit({}, "ours"), "b" * 40, "refs/merge-requests/1/merge"
    site.add_pull("ours", "Title", "")
    forge.set_status(commit, "success", "Proved.", LINK)
    site.head_pipeline = {"id": 1, "project_id": 1, "sha": trial, "ref": ref}
    site.set_status(trial, "backend", "failure", pipeline_id=1)
    pipelines = {"pipeline": site.head_pipeline, "downstream_pipeline": {"id": 2, "project_id": 1}}
    site.bridges[1] = [{"name": "backend", "allow_failure": False, **pipelines}]
    site.child_jobs[2] = [{"id": 99, "name": "tests", "status": "failed", "allow_failure": False}]
    site.logs[99] = b"assert 41 == 42\nsection_end:17:step_script\r\x1b[0K\nCleaning up\nERROR: Job failed"

    site.parents = [site.head(), "c" * 40]  # it still tests the commit before
    assert (forge.ci(commit), site.statuses(trial)) == ([], {"backend": "failure"})
    site.parents = [site.head(), commit]
    for _ in range(2):
        trigger, child = forge.ci(commit)
    assert (trigger.name, child.name, child.state) == ("backend", "backend / tests", "failure")
    assert forge.failure_log(child, commit) == "assert 41 == 42"
    ours = [(job.commit, job.state, job.facts["ref"]) for job in site.jobs if job.name == "cybernetics"]
    assert ours == [(commit, "success", None), (trial, "success", ref)]


@on("github")
def test_a_hundred_pull_requests_cost_requests_only_where_something_changes(site, forge, monkeypatch):
    def poll():
        """Gives what it read, and how many requests had each status. GitHub does not count a 304."""
        site.requests.clear()
        with connect(forge.address, site.token) as client:
            read = {}
            for pull in client.open_pulls("main"):
                read[pull.number] = (
                    client.ci(pull.head),
                    client.reviews(pull.number),
                    client.comments("pull", pull.number),
                )
            client.keep_comment("issue", client.issues("cybernetics")[0].number, "Working.", marker="state")
        return read, Counter(request.status for request in site.requests)

    monkeypatch.setattr(Forge, "PAGE_SIZE", {"per_page": "100"})
    monkeypatch.setattr(site.description, "_validate", lambda value, schema: None)  # slow, and the other tests do it
    for number in range(100):
        site.set_status(site.commit({}, f"branch-{number}"), "tests", "success" if number else "pending")
        site.add_pull(f"branch-{number}", "Title", "")
    site.label(issue := site.open_issue("Broken"))
    first, counts = poll()
    assert sum(counts.values()) < 410
    poll()  # our own comment has changed the issue
    # The list of pull requests, which fills its page; the list of issues; who we are; and CI that still runs.
    assert poll() == (first, {200: 1, 304: 4})

    site.set_status(site.head("branch-0"), "tests", "failure")
    site.comment(2, "A remark.")
    read, counts = poll()
    assert (read[1][0][0].state, read[2][2][0].text, counts[200]) == ("failure", "A remark.", 3)
    assert len(site.events("issue", issue, "comment")) == 1


@on("gitea")
def test_gitea_tells_a_readers_push_from_a_branch(gitea, site, forge, tmp_path):
    site.commit({"a.txt": "one\n"}, "theirs")
    git = ["git", "-C", tmp_path, "-c", f"http.extraHeader={git_header(gitea.token('stranger'))}"]
    subprocess.run([*git, "clone", "--quiet", "--branch=theirs", forge.address.url, "."], check=True)
    subprocess.run([*git, "push", "--quiet", "origin", "HEAD:refs/for/main/topic"], check=True)
    assert [(pull.author, pull.from_fork) for pull in forge.open_pulls("main")] == [("stranger", True)]
