import pytest

from tests.pages.scene import build_scene


@pytest.fixture
def scene(board, team, model, work):
    return build_scene(board, team, model, work)
