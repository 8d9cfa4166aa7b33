"""A round in the hands of a worker."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.functional import cached_property

from cybernetics import limits, llm
from cybernetics.access import CONTROLLER
from cybernetics.audit import live, record
from cybernetics.config import Settings
from cybernetics.errors import Interrupted
from cybernetics.jobs.connections import DATABASE_AWAY, release_connection
from cybernetics.jobs.leases import Lease
from cybernetics.providers import Catalogue, Model
from gate.models import Environment
from gate.sandbox import Access, Mode, Site
from gate.slots import Turns
from gate.snapshots import Snapshot
from gate.tools import ToolError
from gate.workspace import environment_of, repository_of, site_of, store_of
from goals.agents.context import Context
from goals.model_choice import model_for
from goals.models import AgentRun, Amendment, Delivery, Goal, HiddenCheck, Round
from goals.reverting import UNDONE_SINCE
from relay import approvals
from relay.models import Approval, Outcome

A_SLOT = "its turn, since the machine is busy with other checks"


class Parked(Exception):
    """The round is stored as waiting for something, and the worker is free."""


class RoundFailed(Exception):
    """The message is the cause that people see."""


NO_FAILURES = (Parked, Interrupted, *DATABASE_AWAY)
"""These only end a worker's turn, so a step that survives its own failures lets them through."""


class RoundContext(Context):
    def __init__(self, lease: Lease[Round]) -> None:
        super().__init__(lease)
        self.round = lease.row
        self.goal = self.round.goal
        self.goal_id, self.lineage = self.goal.pk, self.goal.lineage
        self.store = store_of(self.board)
        self.turns = Turns((self.round.started_at or timezone.now()).timestamp(), self.board.organisation_id)
        self._thread = threading.current_thread()

    @property
    def check_commands(self) -> list[str]:
        others = [] if self.round.is_quick else [*self.board.standing_checks, *self.goal.lineage.plan_checks]
        return list(dict.fromkeys([*self.goal.checks, *others]))

    def checks_landed_in_plan(self) -> list[str]:
        """Returns the checks of the plan's goals whose work is in the workspace or the followed branch by now."""
        lineage = self.goal.lineage
        if lineage.plan_id is None:
            return []
        confirmed = Goal.objects.filter(lineage__plan=lineage.plan_id, confirmed_at__isnull=False)
        standing = confirmed.exclude(lineage=lineage).filter(~UNDONE_SINCE).order_by("confirmed_at")
        if repository_of(self.board):
            standing = standing.filter(lineage__delivery__state=Delivery.State.MERGED)
        latest = dict(standing.values_list("lineage", "checks"))
        return [command for checks in latest.values() for command in checks]

    @property
    def has_new_copy(self) -> bool:
        return self.round.copy == f"{self.goal.pk}-{self.round.number}"

    @property
    def delivery(self) -> Delivery | None:
        """Read afresh, since a worker may be pushing it. None unless the lineage's work is to become a commit."""
        return Delivery.objects.filter(lineage=self.goal.lineage_id).first()

    @cached_property
    def hidden_checks(self) -> list[HiddenCheck]:
        return [] if self.round.is_quick else list(HiddenCheck.objects.filter(goal=self.goal))

    @property
    def amendments(self) -> list[Amendment]:
        return list(Amendment.objects.filter(lineage=self.goal.lineage_id))

    def earlier_rounds(self) -> QuerySet[Round]:
        """Returns the rounds before this one, of the whole lineage."""
        earlier = Round.objects.filter(goal__lineage_id=self.goal.lineage_id, pk__lt=self.round.pk)
        return earlier.defer("patch", "goal_diff")

    @cached_property
    def previous_round(self) -> Round:
        """The lineage's round before this one. For its first, an empty one."""
        return self.earlier_rounds().last() or Round()

    @property
    def has_the_previous_files(self) -> bool:
        """Whether it carries on from the round before it, with the same stored files, so that nothing is repeated."""
        round, previous = self.round, self.previous_round
        if not (round.carries_on(previous) and round.after and previous.after and round.base == previous.base):
            return False
        return Snapshot.parse(round.after).has_same_files(Snapshot.parse(previous.after))

    def site(self, name: str, mode: Mode) -> Site:
        private = self.round.data_folder / "sites" / name
        site = replace(self._site, folder=self.round.folder, private=private, mode=mode, masker=self.masker)
        return replace(site, before_work=self.round.stage == Round.Stage.PREPARE)

    @cached_property
    def environment(self) -> Environment:
        return environment_of(self.board)

    @cached_property
    def _site(self) -> Site:
        site = site_of(
            self.board,
            folder=self.round.folder,
            private=self.round.data_folder,
            mode=Mode.READ_ONLY,
            environment=self.environment,
        )
        site = site.for_outsiders() if self.goal.lineage.from_outside else site
        return replace(site, on_refused_hosts=self.note_refused_hosts)

    @contextmanager
    def slot(self, *, alone: bool = False, is_map: bool = False) -> Iterator[Callable[[], bool]]:
        """Holds one of the machine's slots, as `Turns.slot` does. While it waits, the goal says so and can stop."""
        with self.turns.slot(self.keep_waiting, alone=alone, is_map=is_map) as had_company:
            self.say_it_waits_for("")
            yield had_company

    def keep_waiting(self) -> None:
        self.lease.before_step()
        self.say_it_waits_for(A_SLOT)

    def say_it_waits_for(self, what: str) -> None:
        if threading.current_thread() is self._thread:  # the map's other threads must not use the database
            if self.round.waits_for != what:
                self.save(waits_for=what)
            release_connection()

    # What it stores

    def save(self, **fields: Any) -> None:
        with self.lease.writing():
            self.lease.save(**self.masker.clean(fields))
            message = {"type": "step", "runId": None, "goalId": self.goal.pk}
            transaction.on_commit(lambda: live.push(live.board_group(self.board.pk), message))

    def save_goal(self, **fields: Any) -> None:
        """Only these fields, since people change the others while the round runs."""
        with self.lease.writing():
            vars(self.goal).update(self.masker.clean(fields))
            self.goal.save(update_fields=fields)

    def save_progress(self, **values: Any) -> None:
        self.save(progress=asdict(replace(self.round.so_far, **values)))

    def record(self, event: str, **data: Any) -> None:
        """Inside `lease.writing`."""
        record(self.board, event, {"round": self.round.number, **data}, actor=CONTROLLER, goal_id=self.goal.pk)

    def warn(self, warning: str) -> None:
        if warning not in self.round.warnings:
            self.save(warnings=[*self.round.warnings, warning])

    def note_refused_hosts(self, hosts: list[str]) -> None:
        known = list(dict.fromkeys([*self.round.refused_hosts, *hosts]))[: limits.LIST_ITEMS]
        if known != self.round.refused_hosts:
            self.save(refused_hosts=known)

    # What its agents need

    def model(self, agent: str, settings: Settings) -> Model:
        chosen_for = "session" if self._has_fallen_back(agent) else agent
        return model_for(self.board, settings, chosen_for, self.round.role)

    def fall_back(self, agent: str, error: llm.ModelUnavailable, settings: Settings) -> bool:
        catalogue = Catalogue(self.board.organisation_id, settings)
        own = catalogue.choice(agent, self.round.role)
        if self._has_fallen_back(agent) or own == catalogue.choice("session"):
            return False
        fallback = {"role": str(agent), "from": "/".join(own), "trigger": error.trigger, "reason": str(error)}
        with self.lease.writing():
            self.save(fallbacks=[*self.round.fallbacks, fallback])
            self.record("model.fallback", **self.round.fallbacks[-1])
        return True

    def _has_fallen_back(self, agent: str) -> bool:
        return any(fallback["role"] == agent for fallback in self.round.fallbacks)

    def obtain(self, needed: Access, *, call: str, agent: str, tool: str, args: dict[str, Any], reason: str) -> None:
        """Returns if this call may have the access. Raises ToolError with the true outcome, or parks the round."""
        if agent in AgentRun.SEE_THE_EXAM:  # other agents can read a request
            raise ToolError(f"You cannot ask to {needed.describe()}.")
        with self.lease.writing():
            if self.lease.stop_requested:
                raise Interrupted
            approval = Approval.objects.filter(round_id=self.round.pk, call=call).first()
            if approval is None:
                request = approvals.Request(self.goal.pk, self.round.pk, call, agent, tool, args, reason)
                if approvals.use_grants(self.board, request, needed):
                    return
                approval = approvals.request(self.board, request, needed, in_terminal=self.round.in_terminal)
            if not approval.outcome:
                waits_for = f"a person to decide whether the {agent} may {needed.describe()}"[:300]
                self.lease.save(state=Round.State.WAITING, lease_until=None, waits_for=waits_for)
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
    why = f" Their reason: {approval.decision_reason}" if approval.decision_reason else ""
    return f"Outcome: {approval.outcome}. {approval.note or f'{approval.decided_by} rejected it.'}{why}"
