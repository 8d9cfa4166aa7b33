"""Writes a board as the plugin's files. What the plugin has no place for goes under the key `cybernetics`."""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from django.db.models import Prefetch
from django.utils import timezone
from django.utils.translation import gettext as _

from cybernetics.access import Actor, Right, authorise
from cybernetics.audit import locked
from cybernetics.config import stored_values
from cybernetics.errors import Conflict, Invalid
from cybernetics.models import Board
from goals.actions.budgets import own_budget
from goals.exchange.files import lines_of, parsed
from goals.exchange.folder import RELAY_LOG
from goals.exchange.patch import PLUGIN
from goals.exchange.records import milliseconds
from goals.models import Goal, PauseReason, Revision, Round, Status
from goals.projections.shapes import Json

WRITTEN_AS: dict[str, str] = {Status.CONFIRMED: Status.MET, Status.PENDING: Status.PAUSED, Status.FAILED: Status.PAUSED}
WAS_QUEUED = {"reason": PauseReason.HUMAN_INPUT, "note": "Its round was still queued when it was exported."}


def export_board(board: Board, folder: Path, *, actor: Actor, patch: Path | None = None) -> list[Path]:
    """Returns the files that it wrote. Other boards' files in `folder` stay, as do their lines of the relay log."""
    authorise(actor, board, Right.OPERATE)
    if folder.is_file():
        raise Invalid(_("“%(path)s” is not a folder.") % {"path": folder})
    if patch and patch.exists():
        raise Conflict(_("“%(path)s” exists, and may hold other plugins' rows. Name a new file.") % {"path": patch})
    with locked(board):  # one moment's state, so that no goal lacks its successor
        settled = Round.objects.filter(state=Round.State.SETTLED).defer("patch", "diff", "goal_diff").order_by("number")
        everything = board.goals.select_related("lineage", "successor").order_by("created_at", "id")
        goals = list(everything.prefetch_related(Prefetch("rounds", settled), "amendments"))
        revisions = list(Revision.objects.filter(successor__board=board))
    files = {}
    for goal in goals:
        for round in goal.rounds.all():
            files[folder / f"round-{goal.pk}-{round.number}.json"] = _text(_round(round), indent=2)
    for each in revisions:
        line = {"from": each.previous_id, "to": each.successor_id, "reason": each.reason, "at": each.created_at}
        line |= _present({"abort": each.abort, "cybernetics": {"by": each.made_by, "changes": each.changes}})
        files[folder / f"revisions-{each.successor_id}.jsonl"] = _text(line)
    extras = {"title": board.title, "standingChecks": board.standing_checks, **_present({"private": board.private})}
    snapshot = {"version": 1, "sessionId": board.pk, "savedAt": timezone.now(), "goals": list(map(_goal, goals))}
    files[folder / f"board-{board.pk}.json"] = _text(snapshot | {"cybernetics": extras}, indent=2)
    if log := _relay_log(board, folder / RELAY_LOG):
        files[folder / RELAY_LOG] = log
    if patch:
        row = {"id": PLUGIN, "config": stored_values(board.organisation_id)}
        files[patch] = yaml.safe_dump([row], allow_unicode=True, sort_keys=False)
    for path, text in files.items():
        _write(path, text)
    return list(files)


def _goal(goal: Goal) -> Json:
    # An imported round never started here, and the imported summary already covers it.
    summaries = [round.report["summary"] for round in goal.rounds.all() if round.report and round.started_at]
    pause = goal.pause_reason and {"reason": goal.pause_reason, "note": goal.pause_note}
    optional = {
        "brief": goal.brief,
        "memberName": goal.member_name,
        "paused": WAS_QUEUED if goal.status == Status.PENDING else pause,
        "parentGoalId": goal.parent_id,
        "supersededBy": goal.superseded_by,
    }
    return {
        "goalId": goal.pk,
        "round": goal.round_number,
        "doneSummary": "\n".join(filter(None, [goal.imported_summary, *summaries])),
        **{name: getattr(goal, name) for name in ("subgoal", "role", "title", "objective", "depth", "executor")},
        "status": WRITTEN_AS.get(goal.status, goal.status),
        **_present(optional),
        "revisions": [],
        "checks": goal.checks,
        "protect": goal.protect,
        "cybernetics": {
            "firstBrief": goal.first_brief,
            "changedFiles": goal.changed_files,
            **_present({"mayChange": goal.may_change, "after": goal.after, "awaited": goal.awaited}),
            "budget": own_budget(goal.lineage),
            "amendments": [
                {"author": each.author, "question": each.question, "text": each.text, "at": each.created_at}
                for each in goal.amendments.all()
            ],
            "createdBy": goal.created_by,
            "createdAt": goal.created_at,
            "updatedAt": goal.updated_at,
        },
    }


def _round(round: Round) -> Json:
    parts = {name: getattr(round, name) for name in ("report", "verdict", "triage", "failed", "checks")}
    direction = {name: getattr(round, name) for name in ("kind", "subgoal", "brief", "role", "depth")}
    fallbacks = []
    for fallback in round.fallbacks:
        provider, slash, model = fallback["from"].partition("/")
        source = {"provider": provider, "model": model} if slash else {"model": fallback["from"]}
        fallbacks.append(fallback | {"from": source})
    return {
        "round": round.number,
        "executor": round.executor,
        **_present(parts),
        "fallbacks": fallbacks,
        "cybernetics": {
            **direction,
            "decision": round.decision,
            "restored": round.restored,
            "createdAt": round.created_at,
            "settledAt": round.settled_at,
        },
    }


def _relay_log(board: Board, existing: Path) -> str:
    """The log's new text: every line that is not this board's, broken ones too, and then its own."""
    lines = []
    for _place, line in lines_of(existing) if existing.is_file() else []:
        with suppress(Invalid, RecursionError, AttributeError):
            if parsed(line).get("root") == board.pk:
                continue
        lines.append(f"{line}\n")
    for each in board.relay_decisions.all():
        decision = {"path": each.path, "outcome": each.outcome, "elapsedMs": each.elapsed_ms}
        lines.append(_text({"ts": each.at, "root": board.pk, **decision}))
    return "".join(lines)


def _present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value}


def _text(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=milliseconds) + "\n"


def _write(path: Path, text: str) -> None:
    """Writes by renaming, so that a reader never sees half a file and a link of that name is not followed."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode(errors="surrogateescape"))
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise Invalid(f"{path}: {error.strerror}") from None
