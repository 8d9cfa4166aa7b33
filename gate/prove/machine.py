"""What checks need of a person's machine: its programs, its Python packages, and the caches of Go and Cargo."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gate.prove.repository import LOCAL_VARIABLES
from gate.sandbox import Backend, Site
from gate.sandbox.paths import real, within
from gate.sandbox.plan import editable_folders
from gate.suggestions import VENVS

ASK_PYTHON = "import site, sys; print(site.getuserbase(), sys.prefix, sys.base_prefix, *sys.path[1:], sep='\\n')"


def equipped(site: Site, origins: Sequence[Path], start: Path, commands: Sequence[str]) -> Site:
    """Returns the site with what the commands need. They `start` in a folder of its workspace, a copy of `origins`."""
    copy = site.workspace
    around = [folder / name for folder in (start, *start.parents) if within(folder, copy) for name in VENVS]
    venvs = [*_venvs(around)[:1], *_venvs([Path(os.environ.get("VIRTUAL_ENV", "/"))])]
    programs = [*(f"{venv}/bin" for venv in venvs), *os.get_exec_path()]
    user_base, *python = _ask([shutil.which("python3", path=":".join(programs[len(venvs) :])), "-c", ASK_PYTHON], 1)
    named = [Path(path) for path in re.findall(r"(/[^\s'\"]+)/bin/", " ".join(commands))]
    venvs += _venvs([*named, *(folder for name in VENVS for folder in start.glob(f"*/{name}"))])
    packages = [*map(Path, python), *(each for venv in venvs for each in venv.glob("lib/python*/site-packages"))]
    imported = [*filter(None, os.environ.get("PYTHONPATH", "").split(":")), *editable_folders(packages, origins, copy)]

    variables = {
        "PATH": _towards(copy, origins, programs),
        "PYTHONPATH": _towards(copy, origins, imported),
        "PYTHONUSERBASE": user_base,
        # Installed packages keep the bytecode that they have, and gain none.
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPYCACHEPREFIX": "",
    }
    shared = [*programs, *imported, *python, *map(real, venvs)]
    shared += [real(venv / "bin/python").parent.parent for venv in venvs if not within(real(venv), site.private.parent)]
    if (start / "Cargo.toml").exists():
        variables["CARGO_HOME"] = cargo = os.environ.get("CARGO_HOME") or str(Path.home() / ".cargo")
        shared += [f"{cargo}/registry", f"{cargo}/git"]
    if any([*start.glob("go.*"), *start.glob("*/go.mod"), *copy.glob("go.*")]):
        built, modules, flags = _ask([shutil.which("go"), "env", "GOCACHE", "GOMODCACHE", "GOFLAGS"], 3)
        cache = site.private.with_name("go-build")
        if built and Path(built).is_dir() and not cache.exists():  # it begins with links to what Go has built already
            shutil.copytree(built, cache, copy_function=os.symlink, ignore=shutil.ignore_patterns("*.txt", "fuzz"))
        cache.mkdir(exist_ok=True)
        # Builds are kept by their content, so variants can share them. Results of tests must not be kept at all.
        variables |= {"GOCACHE": str(cache), "GOMODCACHE": modules, "GOFLAGS": f"{flags} -count=1".strip()}
        site, shared = replace(site, caches=(cache,)), [*shared, built, modules]
    if site.backend is Backend.NONE:  # there is nothing to keep from them, and tests on a CI runner need its variables
        passed_over = (*LOCAL_VARIABLES, "TMPDIR", "TERM")
        variables = {name: value for name, value in os.environ.items() if name not in passed_over} | variables
    narrow = [Path(path) for path in shared if within(path, "/") and not within(Path.home(), path) and path]
    return replace(site, variables=variables, read_paths=(*site.read_paths, *narrow))


def _venvs(folders: Sequence[Path]) -> list[Path]:
    return [folder for folder in folders if (folder / "pyvenv.cfg").exists()]


def _towards(copy: Path, origins: Sequence[Path], entries: Sequence[str]) -> str:
    """Returns a search path in which the entries that lead into one of the origins lead into the copy."""
    inside = re.compile(rf"^({'|'.join(re.escape(str(origin)) for origin in origins)})(?![^/])")
    return ":".join(dict.fromkeys(inside.sub(lambda _: str(copy), entry) for entry in entries))


def _ask(command: Sequence[str | None], lines: int) -> list[str]:
    """Returns at least that many lines of what one of the machine's programs prints. A missing one prints none."""
    if not command[0]:
        return [""] * lines
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    printed = subprocess.run(list(map(str, command)), cwd="/", env=variables, capture_output=True).stdout
    return [*os.fsdecode(printed).splitlines(), *[""] * lines][: max(lines, printed.count(b"\n"))]
