"""People, a token and workers act at random, crash and race, and the invariants hold.

Transactions are atomic, so whatever can happen to a process happens between two of them. That is where a move is
killed, or where a rival's whole move is slipped in. So the same seed gives the same races.
"""

import json
import random
import threading
from base64 import b64decode
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.signals import post_save
from django.db.transaction import Atomic
from django.utils import timezone

from cybernetics.errors import Refusal
from cybernetics.models import Chain, Event
from gate.snapshots import Snapshot
from gate.workspace import store_of
from goals.actions import budgets, cancel, confirm, plans, revise, start, undo
from goals.evidence import evidence_of, why_no_evidence
from goals.inputs import Budget, GoalInput, PlannedGoal
from goals.models import Goal, Lineage, Proposal, Revision, Round, WorkspaceChange
from goals.rounds.runner import work_on_round
from goals.sweep import sweep
from relay import approvals
from relay.models import Approval
from tests.audit.records import first_break
from tests.support.driving import put
from tests.support.model_server import call, fail
from tests.support.scripts import report, triage, verdict

SEED, MOVES, MOST_MOVES = 1, 300, 1200
TO_REACH = ("crashes", "races", "edits", "goal.met", "goal.merged", "round.undone", "round.resumed", "proposal.made")
TO_REACH += ("plan.decided", "goal.released", "round.measurement_dropped", "results", "evidence")
A_PERSONS_EVENTS = {"goal.confirmed", "goal.merged", "goal.answered", "goal.sent_back", "goal.copy_discarded"}
A_PERSONS_EVENTS |= {"round.undone", "proposal.decided", "approval.decided", "plan.decided"}
CHECK = "test -e a.txt && ! test -e veto"
RESTING = ("paused", "failed", "met", "cancelled")


def statuses_of(goal_ids):
    """Of whichever goals now stand for them."""
    return {goal.status for goal in Goal.objects.filter(lineage__goals__in=goal_ids)} - {"superseded"}


class Killed(BaseException):
    """No handler of errors catches it, and no later transaction of that move begins."""


class World:
    def __init__(self, seed, team, board, model):
        self.dice, self.team, self.board, self.model = random.Random(seed), team, board, model
        self.interruption, self.transactions_left, self.working = None, 0, []
        self.subject, self.waiting, self.broken, self.seen = None, set(), [], Counter()
        self.by_hand, self.in_sight_of_agents, self.examined = (
            {".gitignore": "*.db\n", "mine.db": "first"},
            set(),
            set(),
        )
        put(board.workspace, self.by_hand)
        model.task, model.verify, model.triage = self.task, self.verify, self.triage

    # The model

    def task(self, request):
        if request.step:
            return report()
        round = Round.objects.get(pk=self.working[-1])
        if (shared := round.folder / "a.txt").exists():
            self.in_sight_of_agents.update(shared.read_text().split())
        paths = (f"round-{round.pk}.txt", "a.txt", "mine.db")
        calls = [call("write", path=path, content=str(self.dice.random())) for path in paths]
        return self.dice.choices([*calls, call("bash", command="true", network=True), fail(401)], [12, 5, 1, 2, 1])[0]

    def verify(self, request):
        return verdict(self.dice.random() < 0.7, gaps=[f"Gap {self.dice.random()}"] * (self.dice.random() < 0.4))

    def triage(self, request):
        return triage(human=[{"step": "Ask"}] * (self.dice.random() < 0.5))

    # The moves

    def pick(self, rows):
        """Of the latest few by age, since ids are random and the sequence has to be the same each time."""
        return self.dice.choice(list(rows.order_by("-created_at")[:3]) or [None])

    def work(self):
        if round := self.pick(Round.objects.filter(state="queued")):
            self.working.append(round.pk)
            try:
                work_on_round(round.pk)
            finally:
                self.working.pop()

    def create(self, actor):
        choose = self.dice.choice
        given = GoalInput(
            title="A goal",
            depth=choose(["full"] * 5 + ["quick"]),
            isolated=choose([None, False, True]),
            checks=choose([[], [CHECK]]),
            budget=choose([None, Budget(tokens=200)]),  # enough for the task agent, and not for the verifier
            brief=choose([None, "A brief"]),
            after=self.some_goal() if self.dice.random() < 0.3 else None,
        )
        start.create_goal(self.board, given, actor=actor, single=choose([True, False]))

    def edit_by_hand(self):
        """In the workspace, whatever else is going on there."""
        self.seen["edits"] += 1
        path = self.dice.choice(["a.txt", "mine.db", "by-hand.txt", "veto"])
        if path == "veto" and self.by_hand.pop(path, None):
            (self.board.workspace / path).unlink()
        else:
            self.by_hand[path] = f"person-{self.seen['edits']}"
            put(self.board.workspace, {path: self.by_hand[path]})

    def some_goal(self):
        return [goal.pk] if (goal := self.pick(Goal.objects.all())) else []

    def move(self, name, goal=None):
        choose, person = self.dice.choice, self.team.member.actor
        anyone, mostly_a_person = (
            choose([person, self.team.agent.actor]),
            choose([person] * 6 + [self.team.agent.actor]),
        )
        direction = choose([{}, {"brief": f"Brief {self.dice.random()}"}, {"depth": choose(["full", "quick"])}])
        change = choose([direction, direction, {"title": "Renamed"}, {"objective": "Other"}, {"abort_previous": True}])
        change = {"after": self.some_goal()} if self.dice.random() < 0.15 else change
        statuses, act = {
            "drive": (RESTING, lambda: start.drive_goal(goal, GoalInput(**direction), actor=anyone)),
            "revise": ((), lambda: revise.revise_goal(goal, GoalInput(reason="r", **change), actor=anyone)),
            "cancel": (("pending", "running", *RESTING), lambda: cancel.cancel_goal(goal, actor=anyone)),
            "answer": (RESTING, lambda: start.answer_goal(goal, "Go on", actor=mostly_a_person)),
            "raise": (("paused",), lambda: budgets.set_budget(goal, Budget(tokens=10**6), actor=mostly_a_person)),
            "confirm": (("met",), lambda: confirm.confirm_goal(goal, actor=mostly_a_person, accepts=bool)),
            "recheck": (("met",), lambda: confirm.recheck_goal(goal, actor=mostly_a_person)),
            "resolve": (("met",), lambda: confirm.resolve_conflict(goal, actor=mostly_a_person)),
            "discard": (("cancelled",), lambda: confirm.discard_copy(goal, actor=mostly_a_person)),
            "undo": (("met", "confirmed"), lambda: undo.undo_round(goal.rounds.last(), actor=mostly_a_person)),
        }.get(name, ((), None))
        with suppress(Refusal):
            if name == "work":
                self.work()
            elif name == "create":
                self.create(anyone)
            elif name == "edit":
                self.edit_by_hand()
            elif name == "plan":
                goals = [PlannedGoal(key="a", title="First"), PlannedGoal(key="b", title="Second", after=["a"])]
                revise.decide_proposal(plans.propose_plan(self.board, goals, actor=anyone), actor=anyone, accept=True)
            elif name == "decide":
                if approval := self.pick(Approval.objects.filter(outcome="")):
                    approvals.answer(approval, actor=mostly_a_person, allow=True, for_goal=True)
                elif proposal := self.pick(Proposal.objects.filter(state="waiting")):
                    revise.decide_proposal(proposal, actor=mostly_a_person, accept=choose([True, False]))
            elif goal := goal or self.pick(
                Goal.objects.filter(status__in=statuses) if statuses else Goal.objects.all()
            ):
                self.subject = goal.pk
                act()

    def any_move(self):
        weights = {"work": 14, "create": 3, "confirm": 5, "raise": 3, "revise": 3, "drive": 2, "decide": 2, "edit": 3}
        weights |= dict.fromkeys(("cancel", "answer", "recheck", "resolve", "discard", "undo", "plan"), 1)
        return self.dice.choices(list(weights), list(weights.values()))[0]

    def step(self):
        name, luck, self.subject = self.any_move(), self.dice.random(), None
        self.transactions_left = (
            self.dice.randrange(40) if name == "work" else self.dice.choice([0, 1, 1, 1, 1, 1, 2, 3])
        )
        if luck < 0.15:
            self.interruption = self.die
        elif luck < 0.7:
            rival = "undo" if name == "confirm" and luck < 0.55 else self.any_move()
            self.interruption = lambda: self.race(rival)
        with suppress(Killed):
            self.move(name)
        self.interruption = None
        if self.dice.random() < 0.3:
            self.take_back_from_the_dead()

    def before_a_transaction(self):
        self.transactions_left -= 1
        if self.interruption and self.transactions_left < 0:
            self.interruption()

    def die(self):
        self.seen["crashes"] += self.transactions_left == -1
        raise Killed

    def race(self, rival):
        self.interruption = None
        self.seen["races"] += 1
        self.move(rival, Goal.objects.filter(pk=self.subject).first())
        self.hold()

    def take_back_from_the_dead(self):
        for rows in (Round.objects.filter(state="running"), WorkspaceChange.objects.filter(state="pending")):
            rows.update(lease_until=timezone.now() - timedelta(seconds=1))
        sweep()

    # The invariants

    def watch(self, instance, **_signal):
        """At the moment of each change. What it finds is raised later, since a worker would catch it here."""
        event, goal = instance, Goal.objects.filter(pk=instance.goal_id).first()
        self.seen[event.type] += 1
        if event.type == "goal.merged":
            self.broken += self.faults_of_landing(goal, event)
        if event.type == "goal.confirmed" and goal.rounds.last().undos.filter(state="done").exists():
            self.broken += [f"{goal.pk} was confirmed with no word of its undo"] * (not event.data["warnings"])
        if event.type in ("goal.met", "goal.failed", "goal.paused") and event.data["reason"] != "stepped":
            self.waiting.add(goal.lineage_id)
        if event.type == "round.started" and goal.awaited is not None:
            self.broken.append(f"{goal.pk} started while it waited")
        if event.type == "goal.released" and (owed := statuses_of(event.data["waitedFor"]) - {"confirmed"}):
            self.broken.append(f"{goal.pk} was released after a goal that is {owed}")
        starts = event.type in ("round.opened", "round.resumed")
        if event.actor_kind == "token" and (
            event.type in A_PERSONS_EVENTS or (starts and goal.lineage_id in self.waiting)
        ):
            self.broken.append(f"A token did a person's part: {event.type}")
        if starts:
            self.waiting.discard(goal.lineage_id)

    def faults_of_landing(self, goal, event):
        round, landed = goal.rounds.get(number=goal.round_number), Snapshot.parse(event.data["after"]["snapshot"])
        if not (round.verdict or {}).get("met"):
            yield f"{round} landed unmet"
        was_warned = goal.changes.last().warnings
        if landed.tree != Snapshot.parse(round.after).tree and not was_warned:
            yield f"{round} landed files that it did not measure"

    def passes_on(self, tree):
        files = store_of(self.board).files(Snapshot(tree, tree))
        return "a.txt" in files and "veto" not in files

    def hold_the_workspace(self):
        for path, text in self.by_hand.items():
            now = self.board.workspace / path
            may_be_replaced = path == "a.txt" and text in self.in_sight_of_agents
            assert may_be_replaced or now.read_text() == text, f"A person's edit of {path} is lost"
        for file in self.board.workspace.glob("round-*.txt"):
            number = int(file.stem.removeprefix("round-"))
            since = Round.objects.filter(goal__lineage__goals__rounds=number, pk__gte=number)
            assert since.filter(verdict__met=True).exists(), "Work that was never met is in the workspace"

    def hold_the_results(self):
        for round in Round.objects.filter(state="settled", depth="full").exclude(pk__in=self.examined):
            self.examined.add(round.pk)
            for check in round.results:
                self.seen["results"] += 1
                assert check.passed == self.passes_on(Snapshot.parse(round.after).tree), "A result is of another tree"
            if round.checks and round.number == round.goal.round_number and not why_no_evidence(round.goal):
                stated = json.loads(b64decode(evidence_of(round.goal, self.team.member.actor)["payload"]))
                (check,), base = stated["predicate"]["checks"], stated["predicate"]["baseline"]["gitTree"]
                self.seen["evidence"] += 1
                assert check["before"]["pass"] == self.passes_on(base), "Evidence is false of its baseline"
                assert check["after"]["pass"] == self.passes_on(stated["subject"][0]["digest"]["gitTree"])

    def hold(self):
        assert self.broken == []
        self.hold_the_workspace()
        self.hold_the_results()
        for made in Revision.objects.filter(made_by="agent").select_related("previous", "successor"):
            told = {(goal.objective, goal.first_brief) for goal in (made.previous, made.successor)}
            assert len(told) == 1, "A token changed what the verifier is told"
        cancelled = Goal.objects.filter(status="cancelled").values("pk")
        assert not Approval.objects.filter(goal_id__in=cancelled, outcome="allowed-for-goal", revoked_at=None)

        heads = Counter(Goal.objects.exclude(status="superseded").values_list("lineage", flat=True))
        assert heads == dict.fromkeys(Lineage.objects.values_list("pk", flat=True), 1), "A lineage forked"
        active = Round.objects.filter(state__in=Round.ACTIVE)
        assert not Goal.objects.filter(status__in=["pending", "running"]).exclude(pk__in=active.values("goal"))
        for goal in Goal.objects.filter(status="pending", awaited__isnull=False):
            owed = statuses_of(goal.awaited) - {"confirmed"}
            assert owed, "A goal waits for nothing"
            assert "cancelled" not in owed, "A goal waits in vain"

        rounds = active.filter(depth="full").exclude(state="blocked").values_list("goal__lineage", flat=True)
        changes = WorkspaceChange.objects.filter(state="pending").values_list("copy", "goal__lineage")
        writers = Counter([*rounds, *(lineage if copy else "workspace" for copy, lineage in changes)])
        assert max(writers.values(), default=0) <= 1, "A folder has two writers"
        for round in WorkspaceChange.objects.filter(kind="undo", state="done").values_list("round", flat=True):
            assert not (self.board.workspace / f"round-{round}.txt").exists(), "Undone work is in the workspace"


@pytest.fixture
def world(team, board, model, monkeypatch):
    world, enter, this_thread = World(SEED, team, board, model), Atomic.__enter__, threading.current_thread()

    def entering(atomic):
        if threading.current_thread() is this_thread and not connection.in_atomic_block:
            world.before_a_transaction()
        return enter(atomic)

    monkeypatch.setattr(Atomic, "__enter__", entering)
    post_save.connect(world.watch, sender=Event)
    yield world
    post_save.disconnect(world.watch, sender=Event)


@pytest.mark.processes
def test_the_invariants_hold(world):
    for move in range(MOST_MOVES):  # races end differently from run to run, so a rare state can take longer to reach
        world.step()
        world.hold()
        if move >= MOVES and all(world.seen[each] for each in TO_REACH):
            break

    world.take_back_from_the_dead()
    while Round.objects.filter(state__in=["queued", "waiting"]).exists():
        world.move("decide")
        world.work()
        world.hold()
    assert not Round.objects.filter(state__in=Round.ACTIVE, goal__awaited__isnull=True).exists()
    assert not WorkspaceChange.objects.filter(state="pending").exists()
    assert not Round.objects.filter(failed__contains="internal error").values_list("failed")
    assert [first_break(chain) for chain in Chain.objects.all()] == [None] * 3
    assert [each for each in TO_REACH if not world.seen[each]] == [], "The dice no longer reach these"
