"""A round, top to bottom. Each stage stores its result together with the name of the next."""

from typing import Any

from django.utils.translation import gettext_noop

from goals.agents.loop import run_agent
from goals.control import measuring
from goals.control.results import Check, Report, Triage, Verdict
from goals.models import Round
from goals.rounds import checks, files
from goals.rounds.agents import Sorter, Verifier
from goals.rounds.task_agent import TaskAgent
from goals.rounds.work import RoundWork

Stage = Round.Stage


def run_stages(work: RoundWork) -> None:
    stages = {Stage.PREPARE: prepare, Stage.TASK: task, Stage.CHECKS: check, Stage.VERIFY: verify, Stage.TRIAGE: triage}
    while work.round.triage is None:
        work.lease.before_step()
        stages[Stage(work.round.stage)](work)


def prepare(work: RoundWork) -> None:
    round, goal = work.round, work.goal
    files.choose_folder(work)
    if round.kind == Round.Kind.RECHECK:
        last = work.earlier_rounds().filter(report__isnull=False).last()
        report = last.report if last and last.report else Report(summary="", done=False).model_dump()
        report |= {
            "skipped": gettext_noop("A person asked to measure again, so no work was done."),
            "nextStepThoughts": [],
        }
        work.save(stage=Stage.CHECKS, report=report, **files.as_they_are(work, last.artifacts if last else []))
        return
    if round.kind == Round.Kind.RESOLVE:
        files.absorb_workspace(work)
    needs_baseline = goal.baseline is None and not round.is_quick
    if needs_baseline or files.has_new_copy(round):
        checks.set_up(work)
    if needs_baseline:
        for results in checks.run_checks(work, "baseline", round.progress.get("baseline", [])):
            work.note_progress(baseline=results)
        goal.baseline = round.progress.get("baseline", [])
    with work.lease.writing():
        goal.save(update_fields=["baseline"])
        work.save(stage=Stage.TASK)


def task(work: RoundWork) -> None:
    if not (work.round.is_quick or work.round.at_work):
        files.begin_work(work)
    report = Report.model_validate(run_agent(TaskAgent(work)).output)
    measured = files.measure(work, report.artifacts)
    following = Stage.CHECKS if work.check_commands else Stage.VERIFY
    files.store_measurement(work, measured | {"report": report.model_dump(), "stage": following})


def check(work: RoundWork) -> None:
    for results in checks.run_checks(work, "checks", work.round.checks):
        work.save(checks=results)
    work.save(stage=Stage.VERIFY)


def verify(work: RoundWork) -> None:
    round = work.round
    results = [Check.model_validate(result) for result in round.checks]
    source: dict[str, Any]
    if round.is_quick:
        claimed, source = measuring.from_report(Report.model_validate(round.report)), {"quick": True}
    elif round.failing_checks and measuring.gap_is_known(results, _checks_before(work)):
        reason = gettext_noop("Fewer checks fail than before, but some still do, so the gap is already known.")
        claimed, source = Verdict(met=False), {"skipped": reason}
    else:
        claimed = Verdict.model_validate(run_agent(Verifier(work)).output)
        source = {"verifierMet": claimed.met}
    work.save(verdict=measuring.measured(claimed, results, round.restored).model_dump() | source, stage=Stage.TRIAGE)


def triage(work: RoundWork) -> None:
    round = work.round
    if round.is_quick:
        lists = Triage().model_dump() | {"skipped": gettext_noop("A quick round has no triage.")}
    elif not (Verdict.model_validate(round.verdict).gaps or Report.model_validate(round.report).next_step_thoughts):
        lists = Triage().model_dump() | {"skipped": gettext_noop("There are neither gaps nor leads to sort.")}
    else:
        lists = Triage.model_validate(run_agent(Sorter(work)).output).model_dump(exclude_none=True)
    work.save(triage=lists)


def _checks_before(work: RoundWork) -> list[Check]:
    last = work.earlier_rounds().filter(goal=work.goal, verdict__isnull=False).last()
    return [Check.model_validate(result) for result in (last.checks if last else work.goal.baseline or [])]
