"""A change in a person's repository, copied to where its checks can run."""

import os
import re
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cybernetics.errors import Alive, Invalid
from gate.checks import run_check
from gate.proof.change import Change
from gate.proof.engine import Command
from gate.proof.harness import Files
from gate.proof.running import Run
from gate.prove import copying
from gate.prove.machine import equipped
from gate.prove.repository import Repository
from gate.sandbox import Access, Backend, Caps, CommandResult, Mode, Site, run_command, views
from gate.snapshots import Store
from gate.snapshots.layers import is_under

LONGEST_SECONDS = 3600
MEMORY_VARIABLE = "CYBERNETICS_SANDBOX_MEMORY_MB"


class Trial:
    """Holds the work in a copy under `scratch`. The change is what lies in `workspace`, and paths start there."""

    def __init__(self, workspace: Path, base: str | None, head: str | None, scratch: Path, alive: Alive) -> None:
        self._scratch, self._alive = scratch, alive
        self._repository = repository = Repository(workspace, scratch)
        self._under = workspace.relative_to(repository.top)
        self._head = repository.commit(head or "HEAD")
        name = base or repository.default_branch()
        commit = repository.merge_base(name, self._head)
        self.compares = f"{head or 'the working tree'} with {name} ({commit[:9]})"

        self._origins, self._copy = [repository.top], scratch / "copy"
        self._installed = copying.copy_project(repository.top, self._copy, repository.tracked())
        untracked = dict.fromkeys(path for path in repository.untracked() if not is_under(path, self._installed))
        if head:
            views.replace_files(self._copy, {**untracked, **repository.differing(self._head)}, is_layer=False)
        repository.lend_history(self._copy, self._head)

        differing = repository.differing(commit, head and self._head)
        on_base = self._inside(differing if head else {**untracked, **differing})
        self.changes_outside = len(differing) - len(self._inside(differing))
        self.moved_submodules = repository.moved_submodules(commit, head and self._head)
        self.store = Store(scratch / "store", attached=self.folder)
        self.work = self.store.snapshot(self.folder, include=on_base)
        contents = {path: file and (file[0], file[1]()) for path, file in on_base.items()}
        self.base = self.store.with_files(self.work, contents)
        self.change = Change.between(self.store, self.base, self.work, self.folder, None, as_commit=False)

    @property
    def folder(self) -> Path:
        """The workspace in the copy."""
        return self._copy / self._under

    def borrow_installed(self, backend: Backend, commands: Sequence[str]) -> None:
        """Makes ready to run these commands on what is installed."""
        source = self._origins[-1]
        copying.link_installed(source, self._copy, self._installed)
        homes = {re.sub(r"(?<=node_modules)/.*", "", path) for path in self._installed}
        # A set-up may leave links to anywhere, so only those that the person made are followed.
        shared = [(source / path).resolve() for path in homes] if source == self._repository.top else [source]
        self._equip(backend, commands, shared)

    def set_up(self, backend: Backend, command: str) -> CommandResult:
        """Runs a set-up in the copy, with the network. What it leaves there is what is installed from then on."""
        for path in self._installed:
            (self._copy / path).unlink(missing_ok=True)
        copying.copy_installed(self._repository.top, self._copy, self._installed)
        self._equip(backend, [command], [])
        site, access = replace(self._site, mode=Mode.WRITE, network=True), Access(unsandboxed=backend is Backend.NONE)
        result = run_command(site, self._placed(command), timeout=LONGEST_SECONDS, alive=self._alive, access=access)
        self._origins.append(self._copy)
        self._copy = self._scratch / "set-up"
        self._installed = copying.copy_project(self._origins[-1], self._copy, self._repository.tracked())
        self._repository.lend_history(self._copy, self._head)
        return result

    def execute(self, command: Command, files: Files) -> Run:
        """Runs a check on a throwaway view of the copy. Any number of threads may."""
        return run_check(
            replace(self._site, private=self._scratch / f"run-{secrets.token_hex(4)}"),
            self._placed(command.text),
            timeout=LONGEST_SECONDS,
            alive=self._alive,
            access=Access(unsandboxed=self._site.backend is Backend.NONE),
            haste=command.haste,
            replacing={str(self._under / path): file for path, file in files.items()},
        )

    def _equip(self, backend: Backend, commands: Sequence[str], shared: Sequence[Path]) -> None:
        memory = os.environ.get(MEMORY_VARIABLE) or "8192"
        if not memory.isdecimal():
            raise Invalid(f"{MEMORY_VARIABLE} must be a whole number, and is {memory!r}.")
        site = Site(
            workspace=self._copy,
            folder=self._copy,
            private=self._scratch / "private",
            mode=Mode.THROWAWAY,
            backend=backend,
            roots=(Path("/"),),
            read_paths=tuple(shared),
            caps=Caps(memory_mb=int(memory)),
        )
        self._site = equipped(site, self._origins, self.folder, commands)

    def _placed(self, command: str) -> str:
        """Returns the command such that it starts in the workspace, and means the copy where it names the checkout."""
        top = os.path.relpath(".", self._under)
        command = re.sub(rf"(?<![\w.-]){re.escape(str(self._repository.top))}(?![\w.-])", top, command)
        return f"cd ./{shlex.quote(str(self._under))}\n{command}" if self._under.parts else command

    def _inside(self, files: views.Replacements) -> views.Replacements:
        inside = (path for path in files if self._under in Path(path).parents)
        return {str(Path(path).relative_to(self._under)): files[path] for path in inside}
