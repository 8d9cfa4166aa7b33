"""Every action, with every kind of actor. A new action fails here until it has a row."""

import importlib
import inspect
import pkgutil
from decimal import Decimal

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from cybernetics import audit
from cybernetics.access import TERMINAL, Actor
from cybernetics.actions import (
    accounts,
    boards,
    config,
    keys,
    members,
    organisations,
    providers,
    redaction,
    standing,
)
from cybernetics.errors import Forbidden, NotFound, Refusal
from cybernetics.models import Board, Event, Role, Token
from gate import actions as environment
from gate.acp import actions as agents
from gate.mcp import policies, servers
from gate.models import Repository
from goals import tool
from goals.actions import (
    allow,
    archive,
    budgets,
    cancel,
    confirm,
    messages,
    plans,
    prune,
    revise,
    start,
    state,
    undo,
    uploads,
)
from goals.demo.board import start_demo
from goals.exchange.exporting import export_board
from goals.exchange.importing import import_folder
from goals.inputs import Budget, GoalInput, PlannedGoal
from goals.repositories import polling, upstream
from goals.routines import actions as routines
from relay import approvals
from relay.webhooks import actions as webhooks
from tests.rules.walking import ADMINS, DECIDERS, DRIVERS, OPERATORS, READERS, rolled_back

HOW_ACTIONS_ARE_MADE = {audit.changing, audit.record, state.changing_goal, accounts.record_for_account}
SAID_OF_A_PART = ("under the lock", "with the turn taken")
NOT_IMPORTED = ("migrations", "commands", "demo.project", "web.server", "prove.redirecting", "proof.hooks")


def table(scene, team, model, folder):
    """An action, who may take it, and its arguments. Where those are wrong, it is only to keep it from doing much."""
    organisation, board, goal, round = team.organisation, scene.board, scene.goal, scene.goal.rounds.get()
    own = {"url": model.url, "allow_private": True}
    provider = providers.add_provider(
        organisation, "own", kind="openai-compatible", base_url=model.url, allow_private=True, actor=TERMINAL
    )
    price = providers.add_price(organisation, "own/small", input=Decimal(1), output=Decimal(1), actor=TERMINAL)
    server = servers.add_server(organisation, "wiki", **own, actor=TERMINAL)
    remote_tool = server.tools.create(name="search", remote_name="search", schema={})
    webhook = webhooks.add_webhook(organisation, name="chat", **own, actor=TERMINAL)
    delivery = webhooks.send_test(webhook, actor=TERMINAL)
    environment.set_variable(board, "COLOUR", "red", actor=TERMINAL)
    colleague, mine = team.colleague.user, members.get_membership(organisation, team.member.user.pk)
    deletion = board.changes.create(kind="delete", state="done", current=round.before, lost=["absent"], made_by={})
    planned = [PlannedGoal(key=key, title=key) for key in "ab"]
    plan = plans.propose_plan(board, planned, actor=team.agent.actor)
    loan = {"setup_command": "", "hosts": [], "variables": {}, "secrets": {}}
    return [
        (organisations.create_organisation, OPERATORS, "another"),
        (organisations.set_roots, OPERATORS, organisation, []),
        (organisations.rename_organisation, ADMINS, organisation, "Renamed"),
        (agents.register_agent, OPERATORS, "mine", {"command": "true"}),
        (agents.remove_agent, OPERATORS, "absent"),
        (keys.public_key_of, READERS, organisation),
        (keys.private_key_of, READERS, organisation),
        (keys.replace_key, OPERATORS, organisation),
        (accounts.set_user_active, OPERATORS, colleague, False),
        (redaction.redact, OPERATORS, organisation, "short"),
        (members.add_member, OPERATORS, organisation, "newcomer", Role.MEMBER),
        (members.set_role, ADMINS, organisation, colleague.pk, Role.REVIEWER),
        (members.remove_member, ADMINS, organisation, colleague.pk),
        (members.create_token, {"member", "operator"}, mine, Token.Kind.PERSON),
        (members.revoke_token, {"member"}, mine.tokens.get().pk),
        (members.invite, ADMINS, organisation, Role.MEMBER),
        (members.revoke_invitation, ADMINS, organisation, 0),
        (config.update_settings, ADMINS, organisation, {"changes": {"maxRounds": 5}}),
        (providers.add_provider, ADMINS, organisation, "not a name", {"kind": "openai-compatible"}),
        (providers.update_provider, ADMINS, provider, {"context_tokens": 50_000}),
        (providers.remove_provider, ADMINS, provider),
        (providers.add_price, ADMINS, organisation, "own/small"),
        (providers.update_price, ADMINS, price, {"input": Decimal(2)}),
        (providers.remove_price, ADMINS, price),
        (servers.add_server, ADMINS, organisation, "not a name"),
        (servers.add_server, OPERATORS, organisation, "not a name", {"command": "true"}),
        (servers.change_server, ADMINS, server, {"enabled": False}),
        (servers.remove_server, ADMINS, server),
        (policies.refresh_tools, ADMINS, server),
        (policies.set_policy, ADMINS, remote_tool, {"policy": "deny"}),
        (webhooks.add_webhook, ADMINS, organisation, {"name": "other", "url": "not a URL"}),
        (webhooks.update_webhook, ADMINS, webhook, {"name": "renamed"}),
        (webhooks.send_test, ADMINS, webhook),
        (webhooks.resend, ADMINS, delivery),
        (webhooks.remove_webhook, ADMINS, webhook),
        (boards.create_board, DECIDERS, organisation, "Another"),
        (boards.create_board, ADMINS, organisation, "Another", {"workspace": team.root}),
        (boards.update_board, ADMINS, board, {"title": "Renamed"}),
        (boards.set_privacy, ADMINS, board, {"private": False}),
        (boards.set_control_mode, DECIDERS, board, True),
        (archive.archive_board, ADMINS, board),
        (archive.restore_board, ADMINS, board),
        (environment.configure_board, ADMINS, board, {"title": "Renamed"}),
        (environment.update_environment, ADMINS, board, {"network": True}),
        (environment.lend_environment, ADMINS, board, loan | {"variables": {"not a name": "x"}}),
        (environment.allow_host, ADMINS, board, "example.com"),
        (environment.set_variable, ADMINS, board, "SHAPE", "round"),
        (environment.set_variable, ADMINS, board, "COLOUR", "blue", {"was": "COLOUR"}),
        (environment.remove_variable, ADMINS, board, "COLOUR"),
        (upstream.try_connection, ADMINS, organisation, upstream.RepositoryInput()),
        (upstream.follow_repository, ADMINS, board, upstream.Connection(Repository())),
        (polling.sync, DECIDERS, board),
        (prune.prune_board, OPERATORS, board, {"before": timezone.now(), "dry_run": True}),
        (export_board, OPERATORS, board, folder),
        (import_folder, OPERATORS, organisation, folder / "absent"),
        (start_demo, DECIDERS, organisation),
        (routines.create_routine, DECIDERS, board, routines.RoutineInput(title="Another")),
        (routines.update_routine, DECIDERS, scene.routine, routines.RoutineInput(enabled=False)),
        (routines.remove_routine, DECIDERS, scene.routine),
        (routines.run_routine, DRIVERS - {"session agent"}, scene.routine),
        (messages.post_message, DECIDERS, board, "Hello"),
        (messages.send_again, DECIDERS, scene.message),
        (approvals.answer, DECIDERS, scene.approval, {"allow": True}),
        (approvals.revoke, DECIDERS, scene.approval),
        (tool.use_tool, READERS, board, tool.ToolArguments(action="list")),
        (start.create_goal, DRIVERS, board, GoalInput(title="Another")),
        (start.create_goal, DECIDERS, board, GoalInput(title="Another", budget=Budget(tokens=10**11))),
        (start.drive_goal, DECIDERS | {"prompted agent"}, goal, GoalInput()),
        (start.answer_goal, DECIDERS, goal, "Again"),
        (start.create_goal, DECIDERS, board, GoalInput(title="Another", may_change=["tests/**"])),
        (revise.revise_goal, DECIDERS, goal, GoalInput(reason="r", hidden_checks=[])),
        (allow.allow_changes, DECIDERS, goal),
        (allow.accept_failures, DECIDERS, goal),
        (allow.allow_work_in_place, DECIDERS, goal),
        (start.start_deferred, DECIDERS, round, 0),
        (revise.revise_goal, DRIVERS, goal, GoalInput(reason="r")),
        (revise.decide_proposal, DECIDERS, scene.proposal, {"accept": True}),
        (plans.propose_plan, DRIVERS, board, planned),
        (plans.propose_plan, DECIDERS, board, [PlannedGoal(key="a", title="a", may_change=["tests/**"])]),
        (plans.replace_planned_goals, DECIDERS, plan, planned[:1]),
        (plans.add_planned_goal, DECIDERS, plan, {"fields": {"title": "c"}}),
        (plans.change_planned_goal, DECIDERS, plan, "a", {"changes": {"checks": ["true"]}}),
        (plans.remove_planned_goal, DECIDERS, plan, "a"),
        (revise.decide_proposal, DECIDERS, plan, {"accept": True}),
        (standing.set_auto_confirm, ADMINS, board, "tested"),
        (cancel.cancel_goal, DRIVERS, goal),
        (budgets.set_budget, DECIDERS, goal, Budget(tokens=5_000_000)),
        (confirm.confirm_goal, DECIDERS, goal),
        (confirm.recheck_goal, DECIDERS, goal),
        (confirm.resolve_conflict, DECIDERS, goal),
        (confirm.discard_copy, DECIDERS, goal),
        (undo.undo_goal, DECIDERS, goal, {"seen": state.Seen(7)}),
        (undo.undo_round, DECIDERS, round),
        (uploads.upload, DECIDERS, board, [SimpleUploadedFile("data.csv", b"1")]),
        (uploads.delete_file, DECIDERS, board, ""),
        (uploads.put_back, DECIDERS, board, deletion.pk),
        (uploads.clone, ADMINS, board, "not a URL"),
    ]


def every_action():
    """Each public function that takes `actor` by keyword, unless it or its module says that it is part of one."""
    for package in ("cybernetics", "gate", "relay", "goals"):
        for found in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            if any(part in found.name for part in NOT_IMPORTED):
                continue
            module = importlib.import_module(found.name)
            for name, function in inspect.getmembers(module, inspect.isfunction):
                actor = inspect.signature(function).parameters.get("actor")
                is_own = function.__module__ == found.name and not name.startswith("_")
                is_part = (function.__doc__ or "").lower().startswith(SAID_OF_A_PART)
                is_part |= "All under the lock" in (module.__doc__ or "")
                if is_own and actor and actor.kind is actor.KEYWORD_ONLY and not is_part:
                    yield function


def is_let_through(action, arguments, actor):
    *positional, named = arguments if isinstance(arguments[-1], dict) else (*arguments, {})
    with rolled_back():
        events = Event.objects.count()
        try:
            action(*map(as_stored, positional), **named, actor=actor)
        except (Forbidden, NotFound):
            assert Event.objects.count() == events
            return False
        except Refusal:
            pass
    return True


def as_stored(argument):
    """An action may have changed the object before its row was rolled back."""
    return type(argument).objects.get(pk=argument.pk) if hasattr(argument, "pk") else argument


def test_who_may_take_each_action(scene, team, unlisted, model, tmp_path):
    actors = {name: getattr(team, name).actor for name in ("operator", "admin", "member", "reviewer", "outsider")} | {
        "token": team.agent.actor,
        "session agent": Actor("agent", "session agent"),
        "prompted agent": Actor("agent", "session agent", user=team.member.user, message_id=scene.message.pk),
    }
    rows = table(scene, team, model, tmp_path / "export")
    assert set(every_action()) - HOW_ACTIONS_ARE_MADE == {action for action, *_ in rows}
    for action, audience, *arguments in rows:
        assert {name for name in actors if is_let_through(action, arguments, actors[name])} == audience, action
        if isinstance(arguments[0], Board) or hasattr(arguments[0], "board"):
            assert not any(is_let_through(action, arguments, each.actor) for each in unlisted.values()), action
