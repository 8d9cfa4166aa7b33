"""The docs' examples run, and what they point at exists."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from django.core.management import get_commands

from cybernetics.config import Settings
from tests.prove.projects import PROGRAM as PROVE
from tests.support import OUR_APPS
from tests.support.gitea import Repository
from tests.support.scripts import writes

CHECKOUT = Path(__file__).parents[1]
README, MANUAL = CHECKOUT / "README.md", sorted((CHECKOUT / "docs").rglob("*.md"))
PAGES = [README, CHECKOUT / "CHANGELOG.md", *MANUAL]
SOURCES = [path for app in OUR_APPS for path in (CHECKOUT / app).rglob("*.py")]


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
    assert [page.name for page in MANUAL if f"/{page.name})" not in README.read_text()] == []


def test_the_pages_that_the_source_names_exist():
    files = [CHECKOUT / "compose.yaml", *(CHECKOUT / "templates").rglob("*.html"), *SOURCES]
    named = {found for path in files for found in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text())}
    assert named
    assert [(page, anchor) for page, anchor in named if anchor not in {"", *anchors(CHECKOUT / page)}] == []


def test_every_command_variable_and_setting_is_documented():
    manual, source = ("".join(path.read_text() for path in paths) for paths in (MANUAL, SOURCES))
    documented = set(re.findall(r"CYBERNETICS_[A-Z_]+", manual)) - {"CYBERNETICS_TOKEN"}  # the reader's own
    assert set(re.findall(r"CYBERNETICS_[A-Z_]+", source)) == documented
    commands = (CHECKOUT / "docs/running-a-server/configuration.md").read_text()
    assert [name for name, app in get_commands().items() if app in OUR_APPS and f"`{name}" not in commands] == []
    assert [key for key in Settings().model_dump() if f"`{key}`" not in manual] == []


def test_the_readmes_run_example(installation, tmp_path):
    project = shutil.copytree(CHECKOUT / "goals" / "demo" / "project", tmp_path / "project")
    mended = "def split(cents, people):\n    if people < 1:\n        raise ValueError\n"
    mended += "    return [cents // people + (each < cents % people) for each in range(people)]\n"
    installation.model.task = writes("bill.py", mended)
    printed = installation.command(*shlex.split(example("README.md", "cybernetics run"))[1:], cwd=project).stdout
    assert re.search(r"python3 -m unittest[^\n]*✗.*python3 -m unittest[^\n]*✓.*is met after 1 round", printed, re.S)


@pytest.mark.processes
def test_the_readme_shows_what_the_prove_example_prints(tmp_path):
    shutil.copytree(CHECKOUT / "goals/demo/project", tmp_path / "goals/demo/project")
    (tmp_path / ".gitconfig").write_text("[user]\nname = member\nemail = member@example.com\n")
    command = f'cybernetics() {{ {shlex.join(PROVE[:-1])} "$@"; }}\n'
    script = ["bash", "-euo", "pipefail", "-c", command + example("docs/starting/prove.md", "cp -r")]
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    printed = subprocess.check_output(script, env=variables, cwd=tmp_path, text=True, timeout=180)
    assert [printed.strip()] == re.findall(r"```text\n(.*?)\n```", README.read_text(), re.S)


def test_the_api_example(installation):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed.")
    installation.command("addorg", "team")
    token = installation.token("member")
    installation.serve()
    installation.model.task = writes("notes.txt")
    variables = {"PATH": os.environ["PATH"], "URL": installation.url, "TOKEN": token}
    script = ["bash", "-euo", "pipefail", "-c", example("docs/reference/api.md", "post()")]
    assert subprocess.check_output(script, env=variables, text=True, timeout=120) == "confirmed\n"


@pytest.mark.forge
def test_the_tutorial(installation, gitea, tmp_path):
    gitea.call("POST", "/user/repos", name="bill", private=True, default_branch="main")
    project = Repository(gitea, "owner/bill")
    project.add_collaborator("bot", "admin")
    installation.variables |= {"CYBERNETICS_MODEL": "", "CYBERNETICS_PRIVATE_HOSTS": gitea.host}
    installation.serve()

    page = (CHECKOUT / "docs/starting/tutorial.md").read_text()
    own_values, *commands = re.findall(r"```sh\n(.*?)```", page, re.S)
    given = {"URL": installation.url, "REPOSITORY": project.url, "FORGE_TOKEN": project.token}
    assert set(re.findall(r"(\w+)=", own_values)) == {"PATH", *given}
    (tmp_path / ".gitconfig").write_text("[user]\nname = owner\nemail = owner@example.com\n")
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login bot password {project.token}\n")
    variables = installation.variables | given | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = f'cybernetics() {{ {shlex.join(installation.program)} "$@"; }}\n'
    script = ["bash", "-euo", "pipefail", "-c", command + "".join(commands)]
    printed = subprocess.check_output(script, env=variables, cwd=CHECKOUT, text=True, timeout=180)

    [pull] = project.pulls()
    assert printed == "".join(re.findall(r"```text\n(.*?)```", page, re.S)) + f"{pull['html_url']}\n"
    assert "Proof level: tested" in pull["body"]
    assert [file["filename"] for file in project.call("GET", f"/pulls/{pull['number']}/files")] == ["bill.py"]
