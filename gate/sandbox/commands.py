"""Runs one command: in a sandbox of its own, or in the one that lasts for an agent's run."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cybernetics.errors import Alive, Interrupted
from gate.removal import remove_tree
from gate.sandbox import views
from gate.sandbox.access import Access
from gate.sandbox.description import hosts_problem
from gate.sandbox.output import text_of
from gate.sandbox.paths import below
from gate.sandbox.plan import CannotStart, Plan, make_plan
from gate.sandbox.sandbox import KILLED, CommandResult, Sandbox
from gate.sandbox.site import Backend, Site

NO_ACCESS = Access()
NOW_REMOVED = "[{} could only be emptied, being a mount point. It is now removed, so run the rest again.]\n"

sandboxes: dict[str, Sandbox] = {}
"""The sandboxes that last for a run, by `Site.lasting`. Each is started by the first command that needs it."""


@contextmanager
def lasting(site: Site) -> Iterator[Site]:
    """Gives a site whose commands share /tmp and background processes until the block ends. Run them on one thread."""
    remove_tree(*site.private.glob("tmp-*"))  # left by a crash
    # A new name for each run, so that a worker which wakes after losing its round removes only its own /tmp.
    site = replace(site, lasting=secrets.token_hex(8))
    try:
        yield site
    finally:
        _end_lasting(site)
        if site.tmp:
            remove_tree(site.tmp)


def run_command(
    site: Site,
    command: str,
    *,
    timeout: float,
    alive: Alive,
    access: Access = NO_ACCESS,
    fresh_view: bool = False,
    replacing: views.Replacements | None = None,
    background: bool = False,
) -> CommandResult:
    """Runs `command` with bash. Raises `Interrupted`, with every process gone, once `alive` says false."""
    if not alive():
        raise Interrupted
    if site.backend is Backend.NONE and not (access.unsandboxed or site.shell_refusal):
        return CommandResult(None, "", start_error="There is no sandbox here, so a command needs approval to run.")
    if refusal := refusal_of(site, access, background=background):
        return CommandResult(None, "", start_error=refusal)
    site = site.resolved
    try:
        if not site.folder.is_dir():
            raise CannotStart(f"The workspace {site.workspace} does not exist.")
        site.prepare()
        if site.lasting and not fresh_view and not _runs_apart(site, access):
            result = _run_in_lasting(site, command, timeout, alive, background)
        else:
            with ExitStack() as stack:
                if fresh_view:
                    sandbox = _start_on_fresh_view(site, access, alive, stack, replacing or {})
                else:
                    unmount_layers(site)
                    sandbox = start(site, access, alive)
                result = stack.enter_context(closing(sandbox)).run(command, timeout)
        if not fresh_view and result.exit_code and (removed := _remove_emptied_layers(site)):
            if not site.lasting:  # a set-up, which has no agent to run it again
                return run_command(site, command, timeout=timeout, alive=alive, access=access)
            result = replace(result, output=result.output + NOW_REMOVED.format(", ".join(removed)))
    except (CannotStart, OSError, ValueError) as error:
        return CommandResult(None, "", start_error=text_of(str(error).encode(errors="replace")))
    if result.refused_hosts:
        site.on_refused_hosts(list(result.refused_hosts))
    return result


def refusal_of(site: Site, access: Access, *, background: bool) -> str:
    """Says why a command cannot run here even if `access` is granted. Empty if it can."""
    if site.shell_refusal:
        return site.shell_refusal
    # With no sandbox there is nothing to hold back a command that was granted the network.
    is_open = site.network or (access.network and site.backend is Backend.NONE)
    uses_proxy = site.hosts or site.public_hosts or access.hosts or access.network
    if uses_proxy and not is_open and (problem := hosts_problem(site.backend)):
        return problem
    if background and not site.lasting:
        return "Nothing can be left running here. Run it without background."
    if background and _runs_apart(site, access):
        return (
            "What is granted holds for one call, so it cannot be combined with background. "
            "Do the part that needs it first, or start and use the process within one command."
        )
    return ""


def _runs_apart(site: Site, access: Access) -> bool:
    """Whether a call needs a sandbox of its own, so that what it is granted ends with it."""
    return site.backend is not Backend.NONE and bool(replace(access, unsandboxed=False))


def start(site: Site, access: Access, alive: Alive) -> Sandbox:
    """Starts a sandbox on what the agent sees. Layers that it cannot mount become plain folders."""
    site.ensure_view(alive)
    layers = site.layers()
    if _can_mount_layers(site) and layers.holding():
        plan = make_plan(site, access, layers.top)
        with suppress(CannotStart):
            return Sandbox(plan, alive)
    layers.flatten()
    return Sandbox(make_plan(site, access, layers.top), alive)


def _can_mount_layers(site: Site) -> bool:
    """Whether overlays can be used. Not if a layer holds a hidden path, which could not be masked there."""
    hides_some = any(below(site.workspace / folder, site.hidden) for folder in site.layers().holding())
    return site.backend is Backend.BUBBLEWRAP and not hides_some


def _remove_emptied_layers(site: Site) -> list[str]:
    """Removes and returns the layered folders that `rm -r` could only empty, because they are mount points."""
    layers = site.layers()
    if not layers.emptied():
        return []
    unmount_layers(site)
    emptied = layers.emptied()  # again, now that no command can swap one for a link
    remove_tree(*(layers.top / folder for folder in emptied))
    return emptied


def _start_on_fresh_view(
    site: Site, access: Access, alive: Alive, stack: ExitStack, replacing: views.Replacements
) -> Sandbox:
    staging = stack.enter_context(views.temporary(site.private))
    if _can_mount_layers(site):
        # Trying is the probe: overlays depend on bubblewrap, the kernel and this folder's file system.
        with suppress(CannotStart, OSError):
            views.blank_caches(site.folder, staging / "layer", site.closed, alive)
            views.replace_files(staging / "layer", replacing, is_layer=True)
            plan = make_plan(site, access, site.folder, staging / "layer")
            return Sandbox(replace(plan, beneath=_beneath(plan, staging / "mask")), alive)
    views.copy(site.folder, staging / "workspace", site.closed, alive)
    site.layers(staging / "workspace").flatten()
    views.replace_files(staging / "workspace", replacing, is_layer=False)
    return Sandbox(make_plan(site, access, staging / "workspace"), alive)


def _beneath(plan: Plan, mask: Path) -> tuple[Path, ...]:
    """The frozen folders of a fresh view. The workspace, under a mask, stands in for those that are not ready."""
    layers = plan.site.layers(plan.content)
    lowers = {folder: lower for folder, lower in plan.lowers.items() if folder in layers.ignored}
    frozen = tuple(lower for lower in lowers.values() if lower != layers.workspace)
    if unfrozen := [folder for folder, lower in lowers.items() if lower == layers.workspace]:
        views.blank_all_but(layers.workspace, mask, unfrozen)
        return (layers.workspace, mask, *frozen)
    return frozen


def _run_in_lasting(site: Site, command: str, timeout: float, alive: Alive, background: bool) -> CommandResult:
    news = ""
    if sandbox := sandboxes.get(site.lasting):
        sandbox.alive = alive
        sandbox.inspect()
        if because := sandbox.ended_because:
            news = f"[This is a new sandbox. Background processes were killed earlier, because {because}.]\n"
            _end_lasting(site)
    if site.attachments:
        site.attachments.mkdir(parents=True, exist_ok=True)  # or files that arrive during the run would not show
    sandbox = sandboxes[site.lasting] = sandboxes.get(site.lasting) or start(site, NO_ACCESS, alive)
    result = sandbox.run(command, timeout, background=background, may_linger=True)
    if result.exit_code == KILLED and sandbox.ended_because:
        _end_lasting(site)
        result = replace(result, output=f"{result.output}[Background processes are gone too. Files are kept.]\n")
    return replace(result, output=news + result.output)


def _end_lasting(site: Site) -> None:
    if sandbox := sandboxes.pop(site.lasting, None):
        sandbox.close()


def unmount_layers(site: Site) -> None:
    """Ends the run's sandbox on a copy with layers, before they are changed or mounted a second time.

    An overlay does not see what is written under it from outside, and a command could swap a folder for a link.
    """
    sandbox, folders = sandboxes.get(site.lasting), site.layers().ignored
    if not (sandbox and folders):
        return
    if sandbox.background_seconds:  # it stays listed, so that the next command tells the agent
        sandbox.end(f"{', '.join(folders)} had to be mounted anew")
    else:
        _end_lasting(site)
