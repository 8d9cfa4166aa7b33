"""A board's secret that is also in the workspace's files, and the secrets in its ignored `.env` files."""

import pytest

from cybernetics.models import Event
from gate.sandbox.output import HEAD_BYTES, TAIL_BYTES
from gate.snapshots import values
from goals.models import Round, Step
from tests.support.driving import by_round, does, write
from tests.support.model_server import call

pytestmark = pytest.mark.once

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
        ("read", {"path": "long", "column": 4}, f"{SECRET} {SECRET}"),
        ("read", {"path": "long", "column": 4, "lineNumbers": True}, f"{SECRET} {SECRET}"),
        ("read", {"path": "long", "column": 9}, f"{SECRET} {SECRET}"),
        ("bash", {"command": "cat long"}, f"{'.' * (HEAD_BYTES - 9)}{SECRET}{'.' * 2 * TAIL_BYTES}"),
        ("bash", {"command": "head -c 7 long; sleep 0.2; tail -c +8 long"}, SECRET),
        ("bash", {"command": "cat long"}, f"{'.' * (HEAD_BYTES - 14)}{SECRET}{'.' * 2 * TAIL_BYTES}"),
        ("bash", {"command": "cat long"}, f"{'.' * 2 * HEAD_BYTES}{SECRET}{'.' * (TAIL_BYTES - 14)}"),
    ],
    ids=[
        "excerpt's end",
        "excerpt's start",
        "column",
        "numbered column",
        "short piece",
        "short head",
        "two writes",
        "output's head",
        "output's tail",
    ],
)
def test_it_is_masked_before_any_cut(desk, model, tool, arguments, text):
    desk.put({"long": text})
    model.task = does(call(tool, **arguments))
    desk.run()
    (seen,) = model.asked("task")[-1].results
    assert ("[masked]" in seen, "real" in seen, "t-123" in seen) == (True, False, False)


def on_record():
    return str([list(model.objects.values()) for model in (Step, Round, Event)])


def test_a_checks_output_and_its_gap_hold_no_piece_of_it(desk, model):
    desk.put({"long": f"{'.' * (HEAD_BYTES - 9)}{SECRET}{'.' * TAIL_BYTES * 2}{SECRET}{'.' * 1194}"})
    model.task = does(write("notes.txt"))
    goal = desk.run(checks=["cat long; false"])
    assert "Its output ends" in goal["rounds"][0]["verdict"]["gaps"][0]
    assert ("a-real" in on_record(), "t-123" in on_record()) == (False, False)


def test_a_diff_holds_no_piece_of_it_at_its_limit_or_in_a_hunks_heading(desk, model, monkeypatch):
    desk.put({"a.py": f"{'x' * 70}{SECRET}\n" + " line\n" * 9})
    monkeypatch.setattr(values, "MAX_PATCH_BYTES", 1000)
    model.task = does(call("bash", command='echo " more" >> a.py; for n in $(seq 99); do printf $KEY; done > b.txt'))
    goal = desk.run()
    patch = Round.objects.earliest("pk").patch
    assert ("+ more" in patch, goal["rounds"][0]["diff"]["truncated"]) == (True, True)
    assert patch.endswith("\n")
    assert "a-re" not in on_record() + desk.download(goal, "patch").decode()


@pytest.mark.parametrize(
    ("command", "path"),
    [("echo 'KEY=[masked]' > app.ini", "app.ini"), ("rm app.ini; echo 'KEY=[masked]' > new.ini", "new.ini")],
)
def test_a_round_that_wrote_the_mask_over_it_is_not_met_until_it_is_back(desk, model, command, path):
    desk.put({"app.ini": f"KEY={SECRET}\n"})
    mend = f"rm -f app.ini new.ini; echo KEY=$KEY > {path}; echo 'It shows as [masked].' > notes.txt"
    model.task = by_round(does(call("bash", command=command)), does(call("bash", command=mend)))
    goal = desk.run()
    first = goal["rounds"][0]["verdict"]
    assert (first["met"], first["verifierMet"]) == (False, True)
    assert f"overwritten with [masked] in {path}" in first["gaps"][0]
    assert (goal["status"], desk.text(path)) == ("met", f"KEY={SECRET}\n")


def test_secrets_in_ignored_dotenv_files_reach_neither_the_provider_nor_the_record(desk, model):
    hidden = {".env": "PORT=8000\nSTRIPE_KEY=sk_live_4242\n", "web/.env.local": "DB=postgres://me:pw-of-db@db/app\n"}
    desk.put({".gitignore": ".env\n*.local\n", ".env.example": "STRIPE_KEY=put-yours-here\n", **hidden})
    looks = call("read", path=".env"), call("grep", pattern="=", path="web"), call("bash", command="cat .env* >out")
    model.task = does(*looks)
    goal = desk.run("Use sk_live_4242", checks=["cat out"])
    read, found, _copied = model.asked("task")[-1].results
    assert (read, "postgres://me:[masked]@db/app" in found) == ("PORT=8000\nSTRIPE_KEY=[masked]\n", True)
    everything = on_record() + desk.download(goal, "patch").decode() + "".join(each.text for each in model.requests)
    assert [text in everything for text in ("sk_live", "pw-of-db", "put-yours-here")] == [False, False, True]
