from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from django.utils.functional import cached_property

from cybernetics.errors import Alive
from cybernetics.masking import Masker
from gate.removal import remove_tree
from gate.sandbox import views
from gate.sandbox.caps import Caps
from gate.sandbox.hosts import PROXY_AT
from gate.sandbox.machine import machine_settings
from gate.sandbox.paths import AnyPath, below, real, trace, within
from gate.snapshots.layers import Layers

TMP = Path("/tmp")
# The scratch folder's second name under bubblewrap. Programs make sockets in TMPDIR, whose paths must be short.
SHORT_SCRATCH = Path("/sandbox-scratch")


class Backend(StrEnum):
    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    NONE = "none"


class Mode(StrEnum):
    WRITE = "write"
    READ_ONLY = "read-only"
    THROWAWAY = "throwaway"


def _is_kernel(path: AnyPath) -> bool:
    """Whether sharing `path` would share the host's devices, or the server's environment through /proc."""
    return str(path) == "/" or within(path, "/proc", "/sys", "/dev")


@dataclass(frozen=True)
class Site:
    """Where one agent run, or the checks, work. Building one touches no file."""

    workspace: Path  # the path that agents see
    folder: Path  # what is really there: the workspace itself, or an isolated copy
    private: Path  # this site's alone: scratch, full outputs and the throwaway view
    mode: Mode
    backend: Backend
    hidden: tuple[Path, ...] = ()  # never reachable, never askable
    roots: tuple[Path, ...] = ()  # paths under these may be asked for
    read_paths: tuple[Path, ...] = ()
    caches: tuple[Path, ...] = ()  # folders that commands may write, and that outlast the site
    read_only_caches: tuple[Path, ...] = ()  # like `caches`, they show through the hidden data directory
    attachments: Path | None = None  # a read-only folder that shows through the hidden data directory
    variables: Mapping[str, str] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)  # for what commands print and tools read, before it is cut
    network: bool = False  # all of it, this machine included
    hosts: tuple[str, ...] = ()  # reached through the proxy
    public_hosts: bool = False  # the proxy reaches every public host
    listens_at: tuple[str, ...] = (PROXY_AT,)  # where the server listens on the sandbox's own loopback
    on_refused_hosts: Callable[[list[str]], None] = lambda hosts: None  # called on the thread that runs the command
    before_work: bool = False  # no agent has worked yet, so a view need not wait for the copy's frozen folders
    shell_refusal: str = ""
    caps: Caps = field(default_factory=Caps.configured)
    lasting: str = ""  # names the run, and is set by `lasting()`; without it each command has a sandbox of its own

    @cached_property
    def scratch(self) -> Path:
        return self.private / "scratch"

    @cached_property
    def outputs(self) -> Path:
        return self.private / "outputs"

    @cached_property
    def handouts(self) -> tuple[Path, ...]:
        """The site's own read-only folders."""
        return (self.outputs, self.attachments) if self.attachments else (self.outputs,)

    @cached_property
    def closed(self) -> tuple[Path, ...]:
        """What is left out of every folder that is shared with a command, or copied for it."""
        return (*self.hidden, self.private)

    @cached_property
    def view(self) -> Path:
        return self.private / "view"

    @cached_property
    def tmp(self) -> Path | None:
        """The folder that commands see as /tmp, where it outlasts one command."""
        return self.private / f"tmp-{self.lasting}" if self.lasting and self.backend is Backend.BUBBLEWRAP else None

    @cached_property
    def writable_folders(self) -> tuple[Path, ...]:
        """The site's own folders, which can be written in every mode."""
        return (self.scratch, self.tmp) if self.tmp else (self.scratch,)

    @cached_property
    def resolved(self) -> "Site":
        """This site with no links in its paths, so that they can be compared."""
        site = replace(
            self,
            workspace=real(self.workspace),
            folder=real(self.folder),
            private=real(self.private),
            hidden=tuple(map(real, self.hidden)),
            roots=tuple(map(real, self.roots)),
        )
        return replace(site, read_paths=tuple(real(path) for path in self.read_paths if site._may_share(path)))

    def _may_share(self, path: Path) -> bool:
        target = real(path)
        if not target.exists() or _is_kernel(target) or within(target, *self.hidden):
            return False
        # An agent can turn a path in its workspace into a link to anywhere.
        if any(within(step, self.workspace, self.folder) for step in trace(path)):
            return False
        return target == path or within(target, *self.roots)

    def without_secrets(self) -> "Site":
        plain = {name: value for name, value in self.variables.items() if self.masker.clean(value) == value}
        return replace(self, variables=plain)

    def for_outsiders(self) -> "Site":
        """This site for code by someone without write access: no secrets, attachments or ports of this machine."""
        return replace(self.without_secrets(), attachments=None, network=False)

    def hides(self, path: AnyPath) -> bool:
        """Whether `path` is hidden. The site's own folders show through the hidden ones around them."""
        for own in (*self.writable_folders, *self.handouts, self.workspace):
            if within(path, own):
                return within(path, *below(own, self.hidden))
        return within(path, *self.closed)

    def may_ask_for(self, path: AnyPath) -> bool:
        return within(path, *self.roots) and not self.hides(path) and not _is_kernel(path)

    def prepare(self) -> None:
        is_new = not self.scratch.exists()
        for folder in (*self.writable_folders, self.outputs):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Only now, since later the folder may hold an agent's links.
        for name, text in machine_settings().files.items() if is_new else ():
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_text(text, encoding="utf-8")

    def content(self) -> Path:
        """The folder that holds what the agent sees in its workspace now."""
        return self.view if self.mode is Mode.THROWAWAY and self.view.exists() else self.folder

    @cached_property
    def _layers(self) -> Layers:
        return Layers.of(self.folder)

    def layers(self, content: Path | None = None) -> Layers:
        """The layered folders of `content`, which is the site's folder or a view of it."""
        return replace(self._layers, top=content or self.content())

    def ensure_view(self, alive: Alive) -> None:
        if self.mode is Mode.THROWAWAY and not self.view.exists():
            self.prepare()
            views.copy(self.folder, self.view, self.closed, alive)

    def discard_view(self) -> None:
        # The pattern also takes the half-made views that a killed worker left.
        remove_tree(*self.private.glob("view*"))
