"""Agents look at a web page, and people are shown what they saw."""

import io
import re
import shutil

import pytest
from PIL import Image

from gate.sandbox import Backend
from tests.support.driving import UNMET, by_round, does, refused, write
from tests.support.model_server import call
from tests.support.scripts import report, steps, verdict

SERVE = "python3 -m http.server 8123 --bind 127.0.0.1"
WAIT = "until curl -so /dev/null 127.0.0.1:8123; do sleep .1; done"


def png(size=(16, 10)):
    Image.new("RGB", size).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


def leaves(commands):
    return call("bash", command=f"mkdir ~/screenshots && cp *.png ~/screenshots && cd ~/screenshots && {commands}")


def page_of(desk, goal):
    return desk.team.member.web.get(f"/goals/{goal['goalId']}/").content.decode()


def looks(backend, *before, ending):
    """Takes the screenshot with the very command that its instructions give."""

    def script(request):
        (command,) = re.findall(r"`(mkdir -p ~/screenshots [^`]+)`", request.text)
        if backend is Backend.BUBBLEWRAP:
            start, url = [call("bash", command=SERVE, background=True), call("bash", command=WAIT)], "127.0.0.1:8123"
            command = command.replace("URL", f"http://{url}/")
        else:
            start, command = [], command.replace("URL", "file://$PWD/index.html")
        shoot = call("bash", command=command.replace("NAME", "home"))
        return [*before, *start, shoot, call("read", path="~/screenshots/home.png"), ending][request.step]

    return script


@pytest.mark.processes
@pytest.mark.once
@pytest.mark.skipif(not shutil.which("chromium-headless-shell"), reason="needs chromium-headless-shell")
def test_both_agents_see_the_page_and_the_result_shows_their_pictures(desk, model, sandbox):
    desk.put({"index.html": "<body style='background: red'>"})
    model.task = looks(sandbox, write("index.html", "<body style='background: blue'>"), ending=report())
    model.verify = looks(sandbox, ending=verdict())
    goal = desk.run()

    assert goal["status"] == "met"
    assert [path.name for path in desk.folder.iterdir()] == ["index.html"]
    assert goal["rounds"][0]["screenshots"] == ["task-1-home.png", "verifier-1-home.png"]
    assert goal["rounds"][0]["refusedHosts"] == []
    review = page_of(desk, goal).partition('id="screenshots"')[2].partition('id="choices"')[0]
    for role, name in zip(("task", "verify"), goal["rounds"][0]["screenshots"], strict=True):
        data = desk.download(goal, f"rounds/1/screenshots/{name}")
        assert Image.open(io.BytesIO(data)).getpixel((5, 5))[:3] == (0, 0, 255)
        assert len(model.asked(role)[-1].images) == 1
        shown = desk.team.member.web.get(re.search(rf'<img src="([^"]+{name})"', review)[1])
        assert (shown.content, shown["Content-Type"], shown["X-Content-Type-Options"]) == (data, "image/png", "nosniff")


def test_only_real_pictures_are_kept_and_within_the_limits(desk, model, bubblewrap, tmp_path):
    (tmp_path / "private.png").write_bytes(png())
    desk.put({"0-wide.png": png((4000, 10)), "1-cut.png": png()[:40], "2-page.png": "<svg onload='alert(1)'/>"})
    desk.put({"5 <b>é.png": png(), **{f"{number}.png": png() for number in range(6, 10)}})
    model.task = does(leaves(f"ln -s {tmp_path}/private.png 3.png; mkfifo 4.png; mv 6.png 6.html"))
    model.verify = steps(call("bash", command=f"ln -s {tmp_path} ~/screenshots"), verdict())
    goal = desk.run()
    names = goal["rounds"][0]["screenshots"]
    assert names == ["task-1-0-wide.png", "task-6-5-be.png", "task-7-6.png", "task-8-7.png"]
    assert Image.open(io.BytesIO(desk.download(goal, f"rounds/1/screenshots/{names[0]}"))).size == (2000, 5)
    for name in ("absent.png", "%2E%2E", "a%00"):
        assert refused(desk.api.get(f"/goals/{goal['goalId']}/rounds/1/screenshots/{name}"), 404)


def test_pictures_lead_the_result_until_the_work_goes_on(desk, model, bubblewrap):
    desk.put({"a.png": png()})
    model.task, model.verify = by_round(does(leaves("true")), does(write("b"))), by_round(UNMET, steps(verdict()))
    page = page_of(desk, desk.run())
    assert ('id="screenshots"' in page, 'id="round-1-screenshots"' in page) == (False, True)

    model.task = does(write("c"), leaves("true"))
    goal = desk.act(desk.run(), "recheck")
    assert (goal["round"], 'id="screenshots"' in page_of(desk, goal)) == (2, True)
