"""The docs' examples run, and what they point at exists."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import get_commands

from cybernetics.cli import OUR_APPS
from tests.support.scripts import writes

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def example(page, beginning):
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / page).read_text(), re.S)
    (block,) = (block for block in blocks if block.startswith(beginning))
    return block


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    sources = re.findall(rf"`((?:{'|'.join(OUR_APPS)})/[\w/.]*)`", text)
    assert [path for path in sources if not (CHECKOUT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_command_and_variable_is_documented():
    documented = (CHECKOUT / "docs" / "configuration.md").read_text()
    source = "".join(path.read_text() for app in OUR_APPS for path in (CHECKOUT / app).rglob("*.py"))
    assert set(re.findall(r"CYBERNETICS_[A-Z_]+", source)) == set(re.findall(r"CYBERNETICS_[A-Z_]+", documented))
    assert [name for name, app in get_commands().items() if app in OUR_APPS and f"`{name}" not in documented] == []


def test_the_readmes_run_example(installation, tmp_path):
    project = shutil.copytree(CHECKOUT / "goals" / "demo" / "project", tmp_path / "project")
    mended = "def split(cents, people):\n    if people < 1:\n        raise ValueError\n"
    mended += "    return [cents // people + (each < cents % people) for each in range(people)]\n"
    installation.model.task = writes("bill.py", mended)
    printed = installation.command(*shlex.split(example("README.md", "cybernetics run"))[1:], cwd=project).stdout
    assert re.search(r"✗ python3 -m unittest.*✓ python3 -m unittest.*is met after 1 round", printed, re.S)


def test_the_api_example(installation):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed.")
    installation.command("addorg", "team")
    token = installation.token("member")
    installation.serve()
    installation.model.task = writes("notes.txt")
    variables = {"PATH": os.environ["PATH"], "URL": installation.url, "TOKEN": token}
    script = ["bash", "-euo", "pipefail", "-c", example("docs/api.md", "post()")]
    assert subprocess.check_output(script, env=variables, text=True, timeout=120) == "confirmed\n"
