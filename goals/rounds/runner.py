"""Works on one round until it settles, or has to wait. Every way out has a name here."""

import logging

from cybernetics import llm
from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import DATABASE_AWAY
from cybernetics.jobs.leases import LeaseLost
from gate.sandbox import SandboxUnavailable
from gate.snapshots import MergeConflict, SnapshotError
from goals.actions.end_round import settle, settle_stopped, suspend
from goals.actions.scheduling import queue
from goals.agents.base import AgentFailed, OutOfBudget
from goals.rounds import claiming, files
from goals.rounds.deciding import decision_for
from goals.rounds.stages import run_stages
from goals.rounds.work import Parked, RoundFailed, RoundWork

logger = logging.getLogger(__name__)

MOST_TAKEOVERS = 20
"""A round that keeps killing its worker must not do so for ever."""


def work_on_round(round_id: int, *, in_terminal: bool = False) -> None:
    lease = claiming.claim(round_id, in_terminal=in_terminal)
    if lease is None:
        return
    with lease:
        try:
            _work(RoundWork(lease))
        except LeaseLost:
            logger.warning("%s went to another worker", lease.row)


def _work(work: RoundWork) -> None:
    failed = out_of_budget = ""
    try:
        if work.round.progress.get("takeovers", 0) > MOST_TAKEOVERS:
            raise RoundFailed(f"Its worker died or froze more than {MOST_TAKEOVERS} times.")
        run_stages(work)
    except Parked:
        return
    except Interrupted:
        with work.lease.writing():
            if not work.lease.stop_requested:
                queue(work.round)  # this worker is shutting down or giving way, so another goes on
                return
    except DATABASE_AWAY:
        raise  # the database is away: the lease runs out, and the round goes on from its last step
    except OutOfBudget as shortfall:
        out_of_budget = str(shortfall)
    except (llm.ModelError, AgentFailed, RoundFailed, SandboxUnavailable, SnapshotError, MergeConflict) as error:
        failed = str(error)
    except Exception as error:
        logger.exception("%s failed", work.round)
        failed = f"An internal error: {type(error).__name__}: {error}"
    _wind_down(work)
    _conclude(work, failed, out_of_budget)


def _wind_down(work: RoundWork) -> None:
    """A round that is cut short still has its protected paths put back, and its edits recorded for undo."""
    if work.round.at_work:
        try:
            files.store_measurement(work, files.measure(work, []))
        except (SnapshotError, SandboxUnavailable, OSError) as error:
            work.warn(f"The round's changes could not be measured, nor protected paths put back. {error}")


def _conclude(work: RoundWork, failed: str, out_of_budget: str) -> None:
    round = work.round
    with work.lease.writing():
        if work.lease.stop_requested:
            settle_stopped(round)
        elif out_of_budget:
            suspend(round, decision_for(work, out_of_budget=out_of_budget))
        else:
            round.failed = work.masker.clean(failed)
            settle(round, decision_for(work))
