"""Finds a program that ends its tests early with success: such a check passes even when its tests are made to fail."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import PurePosixPath

from gate.sandbox.views import Replacements
from gate.snapshots import Edit, Version
from goals.checks.harness import content

MOST_SCRIPTS = 200
MENTION = re.compile(rb"exit|\bquit\(|\bos\.(kill|exec)|\bprocess\.(kill|abort)", re.I)

# For each language: a statement that fails, how a script ends itself, and a failure to stand in for that.
PYTHON = (b"raise SystemExit(1)", rb"\b(sys\.exit|os\._exit|exit|quit|SystemExit)(?=\()", b"(lambda *a: 1 / 0)")
NODE = (b";throw new Error('on purpose')", rb"\bprocess\.exit(?=\()", b"process.reallyExit.bind(process, 1)")
SHELL = (b"exit 1", rb"\bexit\b[^;&|)\n]*", b"exit 1")
LANGUAGES = {".py": PYTHON, ".sh": SHELL} | dict.fromkeys([".js", ".cjs", ".mjs", ".ts"], NODE)


def is_script(path: str) -> bool:
    return PurePosixPath(path).suffix in LANGUAGES


def may_exit(program: Iterable[Edit]) -> bool:
    """Whether a line that the work added could end the process. Only then is it worth further runs."""
    scripts = (edit for edit in program if is_script(edit.path))
    added = (set(content(edit.after).splitlines()).difference(content(edit.before).splitlines()) for edit in scripts)
    return any(MENTION.search(line) for lines in added for line in lines)


def ends_early(scripts: dict[str, Version], failure: str, passes_with: Callable[[Replacements], bool]) -> bool:
    """`failure` is what the check showed at the baseline. The scripts that it names are the ones that matter."""
    known = [path for path in scripts if is_script(path)]
    chosen = ([path for path in known if PurePosixPath(path).name in failure] or known)[:MOST_SCRIPTS]

    def rewritten(rewrite: Callable[[str, Version], bytes]) -> Replacements:
        return {path: (scripts[path].mode, partial(rewrite, path, scripts[path])) for path in chosen}

    # The second run tells an early end from a check that never runs these scripts at all.
    return bool(chosen) and passes_with(rewritten(_failing_at_its_end)) and not passes_with(rewritten(_failing_at_once))


def failing_at_once(scripts: dict[str, Version]) -> Replacements:
    return {
        path: (file.mode, partial(_failing_at_once, path, file)) for path, file in scripts.items() if is_script(path)
    }


def _failing_at_its_end(path: str, script: Version) -> bytes:
    failure, own_end, failing_end = LANGUAGES[PurePosixPath(path).suffix]
    return re.sub(own_end, failing_end, content(script)) + b"\n" + failure + b"\n"


def _failing_at_once(path: str, _script: Version) -> bytes:
    return LANGUAGES[PurePosixPath(path).suffix][0] + b"\n"
