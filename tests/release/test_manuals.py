"""What the manual of each release shows still works, apart from what the changelog gives an upgrade step for."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class

from gate.prove import command as prove
from tests.audit.records import exported
from tests.release.capture import RELEASES
from tests.support import OUR_APPS
from tests.support.scripts import writes
from tests.support.team import Api

pytestmark = pytest.mark.once

CHECKOUT = Path(__file__).parents[2]
OF_OTHER_PROGRAMS = {"--compile-bytecode", "--nocapture", "--outputFile", "--quiet", "--security-opt"}


class Manual:
    def __init__(self, release):
        with tarfile.open(release / "manual.tar.gz") as kept:
            pages = [page for page in kept if page.isfile()]
            self.pages = {Path(page.name).name: kept.extractfile(page).read().decode() for page in pages}
        self.text = "\n".join(self.pages.values())

    def blocks(self, language, page=None):
        text = self.pages.get(page, "") if page else self.text
        return re.findall(rf"```{language}\n(.*?)```", text, re.S)

    def quoted(self, text=None):
        """Everything between single backticks."""
        return re.findall(r"`([^`\n]+)`", re.sub(r"(?s)```.*?```", "", text or self.text))

    def names(self):
        """The words in its examples and between backticks."""
        return set(re.findall(r"\w+", " ".join(self.blocks(r"\w+") + self.quoted())))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def manual(release):
    return Manual(release)


def parser_of(command):
    if command == "prove":  # it runs without Django's settings
        return prove.make_parser()
    return load_command_class(get_commands()[command], command).create_parser("cybernetics", command)


def test_its_command_lines_are_understood(manual):
    script = "".join(manual.blocks("sh")).replace("\\\n", "")
    lines = re.findall(r"^cybernetics ([^&\n]*)", script, re.M)
    assert len(lines) > 10
    for line in lines:
        command, *arguments = shlex.split(line, comments=True)
        parser_of(command).parse_args(arguments)


def test_the_commands_and_flags_that_it_names_exist(manual):
    section = manual.pages["configuration.md"].partition("## Commands")[2].partition("\n## ")[0]
    named = {each.split()[0] for each in manual.quoted(section) if each[0].islower()}
    commands = named - {"cybernetics", "manage.py", "make"}
    commands |= set(re.findall(r"`cybernetics ([a-z]+)", manual.text))
    assert {"serve", "run"} <= commands <= {*get_commands(), "prove"}

    helps = "".join(parser_of(command).format_help() for command in commands)
    ours = [each for each in manual.quoted() if each.startswith(("--", "cybernetics ", *commands))]
    flags = set(re.findall(r"--[a-z][\w-]+", " ".join(ours)))
    assert "--port" in re.findall(r"--[\w-]+", helps)
    assert flags - set(re.findall(r"--[\w-]+", helps)) <= OF_OTHER_PROGRAMS


def test_its_variables_are_still_read(manual):
    source = "".join(path.read_text() for app in OUR_APPS for path in (CHECKOUT / app).rglob("*.py"))
    variables = set(re.findall(r"CYBERNETICS_[A-Z_]+", manual.text)) - {"CYBERNETICS_TOKEN"}  # the reader's own
    assert "CYBERNETICS_HOME" in variables
    assert variables - set(re.findall(r"CYBERNETICS_[A-Z_]+", source)) == set()


def test_its_settings_can_be_set(manual, release, team):
    served = json.loads((release / "replies.json").read_text())["replies"]["/orgs/team/config"]
    settings = {key: value for key, value in served.items() if key in manual.names() and key != "warnings"}
    assert len(settings) > 20
    reply = team.admin.api.patch("/orgs/team/config", settings)
    assert reply.status_code == 200, reply.text
    assert reply.json().items() >= settings.items()


def fields_of(node, spec):
    """The names of the parameters and properties in a part of an OpenAPI spec, at any depth."""
    if isinstance(node, list):
        return {name for each in node for name in fields_of(each, spec)}
    if not isinstance(node, dict):
        return set()
    if "$ref" in node:
        return fields_of(spec["components"]["schemas"][node["$ref"].rpartition("/")[2]], spec)
    if "in" in node:
        return {node["name"]}
    properties = node.get("properties", {})
    return {*properties, *fields_of([*properties.values(), *(node[key] for key in node.keys() - {"properties"})], spec)}


def test_its_routes_take_and_give_the_fields_that_it_names(manual, release, database):
    then, now = json.loads((release / "openapi.json").read_text()), Api("").get("/openapi.json").json()
    names, lost = manual.names(), []
    for path, methods in then["paths"].items():
        if path.rpartition("/")[2].strip("{}") not in names:
            continue
        for method, before in methods.items():
            after = now["paths"][path][method]
            for part in ("parameters", "requestBody", "responses"):
                gone = fields_of(before.get(part), then) - fields_of(after.get(part), now)
                lost += [f"{method} {path}: {name}" for name in gone & names]
    assert lost == []


def test_its_run_example_meets_its_goal(manual, installation, tmp_path):
    project = shutil.copytree(CHECKOUT / "goals" / "demo" / "project", tmp_path / "project")
    mended = "def split(cents, people):\n    if people < 1:\n        raise ValueError\n"
    mended += "    return [cents // people + (each < cents % people) for each in range(people)]\n"
    installation.model.task = writes("bill.py", mended)
    [line] = (block for block in manual.blocks("sh", "README.md") if block.startswith("cybernetics run"))
    installation.command(*shlex.split(line)[1:], cwd=project)
    assert (project / "bill.py").read_text() == mended


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed.")
def test_its_api_example_confirms_a_goal(manual, installation):
    installation.command("addorg", "team")
    token = installation.token("member")
    installation.serve()
    installation.model.task = writes("notes.txt")
    variables = {"PATH": os.environ["PATH"], "URL": installation.url, "TOKEN": token}
    [script] = manual.blocks("sh", "api.md")
    printed = subprocess.check_output(["bash", "-euo", "pipefail", "-c", script], env=variables, text=True, timeout=120)
    assert printed == "confirmed\n"


@pytest.mark.parametrize("release", [each for each in RELEASES if "plans.md" in Manual(each).pages])
def test_its_plan_and_its_routine_are_taken(manual, release, team, board, model):
    plan, routine = map(json.loads, manual.blocks("json", "plans.md"))
    assert "proposalId" in team.member.api.post(f"/boards/{board.pk}/tool", plan).json()
    assert team.member.api.post(f"/boards/{board.pk}/routines", routine).json()["cron"] == routine["cron"]


def test_its_script_verifies_an_export(manual, team, board):
    [script] = manual.blocks("python", "audit.md")
    command = [sys.executable, "-IS", "-c", script, "/dev/stdin"]
    assert board.pk in subprocess.check_output(command, input=exported(team), text=True)
