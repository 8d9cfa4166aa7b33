"""The verifier's tool for running a command on the files as they were before the work."""

from cybernetics.errors import Alive
from gate.proof.change import Change
from gate.sandbox import Access, Backend, Site, run_command
from gate.snapshots import Snapshot
from gate.tools.base import Arguments, BuiltinTool, CommandText, ToolError
from goals.rounds.context import RoundContext


class Command(Arguments):
    command: CommandText


class BashOnBase(BuiltinTool[Command]):
    name = "bash_on_base"
    description = "Run a command on a new view of the workspace as it was before the goal's work. ~ is shared."
    changes = True
    arguments = Command

    def __init__(self, context: RoundContext) -> None:
        super().__init__()
        self.context = context

    def requires(self, parsed: Command, site: Site) -> Access:
        return Access(unsandboxed=site.backend is Backend.NONE)

    def perform(self, parsed: Command, site: Site, access: Access, alive: Alive) -> str:
        round, kept = self.context.round, self.context.goal.ignored_harness
        if not (round.base and round.after):
            raise ToolError("This goal has no snapshot of the files as they were.")
        base, work, installed = Snapshot.parse(round.base), Snapshot.parse(round.after), kept and Snapshot.parse(kept)
        undone = Change.between(self.context.store, base, work, round.folder, installed or None, as_commit=False).undone
        files = {path: (file.mode, file.read) if file and file.read else None for path, file in undone.items()}
        limit = self.context.settings.check_timeout_seconds
        ran = run_command(
            site, parsed.command, timeout=limit, alive=alive, access=access, fresh_view=True, replacing=files
        )
        ending = "Timed out" if ran.timed_out else ran.start_error or f"Exit code {ran.exit_code}"
        return f"{ran.output.rstrip()}\n[{ending}]"
