"""A followed repository that is renamed, connected twice, or has CI of its own, on a real Gitea."""

import pytest

from tests.repositories.origins import Following
from tests.support.driving import by_round, ok, refused
from tests.support.scripts import writes

pytestmark = pytest.mark.forge


def test_a_renamed_repository_keeps_its_work_and_only_ci_that_blocks_revises_it(team, model, repository):
    desk = Following(team, url=repository.url, token=repository.token, deliverOn="met")
    model.task = by_round(writes("first.txt"), writes("second.txt"))
    repository.label(repository.open_issue("Broken"))
    desk.sync()
    desk.sync()

    repository.call("PATCH", "", name=repository.project.partition("/")[2] + "-renamed")
    repository.project += "-renamed"
    address = f"{repository.url}-renamed.git"
    assert (desk.sync()["url"], desk.sync()["problem"]) == (address, None)
    delivery, [pull] = desk.newest()["delivery"], repository.pulls()
    assert (delivery["state"], delivery["url"], desk.board.goals.count()) == ("open", pull["html_url"], 1)

    twin = {"url": address, "token": repository.token}
    assert "done twice" in refused(team.admin.api.post("/boards", title="Twin", repository=twin), 409)
    ok(team.admin.api.post("/boards", title="Twin", repository=twin | {"label": "other"}))
