"""A set-up command and checks for a project, worked out from its own files.

The set-up runs with the network, and the checks later without it and with another home folder. So all that is
installed has to land in the workspace, in folders that hide themselves from git.
"""

import hashlib
import json
import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cybernetics import limits
from gate.tools import disk

READ_BYTES = 256 * 1024
SAMPLED_TESTS = 5
PARTS = ("backend", "server", "api", "app", "frontend", "client", "web", "ui")
DOWNLOADS = ".deps"
"""For the package managers that the machine may lack, and for what they keep outside a project."""
FOR_TESTS = ("test", "tests", "testing")
FOR_DEVELOPMENT = ("dev", "develop", "development")
VENVS = (".venv", "venv", "env")
PYTHON = ".venv/bin/python"
PIP = f"{PYTHON} -m pip install -q"
PNPM_OF_LOCK = {"5": "7", "6": "8"}


@dataclass(frozen=True)
class Suggestions:
    setup: str = ""
    checks: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.setup or self.checks)

    @property
    def digest(self) -> str:
        """A hash by which a page says what it showed, since an agent may change the files before a person clicks."""
        return hashlib.sha256(repr(self).encode()).hexdigest()


@dataclass(frozen=True)
class Recipe:
    steps: list[str]
    check: str
    as_installed: str
    """The check for a person's own machine, where no step is needed."""


class Folder:
    """A folder of the project. Agents write there, so what is broken or leads out of the workspace reads as empty."""

    def __init__(self, workspace: Path, name: str = "") -> None:
        self.workspace, self.name = workspace, name
        try:
            self.entries = dict(disk.list_folder(workspace / name))
        except OSError:
            self.entries = {}

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def child(self, name: str) -> "Folder":
        return Folder(self.workspace, str(Path(self.name, name)))

    def text(self, name: str) -> str:
        if name not in self:
            return ""
        return disk.read_inside(self.workspace, Path(self.name, name), READ_BYTES).decode("utf-8-sig", "replace")

    def parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        try:
            return parse(self.text(name))
        except (ValueError, RecursionError):
            return {}


def suggest(workspace: Path, *, installed: bool = False) -> Suggestions:
    """With `installed`, the checks use the dependencies that a person has installed, and there is no set-up."""
    root = Folder(workspace.resolve())
    parts = [root.child(name) for name in PARTS if root.entries.get(name)]
    steps, checks = [], []
    for read in (_python, _node, _go, _cargo):
        at_root = read(root)
        for folder, recipe in [(root, at_root)] if at_root else [(part, read(part)) for part in parts]:
            if recipe and recipe.steps and not installed:
                joined = " &&\n".join(recipe.steps)
                steps.append(f"(cd {folder.name} && {joined})" if folder.name else joined)
            if recipe and recipe.check:
                check = recipe.as_installed if installed else recipe.check
                checks.append(f"cd {folder.name} && {check}" if folder.name else check)
    setup = " &&\n".join(steps)
    # A Makefile's tests usually wrap those found above, with tools that only its authors have.
    if not checks and (check := _make(root)):
        checks.append(f'PATH="$PWD/.venv/bin:$PATH" {check}' if ".venv" in setup else check)
    return Suggestions(setup if len(setup) <= limits.COMMAND else "", checks)


def _python(folder: Folder) -> Recipe | None:
    project = folder.parsed("pyproject.toml", tomllib.loads)
    requirements = _requirement_files(folder)
    arguments = _python_tests(folder, requirements)
    if "uv.lock" in folder:
        steps, pip = _uv(project), f"{DOWNLOADS}/uv/bin/uv pip install -q"
    elif "poetry.lock" in folder or _at(dict, project, "tool", "poetry"):
        steps, pip = _poetry(folder, project), PIP
    else:
        installs = _pip_installs(folder, project, requirements)
        steps, pip = [*_venv(), *installs] if installs or arguments == "-m pytest" else [], PIP
    if arguments == "-m pytest":
        steps.append(f"{pip} pytest")
    check = f"{PYTHON if steps else 'python3'} {arguments}" if arguments else ""
    own_python = next((f"{name}/bin/python" for name in VENVS if "pyvenv.cfg" in folder.child(name)), "python3")
    return Recipe(steps, check, f"{own_python} {arguments}") if steps or check else None


def _python_tests(folder: Folder, requirements: list[str]) -> str:
    """The arguments with which Python runs the project's tests. Empty if it has none."""
    places = [*(folder.child(name) for name in ("tests", "test") if name in folder), folder]
    tests = [
        (place, name) for place in places for name in place.entries if re.fullmatch(r"test.*\.py|.*_test\.py", name)
    ]
    samples = [place.text(name) for place, name in tests[:SAMPLED_TESTS]]
    settings = map(
        folder.text, ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", *folder.entries.keys() & requirements]
    )
    configured = "pytest.ini" in folder or any("conftest.py" in place for place in places)
    if configured or any("pytest" in text for text in (*settings, *samples)):
        return "-m pytest"
    if "django" in folder.text("manage.py"):
        return "manage.py test"
    if not tests:
        return "-m pytest" if any("__init__.py" in place for place in places[:-1]) else ""
    if not any("unittest" in text or "TestCase" in text for text in samples):
        return "-m pytest"
    place = tests[0][0]
    found_from_the_top = place is folder or "__init__.py" in place
    return "-m unittest" if found_from_the_top else f"-m unittest discover -s {Path(place.name).name}"


def _requirement_files(folder: Folder) -> list[str]:
    """Those that the program and its tests need, and not those for its documentation or deployment."""
    found = {}
    for path in [*folder.entries, *(f"requirements/{name}" for name in folder.child("requirements").entries)]:
        if match := re.fullmatch(r"requirements(?:[-_./]([a-z]+))?\.txt|([a-z]+)[-_]requirements\.txt", path):
            found[match[1] or match[2] or ""] = path
    base = [purpose for purpose in ("", "requirements", "base", "common") if purpose in found]
    return [found[purpose] for purpose in (*base[:1], *_for_tests(found))]


def _pip_installs(folder: Folder, project: Any, requirements: list[str]) -> list[str]:
    steps = [f"{PIP} {' '.join(f'-r {path}' for path in requirements)}"] if requirements else []
    extras = _at(dict, project, "project", "optional-dependencies")
    if "setup.py" in folder or "build-system" in project or ("project" in project and "src" in folder):
        declared = f"{folder.text('setup.py')}\n{folder.text('setup.cfg')}".partition("extras_require")[2]
        names = _for_tests({*extras, *re.findall(r"""(?m)(?:^|["'(])(\w{1,20})(?:["']\s?:|\s?=)""", declared)})
        steps.append(f"{PIP} -e '.[{','.join(names)}]'" if names else f"{PIP} -e .")
        steps.append(
            """for made in *.egg-info */*.egg-info; do test ! -d "$made" || echo '*' > "$made/.gitignore"; done"""
        )
    else:
        # An application, which cannot be built as a package.
        listed = _at(list, project, "project", "dependencies")
        listed += [each for name in _for_tests(extras) for each in _at(list, extras, name)]
        if wanted := [each for each in listed if isinstance(each, str) and each[:1].isalnum() and each.isprintable()]:
            steps.append(f"{PIP} {shlex.join(wanted)}")
    if groups := _for_tests(_at(dict, project, "dependency-groups")):
        steps += [f"{PIP} 'pip>=25.1'", PIP + _options("--group", groups)]
    return steps


def _uv(project: Any) -> list[str]:
    extras = _options("--extra", _for_tests(_at(dict, project, "project", "optional-dependencies")))
    groups = _options("--group", _for_tests(_at(dict, project, "dependency-groups")))
    own_python = f'UV_PYTHON_INSTALL_DIR="$PWD/{DOWNLOADS}/python"'
    return [*_python_tool("uv"), f"{own_python} {DOWNLOADS}/uv/bin/uv sync --frozen --inexact{extras}{groups}"]


def _poetry(folder: Folder, project: Any) -> list[str]:
    poetry = _at(dict, project, "tool", "poetry")
    extras = _for_tests(_at(dict, poetry, "extras") | _at(dict, project, "project", "optional-dependencies"))
    groups = _for_tests(_at(dict, poetry, "group"))
    package = re.sub(r"[-.]", "_", _at(str, poetry, "name") or _at(str, project, "project", "name")).lower()
    has_package = "packages" in poetry or any(name in folder for name in (package, f"{package}.py", "src"))
    options = _options("--extras", extras) + _options("--with", groups) + ("" if has_package else " --no-root")
    install = f"POETRY_VIRTUALENVS_IN_PROJECT=true {DOWNLOADS}/poetry/bin/poetry install -n{options}"
    return [*_python_tool("poetry"), *_venv(), _leaving_no("poetry.lock", folder, install)]


def _venv() -> list[str]:
    return [_hidden(".venv"), "(test -x .venv/bin/pip || python3 -m venv .venv)"]


def _python_tool(name: str) -> list[str]:
    home = f"{DOWNLOADS}/{name}"
    install = f"(python3 -m venv {home} && {home}/bin/python -m pip install -q {name})"
    return [_hidden(DOWNLOADS), f"(test -x {home}/bin/{name} || {install})"]


def _node(folder: Folder) -> Recipe | None:
    package = folder.parsed("package.json", json.loads)
    if not package or not isinstance(package, dict):
        return None
    manager, version = _node_manager(folder, _at(str, package, "packageManager"))
    tool, prefix = f"{manager}@{version}", f'PATH="$PWD/{DOWNLOADS}/bin:$PATH" '
    if manager == "npm":
        # Unlike `npm ci`, it keeps what is installed already. It follows a lock file, and writes none.
        tool, prefix, install = "", "", "install --no-save --no-audit --no-fund"
    elif manager == "pnpm":
        lock = "--frozen-lockfile" if "pnpm-lock.yaml" in folder else "--no-lockfile"
        prefix, install = f"CI=true {prefix}", f"install {lock} --store-dir {DOWNLOADS}/pnpm"
    elif version.split(".")[0] == "1":
        install = "install --frozen-lockfile" if "yarn.lock" in folder else "install --no-lockfile"
    else:
        tool, install = f"@yarnpkg/cli-dist@{version}", "install --immutable"
        prefix += f'YARN_GLOBAL_FOLDER="$PWD/{DOWNLOADS}/yarn" '
    steps = [f"{prefix}{manager} {install}", _hidden("node_modules")]
    if tool:
        mark = f"{DOWNLOADS}/has-{manager}-{version}"
        fetch = f"(npm install --global --prefix {DOWNLOADS} {tool} && touch {mark})"
        steps[:0] = [_hidden(DOWNLOADS), f"(test -e {mark} || {fetch})"]
    elif not any(package.get(key) for key in ("dependencies", "devDependencies", "optionalDependencies", "workspaces")):
        steps = []
    script = _at(str, package, "scripts", "test")
    if not script.strip() or "no test specified" in script:
        return Recipe(steps, "", "")
    once = "CI=true " if "react-scripts" in script else ""  # or it would watch
    # npm runs the script on what any manager has installed, where the others may try to install again.
    own = f"{once}{'yarn' if '.pnp.cjs' in folder else 'npm'} test"
    return Recipe(steps, f"{'' if manager == 'pnpm' else once}{prefix}{manager} test", own)


def _node_manager(folder: Folder, declared: str) -> tuple[str, str]:
    """Its name and version."""
    if named := re.match(r"(npm|pnpm|yarn)@([0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4})", declared):
        # Later Yarns cannot install without writing a lock file.
        usable = named[1] != "yarn" or named[2].startswith("1.") or "yarn.lock" in folder
        return (named[1], named[2]) if usable else ("npm", "")
    if "pnpm-lock.yaml" in folder:
        lock = re.search(r"lockfileVersion: ['\"]?([0-9]+)", folder.text("pnpm-lock.yaml"))
        return "pnpm", PNPM_OF_LOCK.get(lock[1] if lock else "", "10")
    if "yarn.lock" in folder and "package-lock.json" not in folder:
        return "yarn", "4" if "__metadata:" in folder.text("yarn.lock") else "1"
    return "npm", ""


def _go(folder: Folder) -> Recipe | None:
    if "go.mod" not in folder:
        return None
    if "vendor" in folder or "require" not in folder.text("go.mod"):
        return Recipe([], "go test ./...", "go test ./...")
    go = f'GOPATH="$PWD/{DOWNLOADS}/go" go'
    # Go makes its cache read-only, and then nobody could delete the workspace.
    return Recipe([_hidden(DOWNLOADS), f"{go} mod download -modcacherw"], f"{go} test ./...", "go test ./...")


def _cargo(folder: Folder) -> Recipe | None:
    if "Cargo.toml" not in folder:
        return None
    cargo = f'CARGO_HOME="$PWD/{DOWNLOADS}/cargo" cargo'
    members = " --workspace" if "workspace" in folder.parsed("Cargo.toml", tomllib.loads) else ""
    fetch = _leaving_no("Cargo.lock", folder, f"{cargo} fetch")
    test = f"test --offline{members}"
    return Recipe([_hidden(DOWNLOADS), _hidden("target"), fetch], f"{cargo} {test}", f"cargo {test}")


def _make(folder: Folder) -> str:
    rules = folder.text("GNUmakefile") or folder.text("makefile") or folder.text("Makefile")
    lines = (re.match(r"([\w .-]+):(?!:?=)", line) for line in rules.splitlines())
    targets = {target for line in lines if line for target in line[1].split()}
    return next((f"make {target}" for target in ("test", "tests", "check") if target in targets), "")


def _for_tests(declared: Any) -> list[str]:
    """Those of a project's sets of dependencies that its tests need. The names are ours, so a command can hold them."""
    return [name for name in FOR_TESTS if name in declared] or [name for name in FOR_DEVELOPMENT if name in declared]


def _options(flag: str, values: list[str]) -> str:
    return "".join(f" {flag} {value}" for value in values)


def _hidden(name: str) -> str:
    return f"mkdir -p {name} && echo '*' > {name}/.gitignore"


def _leaving_no(lock: str, folder: Folder, command: str) -> str:
    """The command, made to remove a lock file that it writes. One that the project has gained by then stays."""
    return command if lock in folder else f"(test -e {lock} || trap 'rm -f {lock}' EXIT; {command})"


def _at(kind: type, data: Any, *keys: str) -> Any:
    """The value under `keys`, or an empty one if it is missing or of another kind."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, kind) else kind()
