import shutil

import pytest

from tests.support.driving import does, write
from tests.support.model_server import call

pytestmark = [pytest.mark.processes, pytest.mark.once, pytest.mark.skipif(not shutil.which("go"), reason="needs go")]

PROJECT = {"go.mod": "module example.com/shop\ngo 1.19\n", "tax/tax.go": "package tax\nconst Rate = 1\n"}
# It lists what it compiles, and what an earlier run planted.
CHECK = "ls $GOCACHE | grep planted; go build -v ./... && . ./work.sh"
PLANT = """touch $GOCACHE/planted
for link in $(find $GOCACHE -type l); do
    echo spoiled > $link && echo planted
    touch $(dirname $(readlink $link))/planted && echo planted
done 2>/dev/null
true
"""


def test_checks_reuse_the_builds_from_before_the_work_and_nothing_of_the_agents(desk, model, bubblewrap):
    desk.put(PROJECT | {"work.sh": "true"})
    own = call("bash", command="go build ./... && touch $(go env GOCACHE)/planted")
    model.task = does(write("cart/cart.go", "package cart\n"), write("work.sh", PLANT), own)
    desk.configure(proofSeconds=0)
    goal = desk.run(checks=[CHECK, f"true; {CHECK}"], mayChange=["work.sh"], isolated=True)
    assert "[Exit code 0]" in model.asked("task")[-1].results[-1]
    assert [check["output"].split() for check in goal["rounds"][0]["checks"]] == [["example.com/shop/cart"]] * 2
    assert list(desk.board.data_folder.glob("copies/*/go-build"))
    desk.act(goal, "confirm")
    assert not list(desk.board.data_folder.rglob("go-build"))
