import json
import os
import shlex
import subprocess

import pytest

from gate.suggestions import Suggestions, suggest

PYTEST = ".venv/bin/python -m pytest"
UNITTEST = "import unittest\n\nclass Test(unittest.TestCase):\n    def test(self):\n        pass\n"
BUILT = '[build-system]\nrequires = []\n[project]\nname = "thing"\n'
MAKEFILE = "test: build\n\ttrue\n"


def package(**fields):
    return json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "*"}} | fields)


# The files, what the set-up holds (None: there is no set-up), and how each check ends.
PROJECTS = {
    "requirements": (
        {"requirements.txt": "six", "requirements-dev.txt": "pytest", "requirements-docs.txt": "sphinx"},
        "-r requirements.txt -r requirements-dev.txt &&",
        [PYTEST],
    ),
    "a folder of requirements": (
        {"requirements/base.txt": "", "requirements/test.txt": "", "tests/test_a.py": "def test(): pass"},
        "-r requirements/base.txt -r requirements/test.txt &&",
        [PYTEST],
    ),
    "extras": (
        {"pyproject.toml": BUILT + '[project.optional-dependencies]\ntest = ["pytest"]\ndev = []\ndocs = []'},
        "-e '.[test]'",
        [PYTEST],
    ),
    "groups": ({"pyproject.toml": BUILT + '[dependency-groups]\ndev = ["pytest"]'}, "--group dev", [PYTEST]),
    "an application": ({"pyproject.toml": '[project]\ndependencies = ["six>=1"]'}, "-q 'six>=1'", []),
    "setup.py": (
        {"setup.py": 'setup(extras_require={"tests": ["six"]})', "tests/__init__.py": "", "tests/test_a.py": UNITTEST},
        "-e '.[tests]'",
        [".venv/bin/python -m unittest"],
    ),
    "setup.cfg": (
        {"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n    pytest\n"},
        "-e '.[testing]'",
        [PYTEST],
    ),
    "unittest alone": ({"tests/test_a.py": UNITTEST}, None, ["python3 -m unittest discover -s tests"]),
    "Django": ({"requirements.txt": "django", "manage.py": "import django"}, "-r requirements.txt", ["manage.py test"]),
    "uv": ({"uv.lock": "", "pyproject.toml": BUILT, "conftest.py": ""}, "uv sync --frozen", [PYTEST]),
    "Poetry": (
        {"pyproject.toml": '[tool.poetry.group.test.dependencies]\npytest = "*"', "poetry.lock": ""},
        "poetry install -n --with test --no-root",
        [PYTEST],
    ),
    "npm": ({"package.json": package()}, "npm install --no-save", ["npm test"]),
    "npm's placeholder": (
        {"package.json": package(scripts={"test": 'echo "Error: no test specified" && exit 1'})},
        "npm install",
        [],
    ),
    "no dependencies": ({"package.json": package(devDependencies={})}, None, ["npm test"]),
    "pnpm's lock": ({"package.json": package(), "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, "pnpm@8", ["pnpm test"]),
    "packageManager": ({"package.json": package(packageManager="pnpm@9.1.0+sha512.ab")}, "pnpm@9.1.0 ", ["pnpm test"]),
    "yarn": ({"package.json": package(), "yarn.lock": "# yarn lockfile v1"}, "--frozen-lockfile", ["yarn test"]),
    "later yarn": ({"package.json": package(), "yarn.lock": "__metadata:\n"}, "--immutable", ["yarn test"]),
    "Go": ({"go.mod": "module m\nrequire a.example/b v1.0.0\n"}, "go mod download", ["go test ./..."]),
    "Go alone": ({"go.mod": "module m\n"}, None, ["go test ./..."]),
    "Cargo": ({"Cargo.toml": "[workspace]\n"}, "cargo fetch", ["cargo test --offline --workspace"]),
    "Make": ({"Makefile": MAKEFILE}, None, ["make test"]),
    "Make with no tests": ({"Makefile": "test := 1\nall:\n\ttrue\n"}, None, []),
    "Make over pip": ({"Makefile": MAKEFILE, "requirements.txt": ""}, "pip install", ['.venv/bin:$PATH" make test']),
    "a mixture": (
        {"requirements.txt": "pytest", "frontend/package.json": package(), "Makefile": MAKEFILE},
        "(cd frontend && npm install",
        [PYTEST, "cd frontend && npm test"],
    ),
}


def write(folder, files, save=str.encode):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(save(text))
    return folder


def bash(command, folder):
    return subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("files", "setup", "checks"), PROJECTS.values(), ids=PROJECTS)
def test_each_kind_of_project_however_its_files_are_saved(tmp_path, files, setup, checks):
    found = suggest(write(tmp_path / "clean", files))

    assert setup in found.setup if setup else not found.setup
    assert [check[-len(end) :] for check, end in zip(found.checks, checks, strict=True)] == checks
    assert subprocess.run(["bash", "-n", "-c", found.setup]).returncode == 0
    windows = write(tmp_path / "windows", files, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert suggest(windows) == found


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "null", "[" * 100_000, "a = " + "[" * 100_000, "project = 1\ntool = [1]", '{"scripts": 3}']
)
def test_broken_files_suggest_nothing(tmp_path, text):
    assert not suggest(write(tmp_path, {"package.json": text, "pyproject.toml": text, "Makefile": text}))


def test_only_plain_files_in_the_workspace_are_read(tmp_path):
    outside = write(tmp_path / "outside", {"package.json": package(), "test_a.py": UNITTEST})
    workspace = write(tmp_path / "workspace", {"build/rules.mk": MAKEFILE})
    (workspace / "package.json").symlink_to(outside / "package.json")
    (workspace / "frontend").symlink_to(outside)
    (workspace / "tests").symlink_to(outside)
    (workspace / "setup.cfg").symlink_to("setup.cfg")
    (workspace / "Makefile").symlink_to("build/rules.mk")
    os.mkfifo(workspace / "pyproject.toml")
    assert suggest(workspace) == Suggestions("", ["make test"])
    assert not suggest(tmp_path / "gone")


def test_text_from_files_never_becomes_shell(tmp_path):
    odd = "six; python_version > '3' $(touch ran)"
    files = {
        "pyproject.toml": f'[project]\ndependencies = ["{odd}", "--index-url=elsewhere"]',
        "requirements-$(touch ran).txt": "",
        "package.json": package(packageManager="pnpm@$(touch ran)"),
    }
    words = shlex.split(suggest(write(tmp_path, files)).setup)
    assert [word for word in words if "ran" in word or "elsewhere" in word] == [odd]


def test_a_suggested_check_finds_the_tests(tmp_path):
    for name, files in {"loose": {}, "package": {"tests/__init__.py": ""}}.items():
        folder = write(tmp_path / name, {"tests/test_a.py": UNITTEST} | files)
        assert "Ran 1 test" in bash(suggest(folder).checks[0], folder).stderr
