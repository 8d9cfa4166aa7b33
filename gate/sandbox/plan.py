"""What one sandbox may reach, worked out once for every backend."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from gate.sandbox.access import Access
from gate.sandbox.checkouts import Checkout, checkout_of
from gate.sandbox.hosts import through_machines_proxy
from gate.sandbox.machine import machine_settings
from gate.sandbox.paths import outermost, real, within
from gate.sandbox.site import SHORT_SCRATCH, Backend, Mode, Site
from gate.sandbox.toolchains import SYSTEM_PATH, toolchains
from gate.snapshots.disk import read_start


class CannotStart(Exception):
    """The command was not run. The message says why."""


@dataclass(frozen=True)
class Plan:
    site: Site
    content: Path  # the folder that stands for the workspace
    readable: tuple[Path, ...]  # beside the site's own folders
    writable: tuple[Path, ...]
    links: Mapping[Path, Path]
    variables: Mapping[str, str]
    checkout: Checkout
    public_hosts: bool  # the proxy reaches every public host
    hosts: tuple[str, ...]
    layer: Path | None  # if set, `content` is seen through an overlay with this on top
    lowers: Mapping[str, Path]  # by layered folder of `content`, the tree that has what lies beneath it
    overlay_work: Path  # for the kernel's use
    beneath: tuple[Path, ...] = ()  # what the overlay that has `layer` on top has under `content`, lowest first

    @property
    def writes_workspace(self) -> bool:
        return self.site.mode is not Mode.READ_ONLY or self.content != self.site.folder or self.layer is not None


def bash() -> str:
    found = shutil.which("bash", path=os.pathsep.join(SYSTEM_PATH)) or shutil.which("bash")
    if not found:
        raise CannotStart("bash is not installed on the server.")
    return str(real(found))


def make_plan(site: Site, access: Access, content: Path, layer: Path | None = None) -> Plan:
    if access.write_paths and site.mode is not Mode.WRITE:
        raise CannotStart("Nothing outside the scratch folder can be made writable here.")
    tools, machine = toolchains(site), machine_settings()
    routing = through_machines_proxy() if site.network or site.backend is Backend.NONE else {}
    trusted = [path for path in machine.paths if not within(path, site.workspace, *site.hidden)]
    writable = outermost([*site.caches, *_granted(site, access.write_paths)])
    shared = [*site.read_paths, *site.read_only_caches, *_granted(site, access.read_paths)]
    readable = outermost([*tools.paths, *trusted, *shared])
    layers = site.layers(content)
    is_measuring = (content != site.folder or layer is not None) and not site.before_work
    return Plan(
        site=site,
        content=content,
        readable=tuple(path for path in readable if not within(path, *writable)),
        writable=tuple(writable),
        links=tools.links,
        variables=_variables(site, content, {**tools.variables, **machine.variables, **routing}),
        checkout=checkout_of(site),
        public_hosts=site.public_hosts or access.network,
        hosts=(*site.hosts, *access.hosts),
        layer=layer,
        lowers={folder: layers.lower(folder, wait=is_measuring) for folder in layers.holding()},
        overlay_work=site.private / f"tmp-overlay-{secrets.token_hex(4)}",
    )


def _granted(site: Site, paths: tuple[str, ...]) -> list[Path]:
    for path in paths:
        if str(real(path)) != path or not site.may_ask_for(path):
            raise CannotStart(f"{path} has become a link, or is not a path that can be granted.")
    return [Path(path) for path in paths if Path(path).exists() and not within(path, site.workspace)]


def _variables(site: Site, content: Path, machine: Mapping[str, str]) -> dict[str, str]:
    """A command's variables: our defaults, then those of the machine, then the site's own."""
    variables = {
        "HOME": str(site.scratch),
        "GRADLE_USER_HOME": str(site.scratch / ".gradle"),
        "TMPDIR": str(SHORT_SCRATCH if site.backend is Backend.BUBBLEWRAP else site.scratch),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "NO_COLOR": "1",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
    }
    if site.backend is not Backend.NONE:
        # git distrusts another user's repository for the programs that it may name. In here they are confined.
        variables |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    if site.backend is Backend.BUBBLEWRAP:
        return {**variables, **machine, **site.variables}

    # Nothing is mounted, so whatever leads into the workspace has to be pointed at `content`.
    if site.mode is Mode.THROWAWAY and any(content.glob("*/pyvenv.cfg")):
        # A copied virtual environment still imports from the real workspace, whose caches were not left out.
        variables["PYTHONPYCACHEPREFIX"] = str(content / "__pycache__")
    if folders := editable_folders(content.glob("*/lib/python*/site-packages"), [site.folder, site.workspace], content):
        variables["PYTHONPATH"] = os.pathsep.join(folders)
    variables |= machine
    inside = re.compile(rf"(?<![^:]){re.escape(str(site.workspace))}(?![^/:])")
    for name, value in site.variables.items():
        variables[name] = inside.sub(lambda _: str(content), value) if name.endswith("PATH") else value
    return variables


def editable_folders(packages: Iterable[Path], made_in: Iterable[Path], content: Path) -> list[str]:
    """Returns where `content` has what `pip install -e` put into these folders of `packages`.

    Such an install names the folder that it was `made_in`, so with nothing mounted it would import other files.
    """
    origins = "|".join(re.escape(str(folder)) for folder in made_in)
    folders = []
    for installed, pattern in product(packages, ("*.pth", "__editable__*_finder.py")):
        for file in installed.glob(pattern):
            text = os.fsdecode(read_start(None, str(file)))
            for inside in re.findall(rf"(?:{origins})(/[^'\n]*|$)", text, re.MULTILINE):
                path = Path(f"{content}{inside}")
                folders.append(str(path if file.suffix == ".pth" else path.parent))  # a finder names each package
    return list(dict.fromkeys(folders))
