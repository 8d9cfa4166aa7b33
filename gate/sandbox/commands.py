from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cybernetics.errors import Interrupted
from gate.sandbox import bubblewrap, supervised, views
from gate.sandbox.access import Access
from gate.sandbox.output import Output, storable
from gate.sandbox.plan import CannotStart, make_plan
from gate.sandbox.process import execute
from gate.sandbox.site import Backend, Site

NO_ACCESS = Access()
SHELL_ERRORS = {126: "A program could not be executed", 127: "A program was not found"}


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None  # None if it timed out or never ran
    output: str
    timed_out: bool = False
    start_error: str = ""  # the sandbox could not start it, or the shell said 126 or 127


def run_command(
    site: Site,
    command: str,
    *,
    timeout: float,
    alive: Callable[[], bool],
    access: Access = NO_ACCESS,
    fresh_view: bool = False,
) -> CommandResult:
    """Runs `command` with bash. Raises `Interrupted`, with every process gone, once `alive` says false."""
    if not alive():
        raise Interrupted
    if site.shell_refusal:
        return CommandResult(None, "", start_error=site.shell_refusal)
    if site.backend is Backend.NONE and not access.unsandboxed:
        return CommandResult(None, "", start_error="There is no sandbox here, so a command needs approval to run.")
    site = site.resolved

    def run_on(content: Path, layer: Path | None = None) -> CommandResult:
        plan = make_plan(site, command, access, content, layer)
        backend = bubblewrap if site.backend is Backend.BUBBLEWRAP else supervised
        output = Output(site.outputs)
        return _result(execute(backend.launch(plan), output, timeout, alive), output.text())

    try:
        if not site.folder.is_dir():
            raise CannotStart(f"The workspace {site.workspace} does not exist.")
        site.prepare()
        if not fresh_view:
            site.ensure_view(alive)
            return run_on(site.content())
        with views.temporary(site.private) as staging:
            if site.backend is Backend.BUBBLEWRAP:
                # Trying is the probe: overlays depend on bubblewrap, the kernel and this folder's file system.
                with suppress(CannotStart, OSError):
                    views.blank_caches(site.folder, staging / "layer", (*site.hidden, site.private), alive)
                    return run_on(site.folder, staging / "layer")
            site.copy_to(staging / "workspace", alive)
            return run_on(staging / "workspace")
    except (CannotStart, OSError, ValueError) as error:
        return CommandResult(None, "", start_error=storable(str(error).encode(errors="replace")))


def _result(exit_code: int | None, output: str) -> CommandResult:
    if exit_code in SHELL_ERRORS:
        last_line = output.strip().rpartition("\n")[2][-300:]
        return CommandResult(exit_code, output, start_error=f"{SHELL_ERRORS[exit_code]}: {last_line}".rstrip(": "))
    return CommandResult(exit_code, output, timed_out=exit_code is None)
