"""The core flow on the scripted forges, which serve a real git repository for it."""

import pytest

from tests.repositories.origins import Following, Origin
from tests.support.driving import by_round, does
from tests.support.scripts import writes

pytestmark = pytest.mark.forge


@pytest.mark.parametrize("product", ["github", "gitlab"])
def test_an_issue_becomes_a_pull_request_and_a_colleagues_is_proved(team, model, site, forge, tmp_path):
    site.git = origin = Origin(tmp_path / "origin", {"answer.txt": "41\n"})
    desk = Following(team, ["grep 42 answer.txt"], url=site.url, token=site.token, provePullRequests=True)
    model.task = by_round(does(question="Which number?"), writes("answer.txt", "42\n"))
    site.label(issue := site.open_issue("The answer is wrong", by="stranger"))
    for asked, answer in (("Which number?", "42"), ("`/cybernetics confirm`", "confirm")):
        desk.sync()
        desk.sync()
        assert asked in forge.comments("issue", issue)[-1].text
        site.comment(issue, f"/cybernetics {answer}", subject="issue")
    desk.sync()
    [pull] = site.every("pull")
    assert (f"Closes #{issue}" in pull.text, origin.git("show", f"{pull.head}:answer.txt")) == (True, "42")
    assert site.statuses(pull.head) == {"cybernetics": "success"}

    origin.git("branch", "theirs")
    head = site.branches["theirs"] = origin.commit({"answer.txt": "43\n"}, "theirs")
    theirs = site.add_pull("theirs", "Another answer", "")
    origin.git("update-ref", forge.pull_ref(theirs.number), head)
    assert desk.sync()["problem"] is None
    [proof] = forge.comments("pull", theirs.number)
    assert (site.statuses(head), f"The proof of {head}" in proof.text) == ({"cybernetics": "failure"}, True)
