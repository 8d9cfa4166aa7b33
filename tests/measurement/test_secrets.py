"""A board's secret that is also in the workspace's files."""

import pytest

from cybernetics.masking import Masker, ending
from gate.sandbox.output import HEAD_BYTES, TAIL_BYTES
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


@pytest.mark.parametrize(
    ("tool", "arguments", "text"),
    [
        ("grep", {"pattern": "needle"}, f"needle{'.' * 180}{SECRET}"),
        ("grep", {"pattern": "needle"}, f"{SECRET}{'.' * 36}needle{'.' * 200}"),
        ("read", {"path": "long", "column": 4}, SECRET),
        ("read", {"path": "long", "column": 4, "lineNumbers": True}, SECRET),
        ("bash", {"command": "cat long"}, f"{'.' * (HEAD_BYTES - 14)}{SECRET}{'.' * 2 * TAIL_BYTES}"),
        ("bash", {"command": "cat long"}, f"{'.' * 2 * HEAD_BYTES}{SECRET}{'.' * (TAIL_BYTES - 14)}"),
    ],
    ids=["excerpt's end", "excerpt's start", "column", "numbered column", "output's head", "output's tail"],
)
def test_what_a_cut_leaves_of_it_is_masked(desk, model, tool, arguments, text):
    desk.put({"long": text})
    model.task = does(call(tool, **arguments))
    desk.run()
    (seen,) = model.asked("task")[-1].results
    assert ("[masked]" in seen, "real" in seen) == (True, False)


def test_only_a_long_piece_beside_a_cut_is_masked():
    clean = Masker.knowing({SECRET}).clean
    assert clean(f"{SECRET[:12]}\n[A long line cut.]") == "[masked]\n[A long line cut.]"
    assert clean(ending(f"{SECRET} failed", 20)) == "…[masked] failed"
    for text in (f"{SECRET[:11]}…{SECRET[-11:]}", f"{SECRET[:14]}\n[section]\n{SECRET[-14:]}"):
        assert clean(text) == text
