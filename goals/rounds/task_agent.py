from functools import cached_property

from django.db.models import QuerySet

from cybernetics import llm
from cybernetics.config import Settings
from cybernetics.jobs.prepared import prepared
from gate.sandbox import Mode, Site
from gate.tools import Tool
from goals.agents.base import prompt
from goals.agents.transcript import Transcript
from goals.control.results import Report
from goals.models import AgentRun, Goal, Step
from goals.projections.goals import UNDONE
from goals.rounds.agents import RoundAgent, amendments_of, result_tool
from goals.rounds.work import RoundWork

EARLIER_ROUNDS = 6


@prepared
def _imported_summaries(lineage_id: int) -> QuerySet[Goal, str]:
    imported = Goal.objects.filter(lineage=lineage_id).exclude(imported_summary="")
    return imported.order_by("created_at").values_list("imported_summary", flat=True)


class TaskAgent(RoundAgent):
    """Fresh each round, unless the round names a persistent teammate, who remembers the goal's earlier rounds."""

    kind, max_requests = AgentRun.Agent.TASK, 1000
    result_shape = Report
    result_tool = result_tool("submit_report", "Hand in your report. This ends your round.", Report)

    def __init__(self, work: RoundWork) -> None:
        super().__init__(work)
        self.name = f"task agent {self.round.member_name}".strip()
        self.must_call = not self.round.member_name
        self.may_have_missed_amendments = True

    def instructions(self, settings: Settings) -> str:
        workspace, round = self.work.board.workspace, self.round
        return prompt("task", workspace=workspace, role=round.role, quick=round.is_quick, axioms=settings.axioms)

    def assignment(self) -> str:
        worked = self.work.earlier_rounds().exclude(started_at=None, report__isnull=True)
        return prompt(
            "task_opening",
            goal=self.goal,
            round=self.round,
            amendments=amendments_of(self.goal.lineage_id),
            checks=self.work.check_commands,
            earlier=list(worked.annotate(undone=UNDONE).order_by("-id")[:EARLIER_ROUNDS])[::-1],
            imported="\n".join(_imported_summaries(self.goal.lineage_id)),
            conflicts=self.round.conflicts,
        )

    def history(self, run: AgentRun) -> QuerySet[Step]:
        return Step.objects.filter(run__in=self._teammate_runs()) if self.round.member_name else run.steps.all()

    def opening(self, transcript: Transcript) -> str:
        self.may_have_missed_amendments = False
        if not transcript.messages():
            return self.assignment()
        self.work.save(brief_changes=self._changes_to_its_brief())
        ending = "End by calling submit_report."
        return "\n\n".join([f"Round {self.round.number}. What has changed:", *self.round.brief_changes, ending])

    def before_request(self, transcript: Transcript, settings: Settings) -> None:
        """A person may have answered while the round was suspended."""
        if self.may_have_missed_amendments:
            self.may_have_missed_amendments = False
            last_told = self.run.steps.filter(kind=Step.Kind.USER).values_list("at", flat=True).last()
            if missed := self.goal.lineage.amendments.filter(created_at__gt=last_told):
                transcript.add(llm.UserText(text=prompt("amendments", amendments=missed)))

    def tools(self, settings: Settings) -> dict[str, Tool]:
        return self.offered(read_only=self.round.is_quick)

    @cached_property
    def site(self) -> Site:
        return self.work.site("task", Mode.READ_ONLY if self.round.is_quick else Mode.WRITE)

    def on_plain_reply(self, transcript: Transcript, reply: llm.Reply) -> None:
        if self.round.member_name:
            transcript.finish(Report(summary=reply.text or "It replied with no report.", done=False).model_dump())
        else:
            super().on_plain_reply(transcript, reply)

    def on_going_in_circles(self, transcript: Transcript, cause: str) -> None:
        """What it did up to here is still measured."""
        note = f"The task agent {cause}, and was stopped."
        with self.work.lease.writing():
            self.work.note_progress(stall=note)
            transcript.finish(Report(summary=note, done=False).model_dump())

    def _teammate_runs(self) -> QuerySet[AgentRun]:
        return AgentRun.objects.filter(
            agent=self.kind, round__goal=self.goal, round__member_name=self.round.member_name
        )

    def _changes_to_its_brief(self) -> list[str]:
        last = self._teammate_runs().exclude(pk=self.run.pk).select_related("round").latest("id")
        assert last.round
        round, commands = self.round, self.work.check_commands
        changes = [f"The subgoal is {'still' if round.subgoal == last.round.subgoal else 'now'}:\n{round.subgoal}"]
        if round.brief != last.round.brief:
            changes.append(f"The brief is now:\n{round.brief}")
        if amendments := self.goal.lineage.amendments.filter(created_at__gt=last.started_at):
            changes.append(prompt("amendments", amendments=amendments))
        if last.round.checks and commands != [check["command"] for check in last.round.checks]:
            changes.append("The checks are now:\n" + "\n".join(commands or ["none"]))
        if conflicts := round.conflicts:
            changes.append(f"The workspace's changes were merged in. Resolve the conflicts in: {', '.join(conflicts)}")
        return changes
