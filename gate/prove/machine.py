"""What checks need of a person's machine: its programs, its Python packages, and the caches of Go and Cargo."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gate.checks import with_go_cache
from gate.prove.repository import LOCAL_VARIABLES
from gate.sandbox import Backend, Site
from gate.sandbox.paths import real, within
from gate.sandbox.plan import editable_folders
from gate.suggestions import VENVS

ASK_PYTHON = "import site, sys; print(sys.executable, site.getuserbase(), sys.prefix, *sys.path[1:], sep='\\n')"


def equipped(site: Site, origins: Sequence[Path], start: Path, commands: Sequence[str]) -> Site:
    """Returns the site with what the commands need. They `start` in a folder of its workspace, a copy of `origins`."""
    if site.backend is Backend.NONE:  # nothing could be kept from them, and tests on a CI runner need its variables
        passed_over = (*LOCAL_VARIABLES, "TMPDIR", "TERM")
        site = replace(site, variables={name: os.environ[name] for name in os.environ if name not in passed_over})
    site = _with_python(site, origins, start, commands)
    if (start / "Cargo.toml").exists():
        cargo = os.environ.get("CARGO_HOME") or str(Path.home() / ".cargo")
        site = _with(site, [f"{cargo}/registry", f"{cargo}/git"], CARGO_HOME=cargo)
    if any(start.glob("*/go.mod")) or any((folder / "go.mod").exists() for folder in _around(start, site)):
        site = _with_go(site)
    return site


def _with_python(site: Site, origins: Sequence[Path], start: Path, commands: Sequence[str]) -> Site:
    """The project's own virtual environment leads the `PATH`, or else the active one. Imports lead to the copy."""
    copy = site.workspace
    own = [folder / name for folder in _around(start, site) for name in VENVS]
    venvs = _venvs([*own, Path(os.environ.get("VIRTUAL_ENV", "/"))])[:1]
    programs = [*(f"{venv}/bin" for venv in venvs), *os.get_exec_path()]
    answer = _ask("python3", "-c", ASK_PYTHON) if not venvs and any(start.rglob("*.py")) else []
    interpreter, user_base, *python = answer or ["", ""]
    shims = str(Path(shutil.which("python3") or "").parent)
    if interpreter and shims in programs and not (start / ".python-version").exists():
        programs.insert(programs.index(shims), str(Path(interpreter).parent))  # a version manager's shim is slow
    named = map(Path, re.findall(r"(/[^\s'\"]+)/bin/", " ".join(commands)))
    venvs += _venvs([*named, *(folder for name in VENVS for folder in start.glob(f"*/{name}"))])
    # A link in the copy may lead anywhere, if a commit or a set-up made it.
    bases = [real(venv / "bin/python").parent.parent for venv in venvs if not within(real(venv), site.private.parent)]

    hook = copy / ".git/python"
    hook.mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("redirecting.py"), hook / "sitecustomize.py")
    (hook / "origins").write_bytes(b"\0".join(map(bytes, origins)))
    packages = [*map(Path, python), *(each for venv in venvs for each in venv.glob("lib/python*/site-packages"))]
    imported = [str(hook), *os.environ.get("PYTHONPATH", "").split(":"), *editable_folders(packages, origins, copy)]
    programs, imported = (_towards(copy, origins, entries) for entries in (programs, imported))
    return _with(
        site,
        [*programs, *imported, *(path for path in python if not within(path, *origins)), *map(real, venvs), *bases],
        PATH=":".join(programs),
        PYTHONPATH=":".join(imported),
        PYTHONUSERBASE=user_base,
        # Installed packages keep the bytecode that they have, and gain none.
        PYTHONDONTWRITEBYTECODE="1",
        PYTHONPYCACHEPREFIX="",
    )


def _with_go(site: Site) -> Site:
    """Runs share one build cache, which begins as the person's."""
    if not (answer := _ask("go", "env", "GOCACHE", "GOMODCACHE", "GOFLAGS")):
        return site
    built, modules, flags = answer
    site = _with(site, [modules], GOMODCACHE=modules, GOFLAGS=flags)
    return with_go_cache(site, site.private.with_name("go-build"), Path(built) if built else None)


def _with(site: Site, readable: Iterable[str | Path], **variables: str) -> Site:
    """Returns the site with more variables and more to read, but never with the whole of the home folder."""
    paths = [path for path in map(Path, readable) if path.is_absolute() and not within(Path.home(), path)]
    return replace(site, variables={**site.variables, **variables}, read_paths=(*site.read_paths, *paths))


def _around(start: Path, site: Site) -> list[Path]:
    return [folder for folder in (start, *start.parents) if within(folder, site.workspace)]


def _venvs(folders: Iterable[Path]) -> list[Path]:
    return [folder for folder in folders if (folder / "pyvenv.cfg").exists()]


def _towards(copy: Path, origins: Sequence[Path], entries: Sequence[str]) -> list[str]:
    """Returns a search path in which the entries that lead into one of the origins lead into the copy."""
    inside = re.compile(rf"^({'|'.join(re.escape(str(origin)) for origin in origins)})(?![^/])")
    return [entry if within(entry, copy) else inside.sub(lambda _: str(copy), entry) for entry in entries if entry]


def _ask(*command: str) -> list[str]:
    """Returns the lines that one of the machine's programs prints, or none if it is missing."""
    if not shutil.which(command[0]):
        return []
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    return os.fsdecode(subprocess.run(command, cwd="/", env=variables, capture_output=True).stdout).splitlines()
