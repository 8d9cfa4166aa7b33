"""Asks test runners to name their tests, and to make haste. A check is any command, so variables do the asking."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

HOOKS = Path(__file__).with_name("hooks")
# pytest expands variables in a path, so one that a test starts writes elsewhere.
UNLESS_NESTED = "${PYTEST_CURRENT_TEST}${CYBERNETICS_NESTED}"
GO_TEST = re.compile(r"\.((?:Test|Example|Fuzz)\w*)(?:/|$)")
REFUSAL = re.compile(
    r"--test-reporter\S*?'? (is not allowed|must match)|unrecognized arguments:.*--(junitxml|last-f).*"
)
MOST_CHOSEN = 1000  # a variable's length is limited


@dataclass(frozen=True)
class Haste:
    """How a run may be cut short, where the only question is whether some test fails. Not every runner can."""

    stops_early: bool = False
    """At the first test that fails."""
    only: tuple[str, ...] = ()
    """The names of the tests to run. Others may run too."""
    seconds: float | None = None
    """A limit below the usual one."""


def asking(variables: Mapping[str, str], hooks: Path, pipe: Path, haste: Haste, refusals: str) -> dict[str, str]:
    """Makes the folder `hooks`, and returns `variables` with those that lead runners to it.

    `refusals` has what runners printed that would not start when they were asked before.
    """
    only = [re.sub(r" #\d+$", "", name) for name in haste.only] if len(haste.only) <= MOST_CHOSEN else []
    shutil.copytree(HOOKS, hooks, ignore=shutil.ignore_patterns("__pycache__"))
    (hooks / "bin/go").chmod(0o700)
    (hooks / "haste.json").write_text(json.dumps(asdict(haste) | {"only": only}))
    pytest, go = [f"--junitxml={pipe}"], ["-test.v=true"]
    if haste.stops_early:
        pytest.append("--exitfirst")
        go.append("-test.failfast=true")
    if only and "--last-failed" not in refusals:
        # Told that these failed last time, pytest collects only their files, and runs all if it has none of them.
        failed = hooks / f"cache{UNLESS_NESTED}" / "v/cache/lastfailed"
        failed.parent.mkdir(parents=True)
        failed.write_text(json.dumps({found: True for name in only for found in _pytest_ids(name)}))
        pytest += ["--last-failed", "-o", f"cache_dir={failed.parents[2]}"]
    if functions := {found for name in only for found in GO_TEST.findall(name)}:
        go.append(f"-test.run=^({'|'.join(sorted(functions))})$")
    reporter = (hooks / "node-reporter.cjs").as_uri()
    ours, to_stdout = f"--test-reporter={reporter}", " --test-reporter-destination=stdout"
    # Node wants a destination for each reporter, and the project may name a reporter, or a destination too.
    ways = [f"{ours} --test-reporter=spec{to_stdout * 2}", ours + to_stdout * 2, ours + to_stdout, ""]
    node = "" if "is not allowed" in refusals else ways[refusals.count("must match")]
    options = {
        "PYTEST_ADDOPTS": "" if "--junitxml" in refusals else shlex.join(pytest),
        "NODE_OPTIONS": f"--require {json.dumps(str(hooks / 'node.cjs'), ensure_ascii=False)} {node}",
        "SPEC_OPTS": shlex.join(["--require", str(hooks / "rspec.rb")]),
    }
    added = {name: f"{text} {variables.get(name, '')}".strip() for name, text in options.items()}
    for_hooks = {"CYBERNETICS_GOFLAGS": " ".join(go), "CYBERNETICS_BASH_ENV": variables.get("BASH_ENV", "")}
    return {**variables, **added, **for_hooks, "BASH_ENV": str(hooks / "shell.sh")}


def _pytest_ids(name: str) -> Iterator[str]:
    """Returns every id that a report's name may stand for, since it does not say where the file's path ends."""
    path, bracket, parameters = name.partition("[")
    parts = path.split(".")
    for end in range(1, len(parts)):
        yield "::".join(["/".join(parts[:end]) + ".py", *parts[end:]]) + bracket + parameters
