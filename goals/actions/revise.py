"""The only way to change a goal: a successor replaces it. Agents propose some revisions, and people decide."""

from dataclasses import asdict
from typing import Any

from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.access import Actor, Right
from cybernetics.audit import changing, record
from cybernetics.config import settings_of
from cybernetics.errors import Conflict, Invalid, TooFast
from gate.workspace import masker_of
from goals import oversight, spending
from goals.actions import budgets, order, plans
from goals.actions.cancel import stop_round
from goals.actions.messages import tell_session_agent
from goals.actions.start import begin, hidden_checks_of, isolate_if_deepened, refuse_quick, save_new_goal
from goals.actions.state import ANY_STATE, Seen, changing_goal, move, open_rounds_of, refuse_if_superseded
from goals.control.decision import abort_choice
from goals.inputs import GoalInput
from goals.model_choice import require_model
from goals.models import Depth, Goal, Proposal, Revision, Round, Status
from relay.approvals import checked_reason

COMPARED = ("title", "objective", "brief", "subgoal", "checks", "protect", "role", "depth", "executor", "agent")
EMPTY = {"brief": "", "role": "default"}
MOST_WAITING_PROPOSALS = 10


def revise_goal(goal: Goal, given: GoalInput, *, actor: Actor, seen: Seen = ANY_STATE) -> Revision | Proposal:
    with changing_goal(goal, actor=actor, right=Right.DRIVE, seen=seen):
        given.refuse_what_is_for_people(actor)
        # A model often sends a blank for what it means to leave alone, so only a person's blank empties a field.
        emptied = {name: EMPTY[name] for name in EMPTY if getattr(given, name) == "" and Right.DECIDE in actor.ceiling}
        given = given.checked(masker_of(goal.board)).model_copy(update=emptied)
        reason = limits.required("reason", given.reason, limits.TEXT)
        refuse_if_superseded(goal)
        settings = settings_of(goal.board.organisation_id)
        successor = _successor(goal, given, actor)
        order.put_after(successor, goal.after if given.after is None else given.after, goal)
        hidden = hidden_checks_of(goal) if given.hidden_checks is None else given.hidden_checks
        if given.isolated not in (None, goal.lineage.isolated):
            raise Invalid(_("isolated never changes along a lineage. Start a new goal instead."))
        if successor.depth == Depth.QUICK:
            refuse_quick(successor, hidden)
        require_model(successor, settings)
        changes = _changes(goal, successor, given)
        raises_budget = spending.raises(given.budget, spending.budget_of(goal.lineage, settings))
        if cause := oversight.why_revising_needs_a_person(goal, successor, actor, raises_budget=raises_budget):
            return _propose(goal, given, changes, cause, actor)

        abort = abort_choice(
            given=given.abort_previous,
            control_mode=settings.control_mode(goal.board),
            round_open=open_rounds_of(goal.lineage_id).filter(goal__awaited__isnull=True).exists(),
            redirected=(goal.objective, goal.depth) != (successor.objective, successor.depth),
        )
        budgets.apply_budget(successor, given.budget, settings, actor=actor)
        save_new_goal(successor, hidden, actor=actor)
        details = {"reason": reason, "changes": changes, "abort": asdict(abort)}
        revision = Revision.objects.create(
            previous=goal, successor=successor, made_by=actor.name, message_id=actor.message_id, **details
        )
        goal.member_name = ""
        links = {"supersededBy": successor.pk, "messageId": actor.message_id}
        move(goal, Status.SUPERSEDED, "goal.revised", actor=actor, **links, **details)
        goal.proposals.filter(state=Proposal.State.WAITING).update(state=Proposal.State.LAPSED)
        for round in open_rounds_of(goal.lineage_id):
            # Nobody can raise the budget of a superseded goal, so its suspended round could never finish.
            # One that still waits for other goals has nothing to finish.
            if abort.abort or round.state == Round.State.SUSPENDED or (goal.awaited and round.goal_id == goal.pk):
                stop_round(round)
        isolate_if_deepened(goal, given)
        begin(successor, actor=actor)
        return revision


def decide_proposal(
    proposal: Proposal, *, actor: Actor, accept: bool, reason: str = "", seen: Seen = ANY_STATE, version: str = ""
) -> Revision | None:
    """Returns the revision, if accepting made one. `version` is that of the plan that the person was shown."""
    with changing(proposal.board, actor=actor, right=Right.DECIDE):
        proposal.refresh_from_db()
        plans.require_waiting(proposal)
        if accept and version not in ("", plans.version_of(proposal)):
            raise Conflict(_("Someone has edited this plan meanwhile. Look at it again."))
        proposal.state = Proposal.State.ACCEPTED if accept else Proposal.State.DECLINED
        proposal.decided_by, proposal.decision_reason = actor.name, checked_reason(proposal.board, reason)
        proposal.save()
        change: dict[str, Any] = {"proposalId": proposal.pk, "reason": proposal.decision_reason}
        change |= {"before": {"state": "waiting"}, "after": {"state": proposal.state}}
        goal = proposal.goal
        if goal:
            what = f"the revision proposed for “{goal.title}” ({goal.pk})"
            record(proposal.board, "proposal.decided", change, actor=actor, goal_id=goal.pk)
        else:
            what = f"the plan “{proposal.arguments['title']}”"
            record(proposal.board, "plan.decided", change | {"title": proposal.arguments["title"]}, actor=actor)
        if not accept:
            if why := proposal.decision_reason:
                tell_session_agent(proposal.board, f"{actor.name} declined {what}. Their reason: {why}", goal)
            return None
        if goal is None:
            plans.start_plan(proposal, actor=actor)
            return None
        given = GoalInput.model_validate(proposal.arguments)
        if "checks" not in proposal.changes:
            given.checks = None  # the person was not shown them, so has not accepted them
        revision = revise_goal(goal, given, actor=actor, seen=seen)
        assert isinstance(revision, Revision), "a person's revision is never a proposal"
        return revision


def _successor(goal: Goal, given: GoalInput, actor: Actor) -> Goal:
    objective = given.objective or goal.objective
    same_aim = objective == goal.objective
    keeps_brief = same_aim and given.brief != ""
    checks = goal.checks if given.checks is None else given.checks
    by_people = checks if Right.DECIDE in actor.ceiling and given.checks is not None else goal.checks_by_people
    return Goal(
        board=goal.board,
        lineage=goal.lineage,
        parent_id=goal.pk,
        title=given.title or goal.title,
        objective=objective,
        first_brief=oversight.verifiers_brief(goal.first_brief if keeps_brief else "", given.brief, actor),
        checks=checks,
        checks_by_people=[each for each in checks if each in by_people],
        protect=goal.protect if given.protect is None else given.protect,
        may_change=goal.may_change if given.may_change is None else given.may_change,
        subgoal=given.subgoal or (goal.subgoal if same_aim and not goal.finished else objective),
        brief=given.brief or (goal.brief if keeps_brief else ""),
        role=given.role or goal.role,
        depth=given.depth or goal.depth,
        executor=given.executor or goal.executor,
        agent=goal.agent if given.agent is None else given.agent,
        # Else revising to quick would be a way around the verifier.
        changed_files=goal.changed_files and same_aim,
        created_by=actor.name,
    )


def _changes(goal: Goal, successor: Goal, given: GoalInput) -> dict[str, Any]:
    pairs = {name: (getattr(goal, name), getattr(successor, name)) for name in COMPARED}
    pairs["mayChange"] = (goal.may_change, successor.may_change)
    pairs["after"] = (goal.after, successor.after)
    if not given.subgoal:
        del pairs["subgoal"]
    if given.budget:
        before = budgets.own_budget(goal.lineage)
        pairs["budget"] = (before, before | given.budget.model_dump(exclude_none=True))
    changes = {name: {"before": before, "after": after} for name, (before, after) in pairs.items() if before != after}
    if given.hidden_checks is not None and given.hidden_checks != (hidden := hidden_checks_of(goal)):
        changes["hiddenChecks"] = {"before": len(hidden), "after": len(given.hidden_checks)}
    return changes


def _propose(goal: Goal, given: GoalInput, changes: dict[str, Any], cause: str, actor: Actor) -> Proposal:
    if goal.proposals.filter(state=Proposal.State.WAITING).count() >= MOST_WAITING_PROPOSALS:
        raise TooFast(
            _("%(count)s proposals for this goal already wait for a person.") % {"count": MOST_WAITING_PROPOSALS}
        )
    arguments = given.model_dump(include=set(GoalInput.model_fields), exclude_none=True)
    proposer = {"proposed_by": actor.name, "by_agent_token": actor.kind == "token"}
    proposal = goal.proposals.create(board=goal.board, arguments=arguments, changes=changes, cause=cause, **proposer)
    data = {"proposalId": proposal.pk, "title": goal.title, "reason": given.reason, "cause": cause, "changes": changes}
    record(goal.board, "proposal.made", data, actor=actor, goal_id=goal.pk)
    return proposal
