"""A followed repository that is renamed, connected twice, or has CI of its own, on a real Gitea."""

import pytest

from goals.repositories.upstream import clone_of
from tests.repositories.origins import Following
from tests.support.driving import by_round, ok, refused
from tests.support.scripts import writes

pytestmark = pytest.mark.forge


def test_a_renamed_repository_keeps_its_work_and_only_ci_that_blocks_revises_it(team, model, repository):
    desk = Following(team, url=repository.url, token=repository.token, deliverOn="met")
    model.task = by_round(writes("first.txt"), writes("second.txt"))
    repository.label(repository.open_issue("Broken"))
    desk.sync()

    for is_told in (False, True):  # an admin may give the new address before a poll finds it
        repository.project += "-new"
        repository.gitea.call("PATCH", f"/repos/{repository.project[:-4]}", name=repository.project.partition("/")[2])
        address = f"{repository.gitea.url}/{repository.project}.git"
        if is_told:
            desk.change_board(repository={"url": address, "token": repository.token})
        shown = desk.sync()
        assert (shown["url"], shown["problem"]) == (address, None)
    delivery, [pull] = desk.newest()["delivery"], repository.pulls()
    assert (delivery["state"], delivery["url"], desk.board.goals.count()) == ("open", pull["html_url"], 1)

    twin = {"url": address, "token": repository.token}
    assert "done twice" in refused(team.admin.api.post("/boards", title="Twin", repository=twin), 409)
    ok(team.admin.api.post("/boards", title="Twin", repository=twin | {"label": "other"}))

    required = {"enable_status_check": True, "status_check_contexts": ["CI / *"]}
    repository.call("POST", "/branch_protections", rule_name="main", **required)
    repository.set_status(repository.head(), "CI / broken (push)", "failure")
    for name in ("CI / broken (pull_request)", "optional"):
        repository.set_status(delivery["commit"], name, "failure")
    desk.sync()
    assert desk.board.goals.count() == 1
    repository.set_status(delivery["commit"], "CI / tests", "failure", url=f"{repository.url}/actions/runs/1/jobs/0")
    desk.sync()
    told = model.asked("task")[-1].turns[1].text
    assert [words in told for words in ("> CI / tests", "> optional", "CI / broken")] == [True, True, False]


def test_the_token_goes_only_to_submodules_of_the_same_owner(team, repository, gitea):
    reach = clone_of(Following(team, url=repository.url, token=repository.token).board.repository).reach
    ours = ["owner/library.git", "Owner/.github", "owner/subgroup/library/"]
    others = ["writer/a.git", "owner2/a.git", "owner/../writer/a.git", "owner/%2e%2e/writer/a", "owner/..%2fwriter/a"]
    assert [path for path in ours + others if "http.extraHeader" in reach(f"{gitea.url}/{path}").settings] == ours
