"""The task agent, the verifier and triage. Each is handed its context, and inherits none."""

import json
from abc import abstractmethod
from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from cybernetics import llm
from cybernetics.access import CONTROLLER
from cybernetics.audit import record
from cybernetics.config import Settings
from cybernetics.jobs.prepared import prepared
from cybernetics.providers import Catalogue, Model
from gate.catalogue import tools_for_round
from gate.mcp.tools import usable
from gate.sandbox import Access, Mode, Site
from gate.tools import BUILTIN_TOOLS, Tool
from goals.agents.base import Agent, prompt
from goals.agents.schemas import schema_of
from goals.agents.transcript import THINKING, Transcript
from goals.control.results import Check, Report, Triage, Verdict
from goals.model_choice import model_for
from goals.models import AgentRun, Amendment, Step
from goals.rounds.work import RoundWork

PATCH_FOR_VERIFIER = 24_000
REPORT_FOR_VERIFIER = 12_000


@prepared
def amendments_of(lineage_id: int) -> QuerySet[Amendment]:
    return Amendment.objects.filter(lineage=lineage_id)


@prepared
def _run_of(round_id: int, agent: str) -> QuerySet[AgentRun]:
    return AgentRun.objects.filter(round=round_id, agent=agent)


@prepared
def _any_remote_tool(organisation_id: int) -> QuerySet[Any, Any]:
    return usable(organisation_id).values_list("pk")[:1]


class RoundAgent(Agent):
    work: RoundWork
    result_tool: llm.ToolSpec
    name: str

    def __init__(self, work: RoundWork) -> None:
        self.work, self.round, self.goal = work, work.round, work.goal
        self.lineage = work.goal.lineage

    @abstractmethod
    def assignment(self) -> str:
        """All that it is told, if it remembers nothing."""

    def history(self, run: AgentRun) -> QuerySet[Step]:
        return run.steps.all()

    def opening(self, transcript: Transcript) -> str:
        return self.assignment()

    def reminder(self) -> str:
        return self.assignment()

    def open(self) -> Transcript:
        with self.work.lease.writing():
            run = next(iter(_run_of(self.round.pk, self.kind)), None)
            new = run is None
            self.run = run or AgentRun.objects.create(
                board=self.work.board, round=self.round, agent=self.kind, activity=THINKING
            )
            remembers = not new or self.round.member_name
            steps = self.history(self.run) if remembers else None
            transcript = Transcript(self.work, self.run, steps, self.goal.pk)
            if new:
                transcript.close_unanswered()
                transcript.add(llm.UserText(text=self.opening(transcript)))
        return transcript

    def offered(self, *, read_only: bool) -> dict[str, Tool]:
        organisation_id = self.work.board.organisation_id
        if not _any_remote_tool(organisation_id):
            return BUILTIN_TOOLS
        return tools_for_round(organisation_id, read_only=read_only)

    def model(self, settings: Settings) -> Model:
        return model_for(self.work.board, settings, "session" if self._has_fallen_back else self.kind, self.round.role)

    def fall_back(self, error: llm.ModelUnavailable, settings: Settings) -> bool:
        catalogue = Catalogue(self.work.board.organisation_id, settings)
        own = catalogue.choice(self.kind, self.round.role)
        if self._has_fallen_back or own == catalogue.choice("session"):
            return False
        fallback = {"role": self.kind.value, "from": "/".join(own), "trigger": error.trigger, "reason": str(error)}
        with self.work.lease.writing():
            self.work.save(fallbacks=[*self.round.fallbacks, fallback])
            data = {"round": self.round.number, **self.round.fallbacks[-1]}
            record(self.work.board, "model.fallback", data, actor=CONTROLLER, goal_id=self.goal.pk)
        return True

    def obtain(self, needed: Access, call: llm.ToolCall, arguments: dict[str, Any]) -> None:
        # A server may use one call id twice, so the call is also known by its place in the run.
        place = f"{self.kind}/{self.run.requests}/{call.id}"
        reason = str(arguments.get("reason") or f"It wants to {needed.describe()}.")
        self.work.obtain(needed, call=place, agent=self.name, tool=call.name, args=arguments, reason=reason)

    def on_plain_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        text = f"That reply called no tool, and nobody reads it. When you have finished, call {self.result_tool.name}."
        transcript.add(llm.UserText(text=text), mistake=True)

    @property
    def _has_fallen_back(self) -> bool:
        return any(fallback["role"] == self.kind for fallback in self.round.fallbacks)


def result_tool(name: str, description: str, shape: type[Report | Verdict | Triage]) -> llm.ToolSpec:
    return llm.ToolSpec(name, description, schema_of(shape))


class Verifier(RoundAgent):
    kind, name, max_requests = AgentRun.Agent.VERIFY, "verifier", 200
    result_shape = Verdict
    result_tool = result_tool("submit_verdict", "Hand in your verdict. This ends your work.", Verdict)

    def instructions(self, settings: Settings) -> str:
        return prompt("verify", workspace=self.work.board.workspace, axioms=settings.axioms)

    def assignment(self) -> str:
        round = self.round
        report = Report.model_validate(round.report).model_dump(exclude={"next_step_thoughts"})
        diff = round.goal_diff or (round.diff and {**round.diff, "patch": round.patch})
        return prompt(
            "verify_opening",
            goal=self.goal,
            round=round,
            amendments=amendments_of(self.goal.lineage_id),
            report=json.dumps(report, ensure_ascii=False)[:REPORT_FOR_VERIFIER],
            missing=[artifact["path"] for artifact in round.artifacts if artifact["exists"] is False],
            checks=[Check.model_validate(check) for check in round.checks],
            diff=diff,
            patch=diff and diff["patch"][:PATCH_FOR_VERIFIER],
            patch_cut=diff and (diff["truncated"] or len(diff["patch"]) > PATCH_FOR_VERIFIER),
        )

    def tools(self, settings: Settings) -> dict[str, Tool]:
        return self.offered(read_only=True)

    @cached_property
    def site(self) -> Site:
        return self.work.site("verify", Mode.THROWAWAY)


class Sorter(RoundAgent):
    kind, name, max_requests = AgentRun.Agent.TRIAGE, "triage agent", 10
    result_shape = Triage
    result_tool = result_tool("submit_triage", "Hand in the four lists.", Triage)

    def instructions(self, settings: Settings) -> str:
        return prompt("triage")

    def assignment(self) -> str:
        verdict = json.dumps(Verdict.model_validate(self.round.verdict).model_dump(), ensure_ascii=False)
        leads = Report.model_validate(self.round.report).next_step_thoughts
        return prompt("triage_opening", goal=self.goal, verdict=verdict, leads=leads)

    def tools(self, settings: Settings) -> dict[str, Tool]:
        return {}

    @cached_property
    def site(self) -> Site:
        return self.work.site("triage", Mode.READ_ONLY)
