"""`cybernetics prove` and pr-witness on one commit of a generated project, each against one run of its suite."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench.figures import milliseconds, ratio
from tests.prove.projects import commit, repository
from tests.replay.commits import prove

REPEATS = 3
MODULES = 20
PROGRAMS = Path(sys.executable).parent
CHECK = "python -m pytest"
CODE = """def total(prices, discount=0):
    amount = sum(prices)
    return amount - discount
"""
MENDED = """def total(prices, discount=0):
    if discount < 0:
        raise ValueError("A discount cannot be negative.")
    amount = sum(prices)
    return max(amount - discount, 0)
"""
TESTS = """import pytest
from shop.part{0} import total

@pytest.mark.parametrize("discount", range(10))
def test_total(discount):
    assert total(range(1_000_000), discount) == 499_999_500_000 - discount
"""
NEW_TESTS = """
def test_nothing_is_paid_out():
    assert total([5], 9) == 0

def test_a_negative_discount():
    with pytest.raises(ValueError, match="negative"):
        total([5], -1)
"""


def measure(installation):
    files = {"pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n', ".gitignore": "__pycache__\n"}
    for number in range(MODULES):
        files |= {f"shop/part{number}.py": CODE, f"tests/test_part{number}.py": TESTS.format(number)}
    project = repository(installation.folder / "shop", files)
    commit(project, {"shop/part7.py": MENDED, "tests/test_part7.py": TESTS.format(7) + NEW_TESTS})
    # Without the plugins that our own tests use, which take pytest a second to load.
    variables = {"PATH": f"{PROGRAMS}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = partial(subprocess.run, cwd=project, env=variables, check=True, capture_output=True)

    def once():
        ours = prove(f"--workspace={project}", f"--check=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {CHECK}", **variables)
        assert (ours["outcome"], ours["proof"]["level"]) == ("pass", "self-tested"), ours
        suite, rival = (milliseconds(run, command) / 1000 for command in (CHECK.split(), ["pr-witness", "--base=main"]))
        return suite, ours["seconds"]["outcome"], ours["seconds"]["map"], rival

    run(CHECK.split())
    suite, outcome, whole, rival = map(median, zip(*(once() for _ in range(REPEATS)), strict=True))
    yield ratio("the outcome, to one run of the suite", outcome, suite, 2, "s")
    yield ratio("the whole map, to one run of the suite", whole, suite, 6, "s")
    yield ratio("pr-witness, to one run of the suite", rival, suite, None, "s")
