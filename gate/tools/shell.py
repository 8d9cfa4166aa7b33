"""bash."""

import json
import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field

from cybernetics.errors import Alive
from gate.sandbox import Access, Backend, CommandResult, Site, run_command
from gate.sandbox.commands import refusal_of, sandboxes
from gate.sandbox.hosts import covers, valid_host
from gate.tools.base import Arguments, BuiltinTool, CommandText, PathText, ToolError, require_approval
from gate.tools.places import locate, to_read, to_write

DEFAULT_SECONDS = 120
MAX_SECONDS = 3600


class BashArguments(Arguments):
    command: CommandText
    timeout: float = Field(
        default=DEFAULT_SECONDS, gt=0, description=f"Seconds, default {DEFAULT_SECONDS}, at most {MAX_SECONDS}"
    )
    background: bool = Field(default=False, description="Return at once and leave it running, as for a server")
    hosts: list[Annotated[str, AfterValidator(valid_host)]] = Field(
        default=[], max_length=20, description="Each is name, *.name or name:port"
    )
    network: bool = False
    read_paths: list[PathText] = Field(default=[], max_length=20)
    write_paths: list[PathText] = Field(default=[], max_length=20)
    reason: str = Field(default="", max_length=2000)


class Bash(BuiltinTool[BashArguments]):
    name = "bash"
    description = (
        "Run a command in a new shell in the workspace. To reach beyond the sandbox, ask a person: set hosts, "
        "network (any public host; prefer hosts), readPaths or writePaths, and a reason."
    )
    changes = True
    arguments = BashArguments

    def requires(self, parsed: BashArguments, site: Site) -> Access:
        needed = Access(network=parsed.network and not site.network, unsandboxed=site.backend is Backend.NONE)
        if not (site.network or parsed.network):
            needed |= Access(hosts=tuple(host for host in parsed.hosts if not covers(site.hosts, host)))
        for text in parsed.read_paths:
            needed |= to_read(site, locate(site, text))
        for text in parsed.write_paths:
            path = locate(site, text)
            if to_write(site, path):
                # Only what exists can be granted, so making a file means asking for its folder.
                needed |= to_write(site, next(step for step in (path, *path.parents) if step.exists()))
        if refusal := refusal_of(site, needed, background=parsed.background):
            raise ToolError(refusal)
        return needed

    def perform(self, parsed: BashArguments, site: Site, access: Access, alive: Alive) -> str:
        needed = self.requires(parsed, site)
        require_approval(needed, access)
        timeout = min(parsed.timeout, MAX_SECONDS)
        result = run_command(
            site, parsed.command, timeout=timeout, alive=alive, access=needed, background=parsed.background
        )
        if result.exit_code is None and result.start_error:
            raise ToolError(result.start_error)
        return "\n".join([result.output.rstrip(), *_notes(parsed, site, result, timeout)]).lstrip("\n")


def _notes(parsed: BashArguments, site: Site, result: CommandResult, timeout: float) -> Iterator[str]:
    sandbox = sandboxes.get(site.lasting)
    if result.refused_hosts:
        yield f"[To ask for them, call again with hosts: {json.dumps(result.refused_hosts)} and a reason.]"
    if parsed.timeout > timeout and not parsed.background:
        yield f"[The timeout was lowered to the maximum, {MAX_SECONDS} seconds. For longer work, use background.]"
    if left := result.background:
        yield (
            f"[{'Started' if parsed.background else 'It left processes running'} in the background, until your run "
            f"ends. Output goes to {left.log} for read or grep. To stop it: kill -- -{left.group}]"
        )
    elif sandbox and sandbox.background_seconds and re.search(r"\bsleep\b", parsed.command):
        # The time makes each result differ, so an agent that waits for its job is not taken to go in circles.
        yield f"[A job in the background is still running, after {sandbox.background_seconds:.2f} seconds.]"
    if result.timed_out:
        yield f"[Timed out after {timeout:g} seconds, and was stopped.]"
    elif result.exit_code is not None:
        yield f"[Exit code {result.exit_code}]"
