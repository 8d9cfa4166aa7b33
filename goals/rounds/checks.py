"""The commands that the controller runs itself: the board's set-up command, and the checks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cybernetics.config import settings_of
from cybernetics.jobs.connections import release_connection
from gate.sandbox import Access, Backend, CommandResult, Mode, Site, run_command
from gate.tools import ToolError
from gate.workspace import environment_of
from goals.control.results import Check
from goals.demo import script
from goals.rounds.context import RoundContext, RoundFailed

SETUP_SECONDS = 1800


def set_up(context: RoundContext, *, afresh: bool) -> None:
    """Once for a goal or a copy (`afresh`), and again if an admin has changed the command since."""
    environment = environment_of(context.board)
    command = environment.setup_command
    if not command or context.round.so_far.set_up or (command == context.goal.set_up_with and not afresh):
        return
    site = replace(context.site("setup", Mode.WRITE), public_hosts=environment.setup_network)
    result = _run(context, site, command, "set-up", SETUP_SECONDS)
    if result.exit_code != 0:
        outcome = "timed out" if result.timed_out else f"failed with exit code {result.exit_code}"
        raise RoundFailed(f"The board's set-up command {outcome}.\n{result.output[-2000:]}")
    with context.lease.writing():
        context.save_goal(set_up_with=command)
        context.note_progress(set_up=True)


def run_checks(context: RoundContext, phase: str, done: list[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    """Runs those that are not `done`, each on a view of its own, and gives the results so far after each."""
    for command in context.check_commands:
        if any(check["command"] == command for check in done):
            continue
        context.lease.before_step()
        seconds = settings_of(context.board.organisation_id).check_timeout_seconds
        result = _run(context, context.site("checks", Mode.THROWAWAY), command, f"{phase}/{len(done)}", seconds)
        check = Check.model_validate(
            {
                "command": command,
                "pass": result.exit_code == 0,
                "exitCode": result.exit_code,
                "output": result.output,
                "timedOut": result.timed_out,
                "startError": result.start_error,
            }
        )
        done = [*done, check.model_dump()]
        yield done


def _run(context: RoundContext, site: Site, command: str, call: str, seconds: float) -> CommandResult:
    access = Access(unsandboxed=site.backend is Backend.NONE)
    try:
        if access and not (context.board.is_demo and command == script.CHECK and not site.variables):
            reason = "This server has no sandbox, so the command would run as the server's own user."
            context.obtain(access, call=call, agent="controller", tool="bash", args={"command": command}, reason=reason)
    except ToolError as refusal:
        raise RoundFailed(f"`{command}` could not start. {refusal}") from None
    release_connection()
    fresh_view = site.mode is Mode.THROWAWAY
    result = run_command(
        site, command, timeout=seconds, alive=context.lease.alive, access=access, fresh_view=fresh_view
    )
    if result.exit_code is None and not result.timed_out:
        # The sandbox is at fault, and no round of work would mend that.
        raise RoundFailed(f"`{command}` could not start. {result.start_error}")
    return result
