import json
import shutil
from pathlib import Path

import pytest

from cybernetics.access import TERMINAL
from goals.exchange.importing import import_folder


@pytest.fixture
def folder(tmp_path):
    """A copy of the sample, in the formats that the plugin writes."""
    return shutil.copytree(Path(__file__).parent / "sample", tmp_path / "files")


@pytest.fixture
def run_import(team, folder):
    def run_import(path=folder, organisation=team.organisation, **options):
        return import_folder(organisation, path, actor=TERMINAL, **options)

    return run_import


@pytest.fixture
def imported(run_import):
    return run_import().boards[0]


@pytest.fixture
def write_board(folder):
    """Writes a second board, whose goals have the given keys over the fewest that the plugin writes."""

    def write_board(*goals, **keys):
        least = {"round": 0, "doneSummary": "", "subgoal": "Do it", "role": "default"}
        goals = [least | goal if isinstance(goal, dict) else goal for goal in goals]
        board = {"version": 1, "sessionId": "second", "savedAt": 1, "goals": goals} | keys
        (folder / "board-second.json").write_text(json.dumps(board))

    return write_board
