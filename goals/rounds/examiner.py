"""The exam's two agents: the examiner, who sees nothing of the work, and the verifier, who rules if the work fails."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from cybernetics.config import CamelModel
from cybernetics.errors import Invalid
from cybernetics.jobs.connections import release_connection
from cybernetics.masking import Masker
from gate.proof.change import Change, reverting
from gate.proof.harness import is_test
from gate.proof.results import Check
from gate.removal import remove_tree
from gate.sandbox import Mode, Site, views
from gate.sandbox.checkouts import checkout_of
from gate.sandbox.description import describe_confinement
from gate.snapshots import Snapshot
from gate.tools import BUILTIN_TOOLS
from goals.agents.agent import Agent, ResultTool
from goals.agents.loop import run_agent
from goals.agents.prompts import prompt
from goals.inputs import HiddenCheckInput, valid_hidden_check
from goals.models import AgentRun, Exam
from goals.rounds import agents, conventions
from goals.rounds.context import RoundContext

EXAM_FOR_VERIFIER = 24_000


class Paper(CamelModel):
    command: str = Field(default="", description="Runs only your tests, from the project's root.")
    files: dict[str, str] = Field(default={}, description="The whole text of each test file, by its relative path.")
    cannot_test: str = Field(default="", description="Why the objective cannot be tested. Else leave it empty.")

    @model_validator(mode="after")
    def holds_only_tests(self) -> Self:
        """Any other file could stand in for the work."""
        if bool(self.cannot_test) == bool(self.files):  # models fill a field that does not apply with "N/A"
            raise ValueError("Give either command and files, with cannotTest empty, or only cannotTest.")
        if self.cannot_test:
            return self
        try:
            check = valid_hidden_check(HiddenCheckInput(command=self.command, files=self.files), Masker())
        except Invalid as error:
            raise ValueError(str(error).removeprefix("hiddenChecks").lstrip(".: ")) from None
        if not all(map(is_test, check.files)):
            raise ValueError("Name each file as a test is named, such as tests/test_exam.py or exam.test.js.")
        self.command, self.files = check.command, check.files
        return self


class Ruling(CamelModel):
    exam_is_wrong: bool = Field(description="True only if no failing test expects what the objective asks for.")
    reason: str = Field(description="What is wrong with the exam; or with the work, with nothing from the exam.")


def write_exam(context: RoundContext, change: Change) -> Paper:
    site = context.site("exam", Mode.THROWAWAY).resolved
    base = site.private.with_name("exam-base")
    if not base.exists():
        _copy_the_base(context, site, change, base)
    # A repository around the workspace, or a file that was attached to the conversation, may hold the work.
    hidden = (*site.hidden, *checkout_of(site).shared)
    site = replace(site, folder=base, mode=Mode.WRITE, hidden=hidden, roots=(), attachments=None)
    amendments = [each.text for each in context.amendments]  # what they answer was said of the work
    opening = prompt("exam_opening", objective=context.goal.objective, amendments=amendments)
    result = ResultTool("submit_exam", "Hand in your exam. This ends your work.", Paper)
    return Paper.model_validate(_run(context, AgentRun.Agent.EXAM, site, opening, result))


def rule_on(context: RoundContext, exam: Exam, check: Check) -> Ruling:
    site = context.site("ruling", Mode.THROWAWAY)
    site.discard_view()  # it may be of files that have changed since
    opening = prompt(
        "ruling_opening",
        objective=context.goal.objective,
        amendments=context.amendments,
        files=exam.files.items(),
        room=EXAM_FOR_VERIFIER // len(exam.files),
        check=check,
        patch=context.round.whole_diff.get("patch", context.round.patch),
    )
    result = ResultTool("submit_ruling", "Hand in your ruling. This ends your work.", Ruling)
    return Ruling.model_validate(_run(context, AgentRun.Agent.RULING, site, opening, result))


def _run(context: RoundContext, kind: AgentRun.Agent, site: Site, opening: str, result: ResultTool) -> Any:
    """Runs it with no network and no MCP tools, by which the work could come in, or the exam get out."""
    transcript = agents.transcript_of(context, kind, lambda: opening)
    site = replace(site, network=False, hosts=(), on_refused_hosts=lambda hosts: None)
    told = {"workspace": site.workspace, "shell": describe_confinement(site)}
    agent = Agent(
        name=kind,
        site=site,
        max_requests=100,
        instructions=lambda settings: prompt(kind, axioms=settings.axioms, **told),
        tools=lambda _settings: BUILTIN_TOOLS,
        result=result,
        assignment=lambda: opening,
        before_request=lambda _settings: conventions.tell(transcript, site, partial(_as_it_was, context)),
    )
    return run_agent(agent, transcript)


def _as_it_was(context: RoundContext, path: str) -> str:
    return (context.store.read(Snapshot.parse(context.round.base), path) or b"").decode("utf-8-sig", errors="replace")


def _copy_the_base(context: RoundContext, site: Site, change: Change, target: Path) -> None:
    """Makes `target` the round's folder without the work, and without the history, folders and times that betray it."""
    round, files = context.round, {**reverting(change.edits), **change.left_out}
    if not context.goal.ignored_harness:  # then no edit to an ignored file is known, only that there was one
        ignored = context.store.diff(Snapshot.parse(round.base), Snapshot.parse(round.after)).ignored_paths
        files = dict.fromkeys(ignored) | files
    release_connection()
    site.discard_view()
    site.ensure_view(context.lease.alive)
    site.layers().flatten()
    contents = {path: (file.mode, file.read) if file and file.read else None for path, file in files.items()}
    views.replace_files(site.view, contents, is_layer=False)
    for folder, folders, names in os.walk(site.view, topdown=False):
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.name == ".git" or (path.is_dir() and not path.is_symlink() and not any(path.iterdir())):
                remove_tree(path)
            else:
                os.utime(path, (context.goal.created_at.timestamp(),) * 2, follow_symlinks=False)
    site.view.rename(target)
