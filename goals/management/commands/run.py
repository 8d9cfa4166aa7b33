import json
import logging
import os
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from cybernetics import folders, limits
from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.organisations import local_organisation
from cybernetics.audit import locked
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Invalid
from cybernetics.management.base import ProductCommand
from cybernetics.providers import Catalogue
from gate.actions import lend_environment
from goals.actions.start import create_goal, title_from
from goals.inputs import GoalInput, HiddenCheckInput
from goals.models import PauseCause, Round, Status
from goals.projections.goals import goal_detail
from goals.repositories import local
from goals.terminal.display import Display
from goals.terminal.files import evidence_destination, read_hidden, save_evidence, save_patch
from goals.terminal.session import is_held_back, run_goal


class Command(ProductCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        repeatable = partial(parser.add_argument, action="append", default=[])
        parser.add_argument("objective", help="what must be true in the end")
        parser.add_argument("--workspace", type=Path, default=Path(), metavar="DIR", help="default: this folder")
        repeatable("--check", metavar="CMD", help="a command that must exit 0")
        repeatable("--protect", metavar="GLOB", help="paths that must not change")
        repeatable("--may-change", metavar="GLOB", help="tests that may change")
        repeatable("--hidden-check", metavar="CMD", help="one that no agent sees")
        parser.add_argument("--hidden-files", type=Path, metavar="DIR", help="laid over the workspace for those checks")
        repeatable("--setup", metavar="CMD", help="installs dependencies first, from any public site")
        repeatable("--allow-host", metavar="HOST", help="a site it may reach")
        repeatable("--env", metavar="NAME[=VALUE]", help="a variable; a bare NAME passes yours, as a secret")
        parser.add_argument("--branch", metavar="NAME", help="commit a met result to this new branch, not the folder")
        parser.add_argument("--in-place", action="store_true", help="if the folder is too large to copy, work in it")
        parser.add_argument("--evidence", type=Path, metavar="FILE", help="where to save signed evidence, if it is met")
        parser.add_argument("--agent", metavar="NAME", help="an outside agent to do the work: see addagent")
        parser.add_argument("--quick", action="store_true", help="one read-only round, not verified")
        parser.add_argument("--json", action="store_true", help="print only the goal, as the API gives it")

    def handle(self, **options: Any) -> None:
        objective = limits.required("objective", options["objective"], limits.TEXT)
        folder, branch = folders.existing_folder(options["workspace"].absolute()), options["branch"]
        given = GoalInput(
            title=title_from(objective),
            objective=objective,
            checks=options["check"],
            protect=options["protect"],
            may_change=options["may_change"],
            hidden_checks=[HiddenCheckInput(command=command) for command in options["hidden_check"]],
            agent=options["agent"],
            depth="quick" if options["quick"] else "full",
            isolated=branch is not None,
        )
        for flag in ("branch", "setup", "evidence", "hidden-check"):
            if options["quick"] and options[flag.replace("-", "_")]:
                raise Invalid(f"--{flag} cannot go with --quick, which changes and verifies nothing. Leave one out.")
        if branch is not None:
            local.require_new_branch(folder, branch)
        evidence_file = options["evidence"] and evidence_destination(options["evidence"])
        if options["hidden_files"] and not options["hidden_check"]:
            raise Invalid("--hidden-files needs a --hidden-check that uses them.")
        hidden = options["hidden_files"] and folders.existing_folder(options["hidden_files"].absolute())
        setup = " && ".join(f"(\n{each}\n)" if options["setup"][1:] else each for each in options["setup"])
        lent = {"setup_command": setup, "hosts": options["allow_host"], **_variables(options["env"])}
        logging.getLogger("relay").setLevel(logging.WARNING)
        display = Display(quiet=options["json"])
        goal = run_goal(lambda: _start(folder, given, lent, hidden, branch), display, in_place=options["in_place"])
        display.show_outcome(goal)
        if branch:
            display.say(local.leave_branch(goal))
        elif where := save_patch(goal):
            display.say(where, aside=options["json"])
        elif goal.pause_cause == PauseCause.TOO_LARGE:
            display.say("To let it work in the folder itself, run again with --in-place.")
        if options["json"]:
            self.stdout.write(json.dumps(goal_detail(goal.pk), cls=DjangoJSONEncoder, indent=2))
        if goal.status not in (Status.MET, Status.CONFIRMED) or is_held_back(goal):
            sys.exit(1)
        if evidence_file:
            display.say(save_evidence(goal, evidence_file), aside=options["json"])


def _variables(flags: list[str]) -> dict[str, dict[str, str]]:
    variables, secrets = {}, {}
    for name, (equals, value) in {name: rest for name, *rest in (flag.partition("=") for flag in flags)}.items():
        if equals:
            variables[name] = value
        elif name in os.environ:
            secrets[name] = os.environ[name]
        else:
            raise Invalid(f"--env: {name} is not set in this terminal. Export it, or give {name}=VALUE.")
    return {"variables": variables, "secrets": secrets}


def _start(folder: Path, given: GoalInput, lent: dict[str, Any], hidden: Path | None, branch: str | None) -> Round:
    organisation = local_organisation()
    if problem := Catalogue(organisation.pk, settings_of(organisation.pk)).problem():
        raise Conflict(f"{problem}\nThe organisation here is “{organisation.name}”, which has settings of its own.")
    with locked(organisation):
        board = organisation.boards.filter(attached_folder=str(folder), archived_at=None).first()
        board = board or create_board(organisation, title_from(folder.name or "/"), actor=TERMINAL, workspace=folder)
    files = read_hidden(hidden, board) if hidden else {}
    for check in given.hidden_checks or ():
        check.files = files
    lend_environment(board, actor=TERMINAL, hidden=(hidden,) if hidden else (), **lent)
    first = create_goal(board, given, actor=TERMINAL, in_terminal=True)
    if branch:
        local.plan_branch(first.goal, branch)
    return first
