"""What a reviewer reads of a delivery, on a real Gitea: the pull request, its status and its commits."""

import pytest

from tests.repositories.origins import Following
from tests.support.driving import by_round, write
from tests.support.model_server import call
from tests.support.scripts import report, steps, verdict

pytestmark = pytest.mark.forge

CHECK = "true && python3 -m unittest -v"
TEST = "import unittest, pkg\nclass Sums(unittest.TestCase):\n    def test_add(self): assert pkg.add(2, 3) == 5\n"
FILES = {
    "pkg/__init__.py": "def add(a, b):\n    return a - b\n",
    "test_pkg.py": TEST,
    ".gitignore": "__pycache__\n",
    ".gitea/PULL_REQUEST_TEMPLATE.md": "## Why\n<!-- Say why. -->\n\n- [ ] I have read the guide\n",
}
FIXED = "def add(a, b):\n    return a + b\n\n\nLIMIT = 9\n"
WORDS = {
    "title": "fix(pkg): add, not subtract",
    "description": "## Why\nSums in pkg/__init__.py were wrong, says @owner.\n\n- [x] I have read the guide",
    "commitMessage": "fix(pkg): add in __init__.py\n\nIt fixes #7.\n\nChangelog: fixed",
}


def test_a_pull_request_tells_and_proves_the_whole_change_and_keeps_what_people_edit(team, model, repository):
    repository.commit(FILES)
    desk = Following(team, url=repository.url, token=repository.token, author="Ann Lee <ann@example.com>", signOff=True)
    desk.configure(proofSeconds=None, strengthen=False, examine=True)
    model.verify = steps(verdict(concerns=["Nothing uses LIMIT."]))
    model.task = by_round(
        steps(write("pkg/__init__.py", FIXED), report("Mended the sum.", nextStepThoughts=["Test floats."], **WORDS)),
        steps(write("pkg/__init__.py", f'"""Sums."""\n{FIXED}'), report("Added a docstring.")),
        steps(call("bash", command="echo > NEWS.md"), report(title="fix: sums", description="Sums, and news.")),
    )

    def delivered(goal):
        commit = desk.act(goal, "confirm", acceptWarnings=True)["delivery"]["commit"]
        [status] = repository.call("GET", f"/commits/{commit}/statuses")
        assert (status["status"], status["description"][:14]) == ("success", "Proof: tested.")
        return repository.pulls()[0], repository.call("GET", f"/git/commits/{commit}")

    pull, commit = delivered(desk.run(checks=[CHECK]))
    assert "<template>\n## Why" in "".join(model.asked("task")[-1].user_texts)
    assert (pull["title"], commit["commit"]["author"]["email"]) == (WORDS["title"], "ann@example.com")
    assert commit["commit"]["message"] == (
        "fix(pkg): add in __init__.py\n\nIt fixes `#7`.\n\n"
        f"Changelog: fixed\nCybernetics-Goal: {desk.newest()['goalId']}\nSigned-off-by: Ann Lee <ann@example.com>\n"
    )
    shown, _, folded = pull["body"].partition("<details>")
    order = [
        "Sums in `pkg/__init__.py` were wrong, says `@owner`.\n\n- [ ] I have",
        "Your tests hold 1 of",
        f"[`pkg/__init__.py:5`]({repository.url.removesuffix('.git')}/src/commit/{commit['sha']}/pkg/__init__.py",
        "test_add",
        "Exam: none.",
        "Nothing uses LIMIT.",
        "Test floats.",
    ]
    assert sorted(order, key=shown.index) == order
    assert (f"`{CHECK}`" in folded, "tokens" in folded) == (True, True)

    def edit(**fields):
        repository.call("PATCH", f"/pulls/{pull['number']}", by="writer", **fields)

    edit(title=f"WIP: {pull['title']}", body=f"{pull['body']}\n\nDeploy on Monday.".replace("\n", "\r\n"))
    pull, commit = delivered(desk.revise(desk.newest()))
    assert "Left undone: Test floats." in "".join(model.asked("task")[-1].user_texts)
    assert (pull["title"], pull["body"].count("Proof level")) == (f"WIP: {WORDS['title']}", 1)
    for kept in ("were wrong", "Added a docstring.", "test_add", "Test floats.", "pkg/__init__.py:6"):
        assert kept in pull["body"].partition("<details>")[0]
    assert "Mended" not in commit["commit"]["message"]

    edit(title="Sums, at last", body=pull["body"].replace("- [ ]", "- [x]"))
    repository.commit({"theirs.md": "A colleague's.\n"}, pull["head"]["ref"], by="writer")
    pull, commit = delivered(desk.revise(desk.newest()))
    assert (pull["title"], [file["filename"] for file in commit["files"]]) == ("Sums, at last", ["NEWS.md"])
    for kept in ("- [x] I have", "Deploy on Monday.", commit["sha"], "`theirs.md`"):
        assert kept in pull["body"]
    assert (pull["body"].count("Proof level"), "Test floats." in pull["body"]) == (1, False)


def test_work_with_no_checks_and_no_description_is_not_green_and_has_the_template(team, model, repository):
    repository.commit(FILES)
    desk = Following(team, url=repository.url, token=repository.token, deliverOn="met")
    model.task = by_round(*(steps(write(name, "text\n"), report(f"Wrote {name}.")) for name in ("one", "two")))
    commit = desk.run(title="Write " + "something " * 9)["delivery"]["commit"]
    made, [pull] = repository.call("GET", f"/git/commits/{commit}"), repository.pulls()

    assert repository.statuses(commit) == {"cybernetics": "pending"}
    assert made["author"]["login"] == "bot"
    assert made["commit"]["message"].startswith("Write" + " something" * 6 + "…\n\nWrote one.\n")
    assert "Wrote one.\n\n## Why\n\n- [ ] I have read the guide" in pull["body"]

    repository.call("PATCH", f"/pulls/{pull['number']}", body=pull["body"].replace("Proof level", "Mind the level"))
    desk.revise(desk.newest())
    body = repository.pulls()[0]["body"]
    order = ["Wrote one.\n\nWrote two.", "Mind the level", "Proof level"]
    assert sorted(order, key=body.index) == order
