"""A round in the hands of a worker."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from cybernetics.audit import live
from cybernetics.errors import Interrupted
from cybernetics.jobs.leases import Lease
from gate.sandbox import Access, Mode, Site
from gate.tools import ToolError
from gate.workspace import site_of, store_of
from goals.agents.work import Work
from goals.models import Round
from relay import approvals
from relay.models import Approval, Outcome


class Parked(Exception):
    """The round is stored as waiting for something, and the worker is free."""


class RoundFailed(Exception):
    """The message is the cause that people see."""


class RoundWork(Work):
    def __init__(self, lease: Lease[Round]) -> None:
        super().__init__(lease)
        self.round = lease.row
        self.goal = self.round.goal
        self.store = store_of(self.board)

    @property
    def check_commands(self) -> list[str]:
        standing = [] if self.round.is_quick else self.board.standing_checks
        return list(dict.fromkeys([*self.goal.checks, *standing]))

    def earlier_rounds(self) -> QuerySet[Round]:
        """Of the whole lineage."""
        if self.round.number == 1 and not self.goal.parent_id:
            return Round.objects.none()
        earlier = Round.objects.filter(goal__lineage_id=self.goal.lineage_id, pk__lt=self.round.pk)
        return earlier.defer("patch", "goal_diff")

    def site(self, name: str, mode: Mode) -> Site:
        return replace(self._site, folder=self.round.folder, private=self.round.data_folder / "sites" / name, mode=mode)

    @cached_property
    def _site(self) -> Site:
        return site_of(self.board, folder=self.round.folder, private=self.round.data_folder, mode=Mode.READ_ONLY)

    def save(self, **fields: Any) -> None:
        with self.lease.writing():
            self.lease.set(**self.masker.clean(fields))
            message = {"type": "step", "runId": None, "goalId": self.goal.pk}
            transaction.on_commit(lambda: live.push(live.board_group(self.board.pk), message))

    def note_progress(self, **values: Any) -> None:
        self.save(progress=self.round.progress | values)

    def warn(self, warning: str) -> None:
        if warning not in self.round.warnings:
            self.save(warnings=[*self.round.warnings, warning])

    def obtain(self, needed: Access, *, call: str, agent: str, tool: str, args: dict[str, Any], reason: str) -> None:
        """Returns if this call may have the access. Raises ToolError with the true outcome, or parks the round."""
        with self.lease.writing():
            if self.lease.stop_requested:
                raise Interrupted
            approval = Approval.objects.filter(round_id=self.round.pk, call=call).first()
            if approval is None:
                if approvals.granted_access(self.goal.pk).covers(needed):
                    return
                request = approvals.Request(self.goal.pk, self.round.pk, call, agent, tool, args, reason)
                approval = approvals.request(self.board, request, needed, in_terminal=self.round.in_terminal)
            if not approval.outcome:
                waits_for = f"a person to decide whether the {agent} may {needed.describe()}"[:300]
                self.lease.set(state=Round.State.WAITING, lease_until=None, waits_for=waits_for)
        if not approval.outcome:
            raise Parked
        if refusal := _refusal(approval, needed):
            raise ToolError(f"The request to {needed.describe()} was not granted, and nothing was run. {refusal}")


def _refusal(approval: Approval, needed: Access) -> str:
    if approval.revoked_at:
        return "The grant was taken back."
    if approval.is_allowed:
        return "" if Access.from_json(approval.access).covers(needed) else "What was approved has changed since."
    if approval.outcome == Outcome.UNAVAILABLE:
        return f"Outcome: unavailable. Nobody answered, which is not a refusal. {approval.note}"
    return f"Outcome: {approval.outcome}. {approval.note or f'{approval.decided_by} rejected it.'}"
