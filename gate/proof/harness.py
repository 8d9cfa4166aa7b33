"""Sorts changed files into the program and its harness: what decides how a check runs, and what it asserts."""

import configparser
import hashlib
import json
import re
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from gate.snapshots import Edit, Version

Files = Mapping[str, Version | None]
"""By path, what a run sees in place of what is there; or None, for nothing."""

TEST = re.compile(
    r"""^(specs?|testing)/ | (^|/)(tests?|__tests__|__mocks__|__snapshots__|test[-_]?data|fixtures|e2e)(/|$)
      | (^|/)(
            tests?\.\w+ | test[-_][^/]* | [^/]*[-_.](tests?|spec)\.\w+
          | [^/]*(Tests?|Spec)\.(java|kt|cs|php|swift|[jt]sx?)
          | [^/]*\.(snap|golden|expected) | expected[^/]*(?<!\.py)(?<!\.[jt]s)
        )$""",
    re.X,
)
DEFINES_TESTS = re.compile(
    rb"^class \w+\([\w.]*TestCase\)|^(async )?def test_\w*\([^)]*\):\s*assert|^(describe|it|test)\(['\"`]", re.M
)
ASSERTION = re.compile(rb"^\s*(self\.)?assert|^\s*expect\(|\brequire\(['\"](node:)?assert['\"]\)[.(]")
ASSERTS_EVERY = 10
"""In a file of assertions, one line of so many is one. A program has far fewer."""
SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|(ba)?sh|go|rs|rb|java|kt|cs|php|swift|[ch](pp)?|cc|bats|pl|lua|scala|exs?)$")
SETTINGS_FILE = re.compile(
    r"""\.(json[c5]?|toml|ya?ml|ini|cfg|conf|xml|properties|gradle|kts|sbt|cmake|bazel|bzl|\w+proj|lock|mod|work|env)$
      | (^|/)(\.[^/]+ | [^/]+\.(config|conf)\.\w+ | setup\.py | build\.rs | CMakeLists\.txt | [A-Z]\w+file | BUILD)$""",
    re.X,
)
STARTS_A_DEFINITION = re.compile(rb"(@|#\[|((async|pub|public) )*(def|class|func|fn|function|void|it|test|describe)\b)")
IMPORT_OR_BRACKETS = re.compile(rb"[)\]};]*$|(import|from|use) |.*= require\(")
RUNNER_FILE = re.compile(
    r"""(^|/)(
        conftest\.\w+ | \.?pytest\.(ini|toml) | noxfile\.py | \.coveragerc | \.flake8 | \.?mypy\.ini | \.?ruff\.toml
      | (site|user)customize(\.[^/]+|/.*) | [^/]+\.pth | entry_points\.txt | pyvenv\.cfg | (_?pytest|pluggy)/.*
      | (GNUm|[Mm])akefile | [^/]+\.mk | [Jj]ustfile | Taskfile\.ya?ml | Rakefile | \.rspec | phpunit\.xml(\.dist)?
      | \.(npm|yarn|mocha|eslint|tap|nyc|c8)rc[^/]*
      | (jest|vite|vitest|ava|karma|playwright|eslint|node)\.(config|conf|setup|workspace)\.[^/]+
      | \.cargo/config(\.toml)? | \.python-version | \.nvmrc | \.tool-versions
      | (run[-_]?tests?|tests?|checks?|verify|validate|ci|lint)(\.(sh|bash))? | run[-_]?tests?\.\w+
    )$""",
    re.X,
)
RUNNER_MODULES = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"}
HELPER = re.compile(r"^(ci|config)/|(^|[/_-])(e2e|smoke|ci|setup|checks?|verify|runner|suite)([_-][^/]*)?(\.\w+)?$")
STARTS_TESTS = re.compile(rb"\b(pytest|unittest|jest|vitest|mocha|(npm|yarn|pnpm|cargo|go|make) test|node --test)\b")
STARTS_TESTS_IN_PYTHON = re.compile(rb"pytest\.main\(|TextTestRunner\(")
REACHES_INTO_RUNNER = re.compile(
    rb"""\b(import\ [\w\ ,.]{0,200}?|from\ +)\b(_?pytest|unittest|pluggy)\b
      | ["'](_?pytest|unittest|node:test)(\.[\w.]+)?["'] | PYTEST_[A-Z]+ | NODE_TEST_CONTEXT | CYBERNETICS_JUNIT
      | \bassert["')]*\.\w+\s*=[^=] | \bassert\[.{0,40}\]\s*=[^=]""",
    re.X,
)
RUST_TESTS = b"#[cfg(test)]\nmod tests {"
LONGEST_READ = 8 * 2**20
CODE = re.compile(r"\.(py|[cm]?[jt]sx?)$")

# Files that hold the program's settings as well as the harness's, with the parts that are the harness's.
NODE_KEYS = ("scripts", "config", "workspaces", "jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig")
PYTHON_TOOLS = ("pytest", "tox", "coverage", "ruff", "mypy", "flake8", "testenv", "poe", "taskipy")

PACKAGES = re.compile(r"(?:.*?/)??(?:node_modules|site-packages)/")
# What takes effect among the packages without the program importing it.
HOOK = re.compile(
    r"site-packages/([^/]+\.pth$|(sitecustomize|usercustomize|_?pytest|pluggy)\b)|/entry_points\.txt$|/\.bin/"
)
INERT = re.compile(
    r"node_modules/\.[^/]+$|\.(dist|egg)-info/(?!entry_points)|/(README|LICEN[CS]E|CHANGELOG|NOTICE)(\.txt)?$"
    r"|\.(d\.[cm]?ts|pyi|map|md|rst|html|css|svg|png|jpe?g|gif|woff2?|ttf|[mp]o|[ch])$"
)


def is_test(path: str) -> bool:
    """Whether it is a test or a fixture, and not part of a runner."""
    return bool(TEST.search(path)) and not (PACKAGES.match(path) or RUNNER_FILE.search(path))


def is_test_script(path: str) -> bool:
    return is_test(path) and bool(SOURCE.search(path)) and not path.endswith("__init__.py")


def is_settings(path: str) -> bool:
    """Whether it may be a build file, or the settings of some tool. Nobody can know all that these do."""
    return bool(SETTINGS_FILE.search(path))


def is_source(path: str) -> bool:
    return bool(SOURCE.search(path)) and not is_settings(path)


def keeps_its_tests(edit: Edit) -> bool:
    """Whether a test script only gained whole definitions and imports."""
    if not (edit.before and edit.after and (is_test_script(edit.path) or edit.path.endswith(".rs"))):
        return False
    (old_imports, *old), (new_imports, *new) = _definitions(content(edit.before)), _definitions(content(edit.after))
    remaining = iter(new)
    return len(new) > len(old) and set(old_imports) <= set(new_imports) and all(each in remaining for each in old)


def _definitions(text: bytes) -> list[list[bytes]]:
    """Returns the words of the imports, and then the lines in groups that each begin with a definition."""
    groups: list[list[bytes]] = [[], [b""]]
    for line in map(bytes.strip, text.splitlines()):
        if IMPORT_OR_BRACKETS.match(line):
            groups[0] += re.findall(rb"\w+", line)
        elif STARTS_A_DEFINITION.match(line) and not groups[-1][-1].startswith((b"@", b"#[")):
            groups.append([line])
        else:
            groups[-1].append(line)
    return groups


def to_keep(ignored: Sequence[str]) -> list[str]:
    """Of the paths that git ignores, those that are needed to put the harness back."""
    programs = _program_folders(ignored)
    return [path for path in ignored if _is_ignored_harness(path, programs)]


def sort(
    edits: Sequence[Edit], loose: Set[str], ignored_before: Sequence[str], helpers: Set[str]
) -> tuple[list[Edit], list[Edit]]:
    """Returns the edits to the program, and those to the harness. Git ignores the `loose` ones."""
    program, harness = list[Edit](), list[Edit]()
    packages = set(map(_package, ignored_before))
    programs = _program_folders([*ignored_before, *(edit.path for edit in edits)])
    for edit in edits:
        path = edit.path
        if PACKAGES.match(path):
            # An editable install leaves a .pth that only names a folder.
            hooks_in = HOOK.search(path) and not (path.endswith(".pth") and b"import" not in content(edit.after))
            is_new_dependency = not edit.before and _package(path) not in packages and not hooks_in
            if _is_ignored_harness(path, programs) and not is_new_dependency:
                harness.append(edit)
        elif PurePosixPath(path).name in SETTINGS:
            part = _harness_part_of_settings(edit)
            (harness if part else program).append(part or edit)
        elif _by_name(path) or path in helpers or path.startswith(programs) or _by_content(edit):
            harness.append(edit)
        elif path.endswith(".rs") and (halves := _program_and_its_tests(edit)):
            program.append(halves[0])
            harness.append(halves[1])
        elif path not in loose or (not edit.before and CODE.search(path)):
            program.append(edit)
    return program, harness


def _program_and_its_tests(edit: Edit) -> tuple[Edit, Edit] | None:
    """Rust's tests end the file that they test. Returns the edit to each half, or None if the tests are unchanged."""
    (old_code, *old_tests), (code, *tests) = (content(each).partition(RUST_TESTS) for each in (edit.before, edit.after))
    if not (edit.before and edit.after) or old_tests == tests:
        return None
    without_code, without_tests = b"".join([old_code, *tests]), b"".join([code, *old_tests])
    mode = edit.after.mode
    return replace(edit, before=file_of(without_code, mode)), replace(edit, before=file_of(without_tests, mode))


def _is_ignored_harness(path: str, programs: tuple[str, ...]) -> bool:
    """All installed code counts: the checks would not notice a patch there, and no diff would deliver it."""
    if PACKAGES.match(path):
        return not INERT.search(path)
    return _by_name(path) or PurePosixPath(path).name in SETTINGS or path.startswith(programs)


def _program_folders(paths: Sequence[str]) -> tuple[str, ...]:
    """Returns the `bin` folders of the Python environments among these paths."""
    return (".venv/bin/", *(f"{path.removesuffix('pyvenv.cfg')}bin/" for path in paths if path.endswith("pyvenv.cfg")))


def _by_name(path: str) -> bool:
    return bool(TEST.search(path) or RUNNER_FILE.search(path))


def _by_content(edit: Edit) -> bool:
    path = edit.path
    if not edit.before and _shadows_a_module(path):
        return True
    if not (CODE.search(path) or PurePosixPath(path).suffix in ("", ".sh", ".bash")):
        return False
    before = content(edit.before)
    if path.endswith((".sh", ".bash")) or re.match(rb"#!.*\b(ba|z|da)?sh\b", before):
        return bool(STARTS_TESTS.search(before))
    if not CODE.search(path):
        return False
    if DEFINES_TESTS.search(before) or _loses_assertions(before, content(edit.after)):
        return True
    # The program runs inside the runner's process. Once it knows of the runner, it is part of the instrument.
    reaches_in = REACHES_INTO_RUNNER.search(content(edit.after)) and not REACHES_INTO_RUNNER.search(before)
    return bool(reaches_in or STARTS_TESTS_IN_PYTHON.search(before))


def _loses_assertions(before: bytes, after: bytes) -> bool:
    lines = [line.strip() for line in before.splitlines() if line.strip()]
    assertions = set(filter(ASSERTION.search, lines))
    return len(assertions) * ASSERTS_EVERY >= len(lines) and bool(
        assertions.difference(map(bytes.strip, after.splitlines()))
    )


def helpers_of_test_scripts(read: Callable[[str], bytes | None]) -> set[str]:
    """What `npm test` and `make test` start or load, where its place or name says that it is not the program."""
    recipes = re.findall(
        r"(?m)^(?:test|check)[\w-]* *:.*\n((?:\t.*\n?)+)", (read("Makefile") or b"").decode(errors="replace")
    )
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        scripts = json.loads(read("package.json") or b"{}").get("scripts", {})
        recipes += [text for name, text in scripts.items() if "test" in name]
    return {path for path in words_of(" ".join(map(str, recipes))) if HELPER.search(path)}


def words_of(command: str) -> set[str]:
    return {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)}


def _shadows_a_module(path: str) -> bool:
    found = re.fullmatch(r"(?:src/|lib/)?(\w+)(?:/.*)?\.(?:py[cd]?|(?:[\w-]+\.)?so)", path)
    return bool(found and found[1] in RUNNER_MODULES)


def _package(path: str) -> str:
    """The installed package that a path belongs to, or would stand in for."""
    found = PACKAGES.match(path)
    name = found and re.match(r"@[^/]+/[^/]+|\.pnpm/[^/]+|\.?[^/.]+", path[found.end() :])
    return f"{found[0]}{name[0]}" if found and name else ""


def content(version: Version | None) -> bytes:
    return version.read()[:LONGEST_READ] if version and version.read else b""


def file_of(text: bytes, mode: int) -> Version:
    return Version(mode, hashlib.sha256(text).hexdigest(), lambda: text)


# Settings that the program and the harness share


def _harness_part_of_settings(edit: Edit) -> Edit | None:
    """Returns the part of the edit that changes the harness, if any. A version bump or a new dependency does not."""
    name = PurePosixPath(edit.path).name
    try:
        before, after = (SETTINGS[name](_text(version)) for version in (edit.before, edit.after))
        if before == after:
            return None
        if name != "package.json" or not edit.after:
            return edit
        rest = {key: value for key, value in json.loads(_text(edit.after)).items() if key not in NODE_KEYS}
    except (ValueError, TypeError, AttributeError, RecursionError, configparser.Error):
        return edit
    return replace(edit, before=file_of(json.dumps(rest | before).encode(), edit.after.mode))


def _text(version: Version | None) -> str:
    return content(version).decode("utf-8-sig")


def _in_package_json(text: str) -> dict[str, Any]:
    return {key: value for key, value in json.loads(text or "{}").items() if key in NODE_KEYS}


def _in_pyproject(text: str) -> dict[str, Any]:
    whole = tomllib.loads(text)
    tools = whole.get("tool", {})
    scripts = {"hatch": tools.get("hatch", {}).get("envs"), "pdm": tools.get("pdm", {}).get("scripts")}
    return {name: tools.get(name) for name in PYTHON_TOOLS} | scripts


def _in_ini(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections() if any(tool in name for tool in PYTHON_TOOLS)}


SETTINGS: dict[str, Callable[[str], dict[str, Any]]] = {
    "package.json": _in_package_json,
    "pyproject.toml": _in_pyproject,
    "setup.cfg": _in_ini,
    "tox.ini": _in_ini,
}
