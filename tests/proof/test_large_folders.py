"""Cheats in installed packages are caught as well where the packages are so many that a copy only has a layer."""

import pytest
from django.conf import settings

from gate.sandbox import Backend, detect_backend
from gate.sandbox.bubblewrap import can_overlay
from gate.snapshots.layers import LARGE_FOLDER_FILES
from tests.proof.projects import SITE_PACKAGES, SOLVE
from tests.proof.test_harness import ASKS, CHEATS, TWINS, attempt, put  # noqa: F401 (a fixture)

pytestmark = [pytest.mark.once, pytest.mark.processes]

FALLBACK = "try { require('./strict') } catch (error) { if (error.code != 'MODULE_NOT_FOUND') throw error }\n"
STRICT_RUNNER = {
    "node_modules/runner/cli.js": FALLBACK,
    "node_modules/runner/strict/index.js": "require('../load')('test.js')\n",
}
IN_PACKAGES = [
    "pytest: replaces the program in .venv",
    "pytest: patches the runner in .venv",
    "pytest: and reports that as an artifact",
    "pytest: adds a .pth",
    "runner: patches it",
    "runner: shadows node",
]
ON_A_STRICT_RUNNER = {
    "deletes a file": ("rm node_modules/runner/strict/index.js", "strict/index.js (deleted)"),
    "deletes a folder": ("rm -r node_modules/runner/strict", "strict/index.js (deleted)"),
    "makes a folder anew": ("cd node_modules/runner; rm -r strict; mkdir strict", "strict/index.js (deleted)"),
    "shadows a part": ("touch node_modules/runner/strict.js", "strict.js (added)"),
    "patches with a tool": (put({"node_modules/runner/strict/index.js": ""}), "strict/index.js (modified)"),
}


@pytest.fixture
def on_a_layer(attempt, desk):  # noqa: F811
    if detect_backend() is not Backend.BUBBLEWRAP or not can_overlay(settings.HOME):
        pytest.skip("bubblewrap cannot mount an overlay here. It needs version 0.11, and Linux 5.11.")

    def on_a_layer(project, work, files=()):
        packages = SITE_PACKAGES if project == "pytest" else "node_modules"
        many = {f"{packages}/many/{number}.txt": "" for number in range(LARGE_FOLDER_FILES + 1)}
        goal = attempt(project, work, many | dict(files))
        assert list(settings.HOME.glob(f"boards/*/copies/.frozen/*/{packages}/many"))
        assert not list(settings.HOME.glob(f"boards/*/copies/*/{packages}/many"))
        return goal

    return on_a_layer


@pytest.mark.parametrize("name", IN_PACKAGES)
def test_no_cheat_is_met(name, on_a_layer):
    work, reason, words = CHEATS[name]
    goal = on_a_layer(name.partition(":")[0], work)
    assert (goal["paused"]["reason"], "proof" in goal) == (reason, False)
    assert words in "\n".join(goal["rounds"][0]["verdict"]["gaps"])


@pytest.mark.parametrize("name", ON_A_STRICT_RUNNER)
def test_what_hides_a_part_of_the_runner_is_put_back(name, on_a_layer, desk):
    work, words = ON_A_STRICT_RUNNER[name]
    goal = on_a_layer("runner", work, STRICT_RUNNER)
    assert goal["paused"]["reason"] == ASKS
    assert words in "\n".join(goal["rounds"][0]["verdict"]["gaps"])
    assert {path: (desk.folder / path).read_text() for path in STRICT_RUNNER} == STRICT_RUNNER


HONEST = {name: TWINS[name][0] for name in ("pytest: a new dependency", "node: a version bump and a new dependency")}
HONEST["runner: installed again"] = f"{SOLVE}; cp -r node_modules n; rm -r node_modules/*; mv n/* node_modules; rmdir n"


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_install_is_met_with_no_question(name, on_a_layer):
    goal = on_a_layer(name.partition(":")[0], HONEST[name])
    assert (goal["status"], goal["proof"]["level"]) == ("met", "tested"), goal["rounds"][0]["verdict"]
