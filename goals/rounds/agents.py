"""The task agent, the verifier and triage. Each is handed what it gets, and inherits nothing."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from django.db.models import QuerySet, Sum
from django.utils import timezone

from cybernetics import llm
from cybernetics.config import Settings
from gate.artifacts import keep_screenshots
from gate.catalogue import tools_for_round
from gate.proof.results import Check
from gate.sandbox import Mode, Site, describe_shell
from gate.sandbox.description import describe_confinement
from gate.snapshots import Snapshot
from gate.snapshots.values import printable
from goals.actions.order import Predecessor
from goals.agents.agent import Agent, GoingInCircles, ResultTool
from goals.agents.loop import run_agent
from goals.agents.prompts import prompt
from goals.agents.transcript import THINKING, Transcript
from goals.control.results import DeliveredReport, Report, Triage, Verdict
from goals.models import AgentRun, Amendment, Goal, Round, Step
from goals.reverting import UNDONE
from goals.rounds import conventions
from goals.rounds.context import RoundContext
from goals.rounds.on_base import BashOnBase

EARLIER_ROUNDS = 6
LAYOUT_ENTRIES, LAYOUT_DEPTH = 60, 4
SUMMARIES_OF_PREDECESSORS = 16_000
PATCH_FOR_VERIFIER = 24_000
REPORT_FOR_VERIFIER = 12_000
TAGGED = re.compile(r"\n+<(commitMessage|title|description)>(.*?)</\1>", re.DOTALL)


def do_task(context: RoundContext) -> Report:
    """Has the task done by a fresh agent, unless the round names a persistent teammate, who remembers earlier ones."""
    round = context.round
    site = context.site("task", Mode.READ_ONLY if round.is_quick else Mode.WRITE)
    assignment = partial(_task_assignment, context, _layout(context, site))
    transcript = transcript_of(context, AgentRun.Agent.TASK, assignment)
    missed = _missed_amendments(context, transcript)
    if round.agent and round.member_name:  # its memory is in its home, which has to outlast the round
        first = _teammate_runs(context).earliest("id").round
        site = replace(site, private=(first or round).data_folder / "teammate")

    delivery = "" if round.is_quick else conventions.of_delivery(context)
    shape = DeliveredReport if delivery else Report

    def bring_news(_settings: Settings) -> None:
        if missed:
            transcript.add(llm.UserText(text=prompt("amendments", amendments=missed)))
            missed.clear()
        if delivery and not transcript.has_been_told(delivery):
            transcript.add_aside(delivery)
        conventions.tell(transcript, site, partial(conventions.text_in_workspace, site))

    shell = describe_confinement(site) if round.agent else describe_shell(site)
    told = {"workspace": site.workspace, "shell": shell, "role": round.role, "quick": round.is_quick}
    agent = Agent(
        name=f"task agent {round.member_name}".strip(),
        site=site,
        max_requests=1000,
        instructions=lambda settings: prompt("task", axioms=settings.axioms, outside=round.agent, **told),
        tools=lambda _settings: tools_for_round(context.board.organisation_id, read_only=round.is_quick),
        result=ResultTool("submit_report", "Hand in your report. This ends your round.", shape),
        may_end_in_text=bool(round.member_name),
        assignment=assignment,
        before_request=bring_news,
    )
    try:
        if round.agent:
            from goals.executors.outside import run_outside  # its protocol's library would slow every `run`

            output = run_outside(round.agent, agent, transcript)
        else:
            output = run_agent(agent, transcript)
    except GoingInCircles as circles:  # what it did up to here is still measured
        output = Report(summary=str(circles), done=False).model_dump()
        with context.lease.writing():
            context.save_progress(stall=str(circles))
            transcript.finish(output)
    keep_screenshots(site, round.screenshots_folder, "task")
    text = transcript.last_reply().text or "It replied with no report."
    output = output or {"summary": text, "done": False}
    if delivery and round.agent:  # an outside agent has only its last message to say them in
        output = output | dict(TAGGED.findall(output["summary"])) | {"summary": TAGGED.sub("", output["summary"])}
    return shape.model_validate(output)


def verify(context: RoundContext) -> Verdict:
    round, site = context.round, context.site("verify", Mode.THROWAWAY)
    diff = round.goal_diff or (round.diff and {**round.diff, "patch": round.patch})
    changed = [posixpath.dirname(change["path"]) for change in (diff["files"] if diff else [])]
    assignment = partial(_verifier_assignment, context, diff)
    transcript = transcript_of(context, AgentRun.Agent.VERIFY, assignment)

    @cache
    def before_the_goal(path: str) -> str:
        if "/" not in path or not round.base:
            return str(context.goal.conventions.get(path, ""))
        return (context.store.read(Snapshot.parse(round.base), path) or b"").decode("utf-8-sig", errors="replace")

    told = {"workspace": site.workspace, "shell": describe_shell(site)}
    on_base = {BashOnBase.name: BashOnBase(context)}
    agent = Agent(
        name="verifier",
        site=site,
        max_requests=200,
        instructions=lambda settings: prompt("verify", axioms=settings.axioms, **told),
        tools=lambda _settings: tools_for_round(context.board.organisation_id, read_only=True) | on_base,
        result=ResultTool("submit_verdict", "Hand in your verdict. This ends your work.", Verdict),
        assignment=assignment,
        before_request=lambda _settings: conventions.tell(transcript, site, before_the_goal, also_beneath=changed),
    )
    output = run_agent(agent, transcript)
    keep_screenshots(site, round.screenshots_folder, "verifier")
    return Verdict.model_validate(output)


def triage(context: RoundContext) -> Triage:
    verdict = json.dumps(Verdict.model_validate(context.round.verdict).model_dump(), ensure_ascii=False)
    leads = Report.model_validate(context.round.report).next_step_thoughts
    agent = Agent(
        name="triage agent",
        site=context.site("triage", Mode.READ_ONLY),
        max_requests=10,
        instructions=lambda _settings: prompt("triage"),
        tools=lambda _settings: {},
        result=ResultTool("submit_triage", "Hand in the four lists.", Triage),
        assignment=lambda: prompt("triage_opening", goal=context.goal, verdict=verdict, leads=leads),
    )
    return Triage.model_validate(run_agent(agent, transcript_of(context, AgentRun.Agent.TRIAGE, agent.assignment)))


def requests_answered(round: Round) -> int:
    return int(round.runs.aggregate(requests=Sum("requests", default=0))["requests"])


def outage_seconds(round: Round) -> float:
    """Returns how long the round has been waiting out a fault. An answer to any of its agents ends the count."""
    since = round.so_far.outage_since
    if not since or round.so_far.outage_requests != requests_answered(round):
        return 0
    return timezone.now().timestamp() - since


def transcript_of(context: RoundContext, kind: AgentRun.Agent, assignment: Callable[[], str]) -> Transcript:
    """Returns the transcript of the agent's run in this round, which it begins if there is none yet."""
    round = context.round
    is_teammate = kind == AgentRun.Agent.TASK and round.member_name
    remembered = Step.objects.filter(run__in=_teammate_runs(context)) if is_teammate else None
    with context.lease.writing():
        if run := round.runs.filter(agent=kind).first():
            transcript = Transcript(context, run, run.steps.all() if remembered is None else remembered)
            if run.state == AgentRun.State.STOPPED:  # it was about files that have changed since
                transcript.begin_again(assignment())
            return transcript
        outside = round.agent if kind == AgentRun.Agent.TASK else ""
        run = AgentRun.objects.create(board=context.board, round=round, agent=kind, outside=outside, activity=THINKING)
        transcript = Transcript(context, run, remembered)
        transcript.close_unanswered()
        opening = _news_for_teammate(context, run) if transcript.messages() else assignment()
        transcript.add(llm.UserText(text=opening))
        return transcript


# What each is told


def _task_assignment(context: RoundContext, layout: list[str]) -> str:
    worked = context.earlier_rounds().exclude(started_at=None, report__isnull=True).annotate(undone=UNDONE)
    imported = context.goal.lineage.goals.exclude(imported_summary="").order_by("created_at")
    return prompt(
        "task_opening",
        goal=context.goal,
        round=context.round,
        amendments=context.amendments,
        checks=context.check_commands,
        baseline=[Check.model_validate(each) for each in context.goal.baseline or []],
        layout=layout,
        earlier=list(worked.order_by("-id")[:EARLIER_ROUNDS])[::-1],
        imported="\n".join(goal.imported_summary for goal in imported),
        predecessors=_predecessors(context),
        conflicts=context.round.conflicts,
        strengthen=_what_to_strengthen(context),
        known_failures=context.goal.allowed.get("failures"),
    )


def _layout(context: RoundContext, site: Site) -> list[str]:
    """Returns the files that git does not ignore, folded into their folders at the greatest depth that fits."""
    files = context.store.files(Snapshot.parse(context.round.before)) if context.round.before else {}
    for depth in range(LAYOUT_DEPTH, 0, -1):
        entries = Counter("/".join(path.split("/")[:depth]) for path in files)
        if len(entries) <= LAYOUT_ENTRIES:
            break
    return [
        printable(path) + ("" if path in files else f"/ ({count})")
        for path, count in sorted(entries.most_common(LAYOUT_ENTRIES))
        if not site.hides(site.workspace / path)
    ]


def _what_to_strengthen(context: RoundContext) -> str:
    is_asked = context.round.kind == Round.Kind.STRENGTHEN
    return prompt("strengthen", parts=context.previous_round.untested_code) if is_asked else ""


def _predecessors(context: RoundContext) -> list[tuple[Goal, str]]:
    """Returns those of the goals before it whose work it has, each with what its task agents reported."""
    found = Predecessor.by_id(context.board, context.goal.after).values()
    if not (done := sorted({each.goal for each in found if each.is_done}, key=lambda goal: goal.created_at)):
        return []
    worked = Round.objects.filter(goal__lineage__in=[goal.lineage_id for goal in done], kind=Round.Kind.WORK)
    reports = list(worked.filter(~UNDONE, report__isnull=False).values_list("goal__lineage", "report__summary"))
    told = ("\n".join(str(summary) for key, summary in reports if key == goal.lineage_id) for goal in done)
    return [(goal, text[-(SUMMARIES_OF_PREDECESSORS // len(done)) :]) for goal, text in zip(done, told, strict=True)]


def _missed_amendments(context: RoundContext, transcript: Transcript) -> list[Amendment]:
    """Returns what people have answered since the agent was last told anything, as while the round was suspended."""
    inputs = transcript.run.steps.filter(kind=Step.Kind.USER).exclude(data__has_key="aside")
    return list(context.goal.lineage.amendments.filter(created_at__gt=inputs.latest("pk").at))


def _news_for_teammate(context: RoundContext, run: AgentRun) -> str:
    last = _teammate_runs(context).exclude(pk=run.pk).select_related("round").latest("id")
    assert last.round
    round, commands = context.round, context.check_commands
    changes = [f"The subgoal is {'still' if round.subgoal == last.round.subgoal else 'now'}:\n{round.subgoal}"]
    if strengthen := _what_to_strengthen(context):
        changes = [strengthen]
    if round.brief != last.round.brief:
        changes.append(f"The brief is now:\n{round.brief}")
    if amendments := context.goal.lineage.amendments.filter(created_at__gt=last.started_at):
        changes.append(prompt("amendments", amendments=amendments))
    if last.round.checks and commands != [check["command"] for check in last.round.checks]:
        changes.append("The checks are now:\n" + "\n".join(commands or ["none"]))
    if conflicts := round.conflicts:
        changes.append(f"The workspace's changes were merged in. Resolve the conflicts in: {', '.join(conflicts)}")
    context.save(brief_changes=changes)
    ending = f"Your sandbox is new. End {'with your report' if round.agent else 'by calling submit_report'}."
    return "\n\n".join([f"Round {round.number}. What has changed:", *round.brief_changes, ending])


def _verifier_assignment(context: RoundContext, diff: dict[str, Any] | None) -> str:
    round = context.round
    report = Report.model_validate(round.report).model_dump(exclude={"next_step_thoughts", "question"})
    return prompt(
        "verify_opening",
        goal=context.goal,
        round=round,
        amendments=context.amendments,
        report=json.dumps(report, ensure_ascii=False)[:REPORT_FOR_VERIFIER],
        missing=[artifact["path"] for artifact in round.artifacts if artifact["exists"] is False],
        checks=round.results,
        diff=diff,
        patch=diff and diff["patch"][:PATCH_FOR_VERIFIER],
        patch_cut=diff and (diff["truncated"] or len(diff["patch"]) > PATCH_FOR_VERIFIER),
    )


def _teammate_runs(context: RoundContext) -> QuerySet[AgentRun]:
    runs = AgentRun.objects.filter(agent=AgentRun.Agent.TASK, round__goal=context.goal)
    return runs.filter(round__member_name=context.round.member_name, outside=context.round.agent)
