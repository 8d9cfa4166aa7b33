"""bash."""

from pydantic import Field

from gate.sandbox import Access, Backend, Site, run_command
from gate.tools.base import Alive, Arguments, BuiltinTool, CommandText, PathText, ToolError
from gate.tools.places import locate, to_read, to_write

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600


class BashArguments(Arguments):
    command: CommandText
    timeout: float = Field(default=DEFAULT_SECONDS, gt=0, description=f"Seconds, default {DEFAULT_SECONDS}")
    network: bool = False
    read_paths: list[PathText] = Field(default=[], max_length=20)
    write_paths: list[PathText] = Field(default=[], max_length=20)
    reason: str = Field(default="", max_length=2000)


class Bash(BuiltinTool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a new shell in the workspace. Background processes end with it. Keep temporary files in "
        "$TMPDIR. For the network or paths outside the workspace, ask a person: set network, readPaths or "
        "writePaths, and a reason."
    )
    changes = True
    arguments = BashArguments

    def requires(self, parsed: BashArguments, site: Site) -> Access:
        if site.shell_refusal:
            raise ToolError(site.shell_refusal)
        needed = Access(network=parsed.network and not site.network, unsandboxed=site.backend is Backend.NONE)
        for text in parsed.read_paths:
            needed |= to_read(site, locate(site, text))
        for text in parsed.write_paths:
            path = locate(site, text)
            if to_write(site, path):
                # Only what exists can be granted, so making a file means asking for its folder.
                needed |= to_write(site, next(step for step in (path, *path.parents) if step.exists()))
        return needed

    def perform(self, parsed: BashArguments, site: Site, access: Access, alive: Alive) -> str:
        needed = self.requires(parsed, site)
        if not access.covers(needed):
            raise ToolError(f"This call has no approval to {needed.describe()}.")
        timeout = min(parsed.timeout, MAX_SECONDS)
        result = run_command(site, parsed.command, timeout=timeout, alive=alive, access=needed)
        if result.timed_out:
            status = f"[Timed out after {timeout:g} seconds, and was stopped.]"
        elif result.exit_code is None:
            raise ToolError(result.start_error)
        else:
            status = f"[Exit code {result.exit_code}]"
        return f"{result.output.rstrip()}\n{status}".lstrip("\n")
