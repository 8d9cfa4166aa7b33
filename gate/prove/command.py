"""The command: what it is given, its steps, and what it prints."""

import json
import os
import re
import signal
import sys
import tempfile
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import get_args

from django.conf import settings
from rich.console import Console
from rich.status import Status
from rich.text import Text

from cybernetics.cli import COMMANDS
from cybernetics.errors import Interrupted, Invalid
from gate.git.running import GitError
from gate.proof import showing
from gate.proof.engine import NO_RUNNER, Command, Engine
from gate.proof.mapping import with_map
from gate.proof.results import Check, Harness, Judgement, Level
from gate.proof.showing import Block
from gate.prove.outcome import AS_IF_ALLOWED, HEADLINES, outcome_of, prove_as_allowed
from gate.prove.trial import Trial
from gate.removal import remove_tree
from gate.sandbox import Backend, SandboxUnavailable, detect_backend
from gate.snapshots import SnapshotError
from gate.suggestions import suggest

LEVELS = get_args(Level)
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
MISSING = re.compile(r"No module named|Cannot find (module|package)")
MOVED_SUBMODULES = "These submodules point at another commit. Their changes were not tried, so read those too."
MAY_BE_THE_SANDBOX = (
    "It does so without the change too. If it needs the network or your variables, set CYBERNETICS_SANDBOX=none."
)


class CannotRun(Exception):
    """A command of the project's did not get to its work. The message says why."""


def main(arguments: Sequence[str]) -> int:
    """Returns the exit code. Whatever happens, its temporary folder is gone by then."""
    options = make_parser().parse_args(arguments)
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopped.set())  # every run then ends by itself, on whichever thread it is
    scratch = Path(tempfile.mkdtemp(prefix="cybernetics-prove-")).resolve()
    settings.configure(HOME=scratch, USE_I18N=False)
    terminal = Terminal(options)
    try:
        with ThreadPoolExecutor() as pool:
            backend = pool.submit(detect_backend)
            trial = Trial(
                options.workspace.resolve(), options.base, options.head, scratch, lambda: not stopped.is_set()
            )
        return 0 if _prove(trial, backend.result(), options, terminal) == "pass" else 1
    except Interrupted:
        terminal.note("Stopped. Nothing was changed.", "red")
        return 1
    except (CannotRun, Invalid, GitError, SnapshotError, SandboxUnavailable, OSError) as error:
        terminal.note(str(error), "red")
        if isinstance(error, CannotRun):
            terminal.finish({"outcome": "fail", "proof": None, "checks": [], "harness": Harness().model_dump()})
        return 2 if isinstance(error, Invalid) else 1
    finally:
        terminal.status.stop()
        remove_tree(scratch)


def _prove(trial: Trial, backend: Backend, options: Namespace, terminal: "Terminal") -> str:
    """Prints the outcome as soon as it is known and then the map, and returns the outcome."""
    if not trial.change.edits:
        raise Invalid(f"There is no change to prove: comparing {trial.compares} finds none in this folder.")
    terminal.note(f"Comparing {trial.compares}.")
    if trial.changes_outside:
        terminal.note(f"Changed files outside this folder ({trial.changes_outside}) count as part of the base.")
    if backend is Backend.NONE:
        terminal.note("There is no sandbox here, so the checks run in temporary copies, with your own rights.")

    engine, commands, found = _measure(trial, backend, options, terminal)
    outcome = outcome_of(found)
    headline, checks = HEADLINES[outcome], list(showing.of_checks(found.checks, found.harness))
    if unstarted := next(filter(_cannot_start, found.checks), None):
        headline = Block("Fail: a check could not start. Install what it needs, or give --setup.", "bold red")
        checks = [Block(unstarted.start_error or unstarted.output.strip().split("\n")[-1], "red", unstarted.command)]
    if backend is not Backend.NONE and any(check.failed_before and not check.passed for check in found.checks):
        checks.append(Block(MAY_BE_THE_SANDBOX))
    if not options.require:
        terminal.show(headline, *checks)

    if found.passed:
        terminal.step("Finding the level of proof")
        engine, found.proof = prove_as_allowed(engine, found, commands)
        if options.require and LEVELS.index(found.proof.level) < LEVELS.index(options.require):
            outcome = "fail"
            headline = Block(f"Fail: the proof is {found.proof.level}, and {options.require} is required.", "bold red")
    if options.require:
        terminal.show(headline, *checks)

    if found.proof:
        terminal.step("Taking the change apart")
        found.proof = with_map(found.proof, engine, commands, seconds=options.seconds, progress=terminal.count)
        old, new = (partial(trial.store.read, snapshot) for snapshot in (trial.base, trial.work))
        if found.harness.needs_permission:
            terminal.show(AS_IF_ALLOWED)
        terminal.show(*showing.of_proof(found.proof, found.checks, old, new))
    if trial.moved_submodules:
        terminal.show(Block(MOVED_SUBMODULES, "bold yellow", quoted=trial.moved_submodules))
    terminal.finish({"outcome": outcome, **found.model_dump(include={"proof", "checks", "harness"})})
    return outcome


def _measure(
    trial: Trial, backend: Backend, options: Namespace, terminal: "Terminal"
) -> tuple[Engine, list[Command], Judgement]:
    """Runs the checks. If those that the project suggests lack something, they get the set-up that it suggests."""
    if options.setup:
        terminal.step("Setting up")
        result = trial.set_up(backend, options.setup)
        if result.exit_code != 0:
            cause = result.start_error or result.output[-2000:]
            raise CannotRun(f"The set-up `{options.setup}` failed with exit code {result.exit_code}. {cause}".strip())
    trial.borrow_installed(backend, options.check)
    commands = list(map(Command, options.check or suggest(trial.folder, installed=True).checks))
    if not commands:
        raise Invalid("This project's files suggest no check. Name one, as in --check 'make test'.")
    terminal.step("Running the checks")
    # Only bubblewrap gives each run its own ports and /tmp. Elsewhere, runs side by side could fail each other.
    engine = Engine(trial.change, trial.execute, cores=CORES + 1 if backend is Backend.BUBBLEWRAP else 1)
    found = engine.outcome(commands)
    if not (options.check or options.setup) and any(map(_lacks_a_dependency, found.checks)):
        suggested = suggest(trial.folder)
        if suggested.setup:
            terminal.note("What the checks need is not installed, so the copy gets the set-up that its files suggest.")
            given = Namespace(check=suggested.checks, setup=suggested.setup)
            return _measure(trial, backend, given, terminal)
    return engine, commands, found


def _lacks_a_dependency(check: Check) -> bool:
    return _cannot_start(check) or (check.failed_before and not check.passed and bool(MISSING.search(check.output)))


def _cannot_start(check: Check) -> bool:
    return not check.passed and not check.tests and bool(check.start_error or NO_RUNNER.search(check.output))


class Terminal:
    """Results go to standard output, and all else to standard error."""

    def __init__(self, options: Namespace) -> None:
        self._options, self._shown = options, list[Block]()
        self._notes = Console(stderr=True, soft_wrap=True)
        self._results = self._notes if options.json or options.markdown else Console(soft_wrap=True)
        self.status = Status("", console=self._notes)

    def note(self, text: str, style: str = "dim") -> None:
        self._notes.print(Text("\n".join(map(partial(showing.CONTROL_CHARACTERS.sub, "�"), text.split("\n"))), style))

    def step(self, text: str) -> None:
        if self._notes.is_terminal:
            self.status.update(text)
            self.status.start()
        else:
            self.note(f"{text}…")

    def count(self, done: int, total: int) -> None:
        self.status.update(f"Taking the change apart: {done} of {total}")

    def show(self, *blocks: Block) -> None:
        self.status.stop()
        if self._results is not self._notes or not self._shown:  # beside a document, only the outcome is progress
            self._results.print(showing.for_terminal(blocks), end="")
        self._shown += blocks

    def finish(self, result: dict[str, object]) -> None:
        if self._options.json:
            print(json.dumps(result, indent=2))
        elif self._options.markdown:
            print(showing.as_markdown(self._shown), end="")


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("cybernetics prove", description=COMMANDS["prove"])
    parser.epilog = "The exit code is 0 for pass, 1 for review or fail, and 2 for a wrong call."
    add = parser.add_argument
    add("base", nargs="?", metavar="BASE", help="the branch or commit to compare with; by default the default branch")
    add("--head", metavar="REF", help="prove this commit, and not the working tree")
    add("--workspace", type=Path, default=Path(), metavar="DIR", help="the project's folder; by default this one")
    add(
        "--check",
        action="append",
        default=[],
        type=_command,
        metavar="CMD",
        help="a command that must pass; repeatable",
    )
    add("--setup", type=_command, metavar="CMD", help="a command that installs what the checks need, run in a copy")
    add("--require", choices=LEVELS[:-1], metavar="LEVEL", help="fail below this level: weak, self-tested or tested")
    add("--seconds", type=_seconds, metavar="N", help="the most time that the map may take; 0 makes none")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print the result as JSON")
    formats.add_argument("--markdown", action="store_true", help="print the result as Markdown")
    return parser


def _command(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("a command cannot be empty")
    return text


def _seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise ArgumentTypeError("it must be a number of seconds, 0 or more")
    return float(text)
