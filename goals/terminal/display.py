"""A goal's progress as lines in a terminal, printed as the database comes to hold it."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from rich.console import Console
from rich.text import Text

from cybernetics import llm
from cybernetics.access import TERMINAL
from cybernetics.masking import StreamMasker, shortened
from gate.proof import showing
from gate.proof.results import Check, Harness, Proof
from gate.proof.words import named
from gate.sandbox import Access
from gate.sandbox.hosts import covers
from gate.snapshots import Snapshot
from gate.workspace import environment_of, masker_of, store_of
from goals.control.measuring import harness_gap
from goals.models import Goal, Round, Status, Step
from goals.projections.board_view import still_to_suggest
from goals.projections.goals import goal_detail
from goals.projections.hidden import hidden_checks_for
from relay.models import Approval

# Text from models and commands must not be able to move the cursor, or redraw a request for approval.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
LISTED_PATHS = 20
PATCH_LINES = 60
HEADINGS: dict[str, str] = {
    Round.Kind.RECHECK: "Measuring again",
    Round.Kind.STRENGTHEN: "Round {}, to test the lines that no check notices",
}

Line = tuple[str, str] | showing.Block
"""Text and its style, or what the proof engine shows."""


class Display:
    def __init__(self, *, quiet: bool = False) -> None:
        self.console = Console(quiet=quiet, highlight=False, soft_wrap=True)
        self.asking_console = Console(stderr=True, highlight=False, soft_wrap=True)
        self.shown: set[tuple[Any, ...]] = set()
        self.last_step = 0

    def say(self, text: str, style: str = "", *, aside: bool = False) -> None:
        """`aside` prints to standard error, where a person sees it even if the output is quiet or goes to a file."""
        (self.asking_console if aside else self.console).print(Text(CONTROL_CHARACTERS.sub("�", text), style=style))

    def catch_up(self, goal_id: str) -> None:
        rounds = Round.objects.filter(goal_id=goal_id).select_related("goal", "board").defer("patch", "goal_diff")
        for round in rounds.exclude(number__in=[key[0] for key in self.shown if key[1] == "decision"]):
            self._show_round(round)

    def show_request(self, approval: Approval) -> None:
        wanted = Access.from_json(approval.access).describe(in_full=True)
        self.say(f"  The {approval.agent} asks to {wanted}: {approval.reason}", "yellow", aside=True)
        self.say(f"    {approval.tool} {json.dumps(approval.args, ensure_ascii=False)}", aside=True)

    def show_changes_to_allow(self, round: Round) -> None:
        self.say(harness_gap(round.found_harness, round.results), "yellow", aside=True)
        store, base, work = store_of(round.board), Snapshot.parse(round.base), Snapshot.parse(round.after)
        for change in [each for each in round.found_harness.to_read if not each.allowed][:LISTED_PATHS]:
            patch = masker_of(round.board).clean(store.diff(base, work, only=change.path).patch)
            lines = patch.replace("\r", "␍").splitlines()
            for line in lines[:PATCH_LINES]:
                self.say(f"  {shortened(line, 200)}", {"+": "green", "-": "red"}.get(line[:1], ""), aside=True)
            if lines[PATCH_LINES:]:
                self.say(f"  … and {len(lines) - PATCH_LINES:,} more lines", "yellow", aside=True)

    def show_outcome(self, goal: Goal) -> None:
        detail = goal_detail(goal.pk)
        met, usage = goal.status in (Status.MET, Status.CONFIRMED), detail["usage"]
        reason = f" ({goal.pause_reason})" if goal.status == Status.PAUSED else ""
        stands = "failed" if goal.status == Status.FAILED else f"is {goal.status}{reason}"
        worked = sum(round["kind"] != Round.Kind.RECHECK for round in detail["rounds"])
        rounds = "1 round" if worked == 1 else f"{worked} rounds"
        self.say(f"\n{goal.pk} {stands} after {rounds}.", "bold green" if met else "bold red")
        if met:
            self._say_all(_proof(Proof.model_validate(detail["proof"]), goal.rounds.get(number=goal.round_number)))
        self._say_all(_hidden_checks(goal))  # only now, since this output may be going to a file in the workspace
        for role, spent in [*usage["roles"].items(), ("in all", usage)]:
            cost = "price not known" if spent["usd"] is None else f"${spent['usd']:.4f}"
            self.say(f"  {role:<7} {spent['tokens']:>9,} tokens, {cost}", "dim")
        for item in detail["deferred"]:
            self.say(f"  Deferred: {item['step']}")

    def _show_round(self, round: Round) -> None:
        """Prints what there is to show of a round so far, and has not been printed yet."""
        once = partial(self._say_once, round.number)
        if round.so_far.catch_ups and not round.decision:
            # No more until it ends, since this output may be going to a file in the folder, and keep it changing.
            once("catch-up", [("  The folder has changed, so the work is measured again with that.", "yellow")])
            return
        if round.waits_for and round.state in (Round.State.BLOCKED, Round.State.RUNNING):
            once(round.waits_for, [(f"Waiting for {round.waits_for}.", "yellow")])
        elif round.number == 1 and not round.is_quick:
            once("set-up", _set_up(round))
        if round.number == 1 and round.goal.baseline:
            once("baseline", _baseline(round.goal.baseline))
        if round.stage == Round.Stage.PREPARE and not round.decision:
            return
        scripted = " (scripted model)" if round.board.is_demo else ""
        heading = HEADINGS.get(round.kind, "Round {}").format(round.number)
        once("heading", [(f"\n{heading}{scripted}", "bold")])
        steps = Step.objects.filter(run__round=round, kind=Step.Kind.REPLY, pk__gt=self.last_step).select_related("run")
        self._show_calls(steps, "task")
        if round.report and round.kind != Round.Kind.RECHECK:
            once("report", _report(round))
        for check in round.results:
            once(("check", check.command, check.passed), showing.of_checks([check]))
        if round.report:
            self._show_calls(steps, "verify")
        if round.runs.filter(agent="exam").exists():
            once("exam", [("  An examiner writes tests, without seeing the work.", "dim")])
        for host in round.refused_hosts:
            once(("refused", host), _refused(host, round))
        if round.state == Round.State.WAITING and round.resume_at:
            once(round.resume_at, [(f"  Waiting for {round.waits_for.rstrip('.')}. Ctrl-C cancels.", "yellow")])
        if total := round.so_far.to_map:
            done = round.so_far.mapped
            once(("map", 4 * done // total), [(f"  Finding the lines to read: {done} of {total} parts", "dim")])
        if round.verdict and round.stage == Round.Stage.TRIAGE:  # until then, testing the proof may overturn it
            once("verdict", [*_verdict(round.verdict), *_harness(round.found_harness)])
        if round.decision:
            outcome = round.decision.get("reason", "continue")
            lines = [(f"  Screenshot: {round.screenshots_folder / name}", "cyan") for name in round.screenshots]
            lines += [(f"  ! {warning}", "yellow") for warning in round.warnings]
            if outcome != "continue" and round.verdict:
                lines += [(f"  The verifier's concern: {each}", "yellow") for each in round.concerns]
                lines += [(f"  Left undone: {each}", "yellow") for each in round.left_undone]
            asks = outcome == "human-input" and round.found_harness.asks
            note = "Only the changes to the tests stand in the way." if asks else round.decision["note"]
            once("decision", [*lines, (f"  Decision: {outcome}. {note}", "bold")])

    def _show_calls(self, replies: Iterable[Step], agent: str) -> None:
        for step in replies:
            if step.run.agent == agent:
                self.last_step = max(self.last_step, step.pk)
                calls = (call for call in llm.Reply.model_validate(step.data).calls if "submit_" not in call.name)
                self._say_all((f"  {agent}: {_called(call)}", "dim") for call in calls)

    def _say_once(self, round_number: int, part: object, lines: Iterable[Line]) -> None:
        if (round_number, part) not in self.shown:
            self.shown.add((round_number, part))
            self._say_all(lines)

    def _say_all(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if isinstance(line, showing.Block):
                self.console.print(showing.for_terminal([line]), end="")
            else:
                self.say(*line)


def _baseline(checks: list[dict[str, Any]]) -> Iterator[Line]:
    yield "Before any work", "bold"
    yield from showing.of_checks(Check.model_validate(check | {"output": ""}) for check in checks)
    if all(check["pass"] for check in checks):
        yield "  These already pass, so they prove nothing about this goal.", "yellow"


def _called(call: llm.ToolCall) -> str:
    """An outside agent may give a step a title and no arguments."""
    with suppress(ValueError, RecursionError):
        if isinstance(given := json.loads(call.arguments), dict) and given.keys() == {"title"}:
            return _one_line(str(given["title"]))
    return f"{call.name} {_one_line(call.arguments)}"


def _set_up(round: Round) -> Iterator[Line]:
    if command := environment_of(round.board).setup_command:
        yield f"Setting up: {_one_line(command)}", "bold"
    elif not round.goal.checks and (suggested := still_to_suggest(round.board)):
        flags = [f"--setup {_quoted(suggested.setup)}"] if suggested.setup else []
        flags += [f"--check {_quoted(check)}" for check in suggested.checks]
        yield f"This project's files suggest: {' '.join(flags)}", "yellow"


def _quoted(command: str) -> str:
    """On one line, to paste into a shell."""
    line = command.replace("\n", " ")
    return f'"{line}"' if "'" in line and not re.search(r'["$`\\!]', line) else shlex.quote(line)


def _refused(host: str, round: Round) -> Iterator[Line]:
    advice = f"To let commands reach it, run again with --allow-host {shlex.quote(host)}"
    if covers(environment_of(round.board).hosts, host):
        advice = "If its address is private, name it in CYBERNETICS_PRIVATE_HOSTS too."
    yield f"  ! {host} was refused. {advice}", "yellow"


def _report(round: Round) -> Iterator[Line]:
    assert round.report
    yield f"  Report ({'done' if round.report['done'] else 'not done'}): {round.report['summary']}", ""
    for change in (round.diff or {}).get("files", [])[:LISTED_PATHS]:
        yield f"    {change['status']} {change['path']} (+{change['added']} -{change['removed']})", "cyan"
    if attributes := (round.diff or {}).get("attributes"):
        yield f"    Permissions, empty folders or submodules changed: {', '.join(attributes)}", "cyan"
    for index, artifact in enumerate(round.artifacts):
        if artifact["exists"] is False:
            yield f"    It names {artifact['path']}, which does not exist.", "red"
        elif artifact["place"] == "scratch" and artifact["file"]:
            yield f"    {artifact['path']} is kept as {round.data_folder / 'artifacts' / str(index)}", "cyan"
    if ignored := (round.diff or {}).get("ignored"):
        yield f"    Ignored paths changed too: {', '.join(ignored)}", "yellow"
    if round.restored:
        yield f"    Protected, and put back: {', '.join(round.restored[:LISTED_PATHS])}", "red"


def _harness(harness: Harness) -> Iterator[Line]:
    if harness.changes:
        yield f"  Changes to the tests, or to how they run: {named([str(each) for each in harness.changes])}", "yellow"
    if harness.needs_permission:
        paths = [change.path for change in harness.changes if not change.allowed][:LISTED_PATHS]
        flags = " ".join(f"--may-change {shlex.quote(path)}" for path in paths)
        yield f"  If the objective needs them, a run can allow them beforehand: {flags}", "yellow"


def _proof(proof: Proof, round: Round) -> Iterator[Line]:
    store, masker = store_of(round.board), StreamMasker(masker_of(round.board), keep_lines=True)

    def read(snapshot: str, path: str) -> bytes:
        return masker.feed(store.read(Snapshot.parse(snapshot), path) or b"", last=True)

    return showing.of_proof(proof, round.results, partial(read, round.base), partial(read, round.after))


def _hidden_checks(goal: Goal) -> Iterator[Line]:
    for hidden in hidden_checks_for(goal, TERMINAL):
        if result := hidden["result"]:
            yield f"  Hidden check, as of round {result['round']}:", ""
            yield from showing.of_checks([Check.model_validate(result)])
        else:
            yield f"  Hidden check, which runs once all else passes: {hidden['command']}", "dim"


def _verdict(verdict: dict[str, Any]) -> Iterator[Line]:
    if skipped := verdict.get("skipped"):
        yield f"  Verifier skipped. {skipped}", "yellow"
    elif verdict.get("quick"):
        yield "  A quick round is not verified.", "yellow"
    elif verdict["verifierMet"] and not verdict["met"]:
        yield "  The verifier said met, but the measurements say otherwise.", "red"
    else:
        yield f"  Verifier: {'met' if verdict['met'] else 'not met'}", "green" if verdict["met"] else "red"
    for gap in verdict["gaps"]:
        yield f"    Gap: {_one_line(gap.partition(' Its output ends:')[0], 300)}", ""


def _one_line(text: str, length: int = 100) -> str:
    return shortened(" ".join(text.split()), length)
