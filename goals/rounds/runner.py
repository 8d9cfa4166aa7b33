"""A round, from claim to decision.

Each stage's result is stored with the name of the next, before any model call or command that follows it. So any
worker can go on from there.
"""

import logging
import random
from contextlib import ExitStack
from datetime import timedelta
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext_noop

from cybernetics import llm
from cybernetics.access import CONTROLLER
from cybernetics.audit import locked, record
from cybernetics.config import settings_of
from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import DATABASE_AWAY
from cybernetics.jobs.leases import Lease, draining
from cybernetics.models import Board, Organisation
from gate.proof.results import Check
from gate.sandbox import Mode, SandboxUnavailable
from gate.snapshots import MergeConflict, Snapshot, SnapshotError
from gate.workspace_secrets import masked_over
from goals import spending
from goals.actions import end_round
from goals.actions.scheduling import queue
from goals.actions.state import move
from goals.agents.agent import AgentFailed, OutOfBudget
from goals.control import measuring, stalls
from goals.control.decision import Decision, History, Result, decide
from goals.control.results import Report, Triage, Verdict
from goals.models import Goal, PauseCause, Round, Status
from goals.rounds import agents, baseline, copies, landing, places, set_up, snapshots, strengthening
from goals.rounds.branches import RepositoryAway
from goals.rounds.checks import Checker
from goals.rounds.context import Parked, RoundContext, RoundFailed

logger = logging.getLogger(__name__)

Stage, State = Round.Stage, Round.State

MOST_TAKEOVERS = 20
"""A round that keeps killing its worker must not do so for ever."""
SHORTEST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 2.0, 120.0
MAY_WORK_IN_PLACE = gettext_noop(
    "It is too large to copy. A person can let the goal work in the workspace itself, with no undo and no proof."
)


def work_on_round(round_id: int, *, in_terminal: bool = False) -> None:
    """Until it settles, or has to wait."""
    if lease := claim(round_id, in_terminal=in_terminal):
        lease.run(lambda lease: _work(RoundContext(lease)))


# 1. Claim


def claim(round_id: int, *, in_terminal: bool) -> Lease[Round] | None:
    """A second delivery of the same message finds nothing to claim."""
    queued = Round.objects.filter(pk=round_id, state=State.QUEUED, in_terminal=in_terminal)
    place = queued.values_list("board", "board__organisation").first()
    if draining.is_set() or place is None:
        return None
    board_id, organisation_id = place
    cap = settings_of(organisation_id).max_concurrent_rounds
    with ExitStack() as locks:
        if cap:
            locks.enter_context(locked(Organisation(pk=organisation_id)))
        locks.enter_context(locked(Board(pk=board_id)))
        round = queued.select_related("goal__lineage", "board__organisation").first()
        if round is None:
            return None
        if cap and not round.stop_requested and round.pk not in places.next_in_line(organisation_id, cap):
            places.note_wait(round_id, cap)
            return None
        goal, event = round.goal, "round.continued" if round.started_at else "round.started"
        goal.board = round.board
        started_at = round.started_at or timezone.now()
        lease = Lease(round, round.board, state=State.RUNNING, waits_for="", started_at=started_at)
        if goal.status == Status.PENDING:
            move(goal, Status.RUNNING, "round.started", actor=CONTROLLER, round=round.number)
        else:
            record(round.board, event, {"round": round.number}, actor=CONTROLLER, goal_id=goal.pk)
        return lease


# 2. Work: every way out has a name here


def _work(context: RoundContext) -> None:
    round, lease = context.round, context.lease
    failed = out_of_budget = too_large = ""
    try:
        _run_stages(context)
    except Parked:
        return
    except Interrupted:
        with lease.writing():
            if not lease.stop_requested:
                queue(round)  # this worker is shutting down or giving way, so another goes on
                return
    except DATABASE_AWAY:
        raise  # the lease runs out, and the round goes on from its last step
    except OutOfBudget as shortfall:
        out_of_budget = str(shortfall)
    except copies.TooLargeToCopy as error:
        too_large = str(error)
    except llm.ModelUnavailable as error:
        if error.passing and _wait_out(context, error):
            return
        failed = f"{error}, for longer than outageMinutes." if error.passing else str(error)
    except RepositoryAway as error:
        if _wait_out(context, error):
            return
        failed = str(error)
    except (llm.ModelError, AgentFailed, RoundFailed, SandboxUnavailable, SnapshotError, MergeConflict) as error:
        failed = str(error)
    except Exception as error:
        logger.exception("%s failed", round)
        failed = f"An internal error: {type(error).__name__}: {error}"
    finally:
        context.turns.leave()

    if round.at_work:  # it was cut short, and still has its protected paths put back and its edits recorded
        try:
            snapshots.record_work(context, [])
        except (SnapshotError, SandboxUnavailable, OSError) as error:
            context.warn(f"The round's changes could not be measured, nor protected paths put back. {error}")
    with lease.writing():
        if lease.stop_requested:
            end_round.settle_stopped(round)
            return
        goal = end_round.current_goal(round)
        if out_of_budget:
            if spending.own_budget_is_spent(context.board, goal.lineage, context.settings):
                goal.pause_cause = PauseCause.OWN_BUDGET
            end_round.suspend(round, goal, _decide(context, goal, out_of_budget))
        elif too_large:
            goal.pause_cause = PauseCause.TOO_LARGE
            end_round.settle(round, goal, Decision("human-input", f"{too_large} {MAY_WORK_IN_PLACE}", round.subgoal))
        else:
            round.failed = context.masker.clean(failed)
            goal.pause_cause = "" if failed else (round.verdict or {}).get("pauseCause", "")
            end_round.settle(round, goal, _decide(context, goal))


def _wait_out(context: RoundContext, outage: llm.ModelUnavailable | RepositoryAway) -> bool:
    """Frees the worker until it is time to ask again. False once the outage has lasted too long."""
    round, now = context.round, timezone.now()
    lasted = agents.outage_seconds(round)
    left = settings_of(context.board.organisation_id).outage_minutes * 60 - lasted
    backoff = min(max(lasted / 2, SHORTEST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS) * random.uniform(1, 1.25)
    resume_at = now + timedelta(seconds=min(max(backoff, outage.retry_after or 0), left))
    with context.lease.writing():
        if left <= 0 or context.lease.stop_requested:
            return False
        context.save_progress(outage_since=now.timestamp() - lasted, outage_requests=agents.requests_answered(round))
        away = "the repository" if isinstance(outage, RepositoryAway) else "the model's provider"
        waits_for = context.masker.clean(f"{away}, and will go on by itself. {outage}")[:300]
        if not lasted and isinstance(outage, llm.ModelUnavailable):
            context.record("round.outage", trigger=outage.trigger, reason=context.masker.clean(str(outage)))
        context.save(state=State.WAITING, lease_until=None, resume_at=resume_at, waits_for=waits_for)
    return True


# 3. The stages


def _run_stages(context: RoundContext) -> None:
    round = context.round
    stages = {
        Stage.PREPARE: _prepare,
        Stage.TASK: _task,
        Stage.CHECKS: _check,
        Stage.VERIFY: _verify,
        Stage.PROVE: _prove,
        Stage.TRIAGE: _triage,
    }
    context.lease.before_step()
    if round.so_far.takeovers > MOST_TAKEOVERS:
        raise RoundFailed(f"Its worker died or froze more than {MOST_TAKEOVERS} times.")
    set_up.drop_leftovers(context)
    copies.provide(context)
    while True:
        while round.triage is None:
            if round.question:
                return
            context.lease.before_step()
            if round.kind == Round.Kind.STRENGTHEN and not (round.so_far.went_back or round.so_far.catch_ups):
                strengthening.try_stage(context, stages[Stage(round.stage)])
            else:
                stages[Stage(round.stage)](context)
        verdict = Verdict.model_validate(round.verdict)
        if not verdict.met or verdict.goal_itself_questionable or round.so_far.to_strengthen:
            return
        if strengthening.is_due(context) and _history(context, context.goal).has_rounds_left:
            context.save_progress(to_strengthen=True)
            return
        landing.land(context)
        if round.triage is not None:  # else landing took in others' work, which is now measured
            return


def _prepare(context: RoundContext) -> None:
    round = context.round
    copies.bring_up_to_date(context)
    if round.kind == Round.Kind.STRENGTHEN:
        context.save(warnings=context.previous_round.warnings)  # people are shown only the latest round's
    if round.role != "default" and round.role not in context.settings.roles:
        context.warn(f"The settings have no role “{round.role}”, so the task agent has the default model.")
    if not round.is_quick:
        baseline.prepare(context)
        copies.bring_back_shelved_work(context)
    if round.kind == Round.Kind.RECHECK:
        _skip_task(context, gettext_noop("A person asked to measure again, so no work was done."))
    elif round.kind == Round.Kind.CATCH_UP and not round.conflicts:
        _skip_task(
            context, gettext_noop("Others’ work was merged in without a conflict, so it is only measured again.")
        )
    else:
        context.save(stage=Stage.TASK)


def _skip_task(context: RoundContext, why: str) -> None:
    """The round measures the work of the last one that had a report."""
    last = context.earlier_rounds().filter(report__isnull=False).last()
    report = last.report if last and last.report else Report(summary="", done=False).model_dump()
    artifacts = last.workspace_artifacts if last else []
    snapshots.record_work(
        context, artifacts, report=report | {"skipped": why, "nextStepThoughts": []}, stage=Stage.CHECKS
    )


def _task(context: RoundContext) -> None:
    if not (context.round.is_quick or context.round.at_work):
        snapshots.begin_work(context)
    own = agents.do_task(context)
    report = own.model_dump() | {"leftUndone": own.left_undone}
    if context.round.kind == Round.Kind.STRENGTHEN:
        report |= strengthening.joined_with_earlier(context, own)
    following = Stage.CHECKS if context.check_commands or context.hidden_checks else Stage.VERIFY
    snapshots.record_work(context, report["artifacts"], report=report, stage=following)


def _check(context: RoundContext) -> None:
    context.site("verify", Mode.THROWAWAY).discard_view()  # it may be of files that have changed since
    set_up.after_work(context)
    context.save(**Checker.of_round(context).measure_work(), stage=Stage.VERIFY)


def _verify(context: RoundContext) -> None:
    round = context.round
    claimed, source = _claim_to_measure(context)
    gaps = [measuring.set_up_gap(round.so_far.set_up_failure)] if round.so_far.set_up_failure else []
    if round.base and round.after:
        edits = context.store.edits(Snapshot.parse(round.base), Snapshot.parse(round.after))
        if spoiled := masked_over(edits, context.masker):
            gaps.append(measuring.mask_gap(spoiled))
    rest = (round.restored, snapshots.unresolved_conflicts(context), gaps)
    is_otherwise_met = measuring.measured(claimed, [], *rest).met and not claimed.goal_itself_questionable
    if round.old_failures and is_otherwise_met and _may_pause_for(context, PauseCause.OLD_FAILURES):
        source["pauseCause"] = PauseCause.OLD_FAILURES
    context.save(verdict=measuring.measured(claimed, round.results, *rest).model_dump() | source, stage=Stage.PROVE)


def _claim_to_measure(context: RoundContext) -> tuple[Verdict, dict[str, Any]]:
    """Returns the verifier's verdict, or what stands in for it, with a note of where it came from."""
    round, results = context.round, context.round.results
    if round.is_quick:
        return measuring.from_report(Report.model_validate(round.report)), {"quick": True}
    if round.so_far.set_up_failure:
        return Verdict(met=False), {"skipped": gettext_noop("The set-up fails, so the work cannot be measured.")}
    if measuring.missing_command(results) and _may_pause_for(context, PauseCause.NO_COMMAND):
        reason = gettext_noop("A check cannot run, so the work cannot be measured.")
        return Verdict(met=False), {"skipped": reason, "pauseCause": PauseCause.NO_COMMAND}
    if round.failing_checks and not round.old_failures and measuring.gap_is_known(results, _checks_before(context)):
        reason = gettext_noop("Fewer checks fail than before, but some still do, so the gap is already known.")
        return Verdict(met=False), {"skipped": reason}
    earlier = context.previous_round.verdict or {}
    if earlier.get("verifierMet") and context.has_the_previous_files:
        return Verdict.model_validate(earlier | {"met": True, "gaps": []}), {"verifierMet": True}
    claimed = agents.verify(context)
    return claimed, {"verifierMet": claimed.met}


def _may_pause_for(context: RoundContext, cause: PauseCause) -> bool:
    """A goal pauses once for each. A person who then sends it back wants it to go on."""
    return not context.earlier_rounds().filter(goal=context.goal, verdict__pauseCause=cause).exists()


def _prove(context: RoundContext) -> None:
    """What is worth running only when all else passes: repeats, hidden checks, new tests on the old code, the map."""
    context.save(**Checker.of_round(context).prove(), stage=Stage.TRIAGE)


def _checks_before(context: RoundContext) -> list[Check]:
    last = context.earlier_rounds().filter(goal=context.goal, verdict__isnull=False).last()
    return [Check.model_validate(result) for result in (last.checks if last else context.goal.baseline or [])]


def _triage(context: RoundContext) -> None:
    round, lists, skipped = context.round, Triage(), ""
    if round.is_quick:
        skipped = gettext_noop("A quick round has no triage.")
    elif round.found_harness.asks or "pauseCause" in (round.verdict or {}):
        skipped = gettext_noop("All that is left is for a person to decide.")
    elif not (Verdict.model_validate(round.verdict).gaps or Report.model_validate(round.report).next_step_thoughts):
        skipped = gettext_noop("There are neither gaps nor leads to sort.")
    else:
        try:
            lists = agents.triage(context)
        except (llm.ModelError, AgentFailed) as error:  # it is only advice
            skipped = f"Triage could not finish. {error}"
    context.save(triage=lists.model_dump(exclude_none=True) | ({"skipped": skipped} if skipped else {}))


# 4. Decide


def _decide(context: RoundContext, goal: Goal, out_of_budget: str = "") -> Decision:
    """Under the lock: gathers what the pure decision needs."""
    round = context.round
    verdict = Verdict.model_validate(round.verdict) if round.verdict else None
    harness, proof = round.found_harness, round.found_proof
    result = Result(
        subgoal=round.subgoal,
        verdict=verdict,
        triage=Triage.model_validate(round.triage or {}),
        quick=round.is_quick,
        question=round.question,
        check_question=_check_question(round, goal.pause_cause),
        to_strengthen=round.so_far.to_strengthen,
        setback=round.so_far.setback,
        exam_set_aside=bool(proof and proof.exam.outcome == "set-aside"),
        harness_question=measuring.harness_gap(harness, round.results) if harness.asks else "",
        out_of_budget=out_of_budget,
        failed=round.failed,
        not_landed=round.so_far.not_landed,
        fallbacks=tuple(
            "The {role} agent fell back from {from} to the session model ({trigger}): {reason}".format_map(fallback)
            for fallback in round.fallbacks
        ),
    )
    return decide(result, _history(context, goal))


def _check_question(round: Round, cause: str) -> str:
    if cause == PauseCause.OLD_FAILURES:
        return measuring.old_failures_question(round.old_failures)
    return measuring.missing_command(round.results) if cause == PauseCause.NO_COMMAND else ""


def _history(context: RoundContext, goal: Goal) -> History:
    round, settings = context.round, context.settings
    return History(
        rounds_since_driven=round.number - goal.driven_at_round + 1,
        rounds_in_all=goal.lineage.rounds_counted + (round.kind != Round.Kind.RECHECK),
        rounds_per_subgoal=settings.rounds_per_subgoal,
        max_rounds=settings.max_rounds,
        stall=_stall(context, goal) if round.verdict and not round.verdict["met"] else "",
    )


def _stall(context: RoundContext, goal: Goal) -> str:
    if context.round.so_far.stall or context.round.is_quick:
        return context.round.so_far.stall
    unmet = context.earlier_rounds().filter(goal=goal, failed="", verdict__met=False)
    return stalls.stall(_trace(context.round), list(map(_trace, unmet.filter(number__gte=goal.answered_at_round))))


def _trace(round: Round) -> stalls.Trace:
    return stalls.Trace(
        number=round.number,
        before=round.before.partition(":")[0],
        after=round.after.partition(":")[0],
        failing=frozenset(check["command"] for check in round.failing_checks),
        has_checks=bool(round.checks),
        gaps=tuple(Verdict.model_validate(round.verdict).gaps),
    )
