"""A board's secret that is also in the workspace's files."""

import pytest

from tests.support.driving import does, write
from tests.support.model_server import call

SECRET = "a-real-secret-123"


@pytest.fixture(autouse=True)
def secret(desk):
    desk.change_board(environment={"secrets": {"KEY": SECRET}})


def test_its_mask_is_never_written_over_it(desk, model):
    desk.put({".env": f"KEY={SECRET}\nA=1\n"})
    changes = write(".env", "KEY=[masked]\nA=2\n"), call("edit", path=".env", old="A=1", new="A=3")
    model.task = does(call("read", path=".env"), *changes)
    desk.run()
    seen, refusal, _edited = model.asked("task")[-1].results
    assert ("KEY=[masked]" in seen, "Use edit" in refusal) == (True, True)
    assert desk.text(".env") == f"KEY={SECRET}\nA=3\n"


def test_it_is_in_no_download_and_the_round_says_so(desk, model):
    model.task = does(call("bash", command="echo $KEY > leak"), artifacts=["leak"])
    goal = desk.run()
    assert "hold a secret" in goal["rounds"][0]["warnings"][0]
    assert desk.download(goal, "rounds/1/artifacts/0") == b"[masked]\n"
    assert desk.download(goal, "patch").endswith(b"+[masked]\n")
