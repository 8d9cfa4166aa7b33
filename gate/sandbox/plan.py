"""What one command may reach, worked out once for every backend."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gate.sandbox.access import Access
from gate.sandbox.paths import outermost, real, within
from gate.sandbox.site import Backend, Mode, Site
from gate.sandbox.toolchains import SYSTEM_PATH, toolchains


class CannotStart(Exception):
    """The command was not run. The message says why."""


@dataclass(frozen=True)
class Plan:
    site: Site
    argv: tuple[str, ...]
    content: Path  # the folder that stands for the workspace
    readable: tuple[Path, ...]  # beside the site's own folders
    writable: tuple[Path, ...]
    links: Mapping[Path, Path]
    variables: Mapping[str, str]
    network: bool
    layer: Path | None  # if set, `content` is seen through an overlay with this on top

    @property
    def writes_workspace(self) -> bool:
        return self.site.mode is not Mode.READ_ONLY or self.content != self.site.folder or self.layer is not None


def bash() -> str:
    found = shutil.which("bash", path=os.pathsep.join(SYSTEM_PATH)) or shutil.which("bash")
    if not found:
        raise CannotStart("bash is not installed on the server.")
    return str(real(found))


def make_plan(site: Site, command: str, access: Access, content: Path, layer: Path | None = None) -> Plan:
    if access.write_paths and site.mode is not Mode.WRITE:
        raise CannotStart("Nothing outside the scratch folder can be made writable here.")
    tools = toolchains(site)
    writable = outermost(_granted(site, access.write_paths))
    readable = outermost([*tools.paths, *site.read_paths, *_granted(site, access.read_paths)])
    return Plan(
        site=site,
        argv=(bash(), "-c", command),
        content=content,
        readable=tuple(path for path in readable if not within(path, *writable)),
        writable=tuple(writable),
        links=tools.links,
        variables={**_variables(site, content), **tools.variables, **site.variables},
        network=site.network or access.network,
        layer=layer,
    )


def _granted(site: Site, paths: tuple[str, ...]) -> list[Path]:
    for path in paths:
        if str(real(path)) != path or not site.may_ask_for(path):
            raise CannotStart(f"{path} has become a link, or is not a path that can be granted.")
    return [Path(path) for path in paths if Path(path).exists() and not within(path, site.workspace)]


def _variables(site: Site, content: Path) -> dict[str, str]:
    variables = {
        "HOME": str(site.scratch),
        "TMPDIR": str(site.scratch),
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "NO_COLOR": "1",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_OPTIONAL_LOCKS": "0",
    }
    if site.backend is not Backend.BUBBLEWRAP and site.mode is Mode.THROWAWAY and any(content.glob("*/pyvenv.cfg")):
        # A copied virtual environment still imports from the real workspace, whose caches were not left out.
        variables["PYTHONPYCACHEPREFIX"] = str(content / "__pycache__")
    return variables
