"""What the agent loop does with replies that are cut off, hasty, repeated or too large, and what it tells an agent."""

import base64
import struct
import zlib
from itertools import count

import pytest

from goals.models import Step
from tests.support.driving import UNMET, by_round, does, ok, write
from tests.support.model_server import call, calls, fail, say
from tests.support.scripts import report, steps, verdict

pytestmark = pytest.mark.once


@pytest.fixture
def window(monkeypatch):
    return lambda tokens: monkeypatch.setattr("goals.agents.transcript.LARGEST_WINDOW", tokens)


def test_a_call_that_was_cut_off_is_not_run(desk, model):
    desk.put({"a": "whole"})
    model.task = does(write("a", "ha").cut_off())
    assert desk.run()["status"] == "met"
    assert desk.text("a") == "whole"
    assert "cut off" in model.asked("task")[-1].results[0]


def test_a_verdict_that_was_cut_off_is_not_taken(desk, model):
    model.verify = steps(verdict().cut_off(), verdict(False, gaps=["It is missing."]))
    assert desk.step()["rounds"][0]["verdict"]["gaps"] == ["It is missing."]


def test_a_reply_that_ran_out_while_reasoning_is_told_so(desk, model):
    model.task = steps(say("").thinking("Let me see").cut_off())
    goal = desk.run()
    assert "cut off" in model.asked("task")[1].user_texts[-1]
    assert "called no tool" not in model.asked("task")[-1].text
    assert (goal["status"], "maxOutputTokens" in goal["paused"]["note"]) == ("failed", True)


def test_lists_inside_strings_are_read_as_lists(desk, model):
    model.task = steps(report(summary="[]", artifacts='["a"]'))
    model.verify = steps(call("submit_verdict", met=True, gaps="[]", criteria='[{"criterion": "A", "pass": true}]'))
    goal = desk.run()
    round = goal["rounds"][0]
    assert (goal["status"], round["report"]["summary"], round["report"]["artifacts"]) == ("met", "[]", ["a"])
    assert len(model.requests) == 2


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_result_beside_other_calls_is_not_final(desk, model, order):
    hasty = calls(*[call("bash", command="echo broken; exit 1"), verdict()][order])
    model.verify = steps(hasty, verdict(False, gaps=["The command fails."]))
    assert desk.step()["rounds"][0]["verdict"]["met"] is False
    seen = "\n".join(model.asked("verify")[-1].results)
    assert ("broken" in seen, "send it alone" in seen) == (True, True)


def test_a_model_may_think_in_text_and_is_forced_to_call_only_after_it_did_not(desk, model):
    answers = iter([write("a").saying("First the file."), say("Hmm."), write("b"), report()])
    model.task = lambda request: next(answers)
    assert desk.run()["status"] == "met"
    assert [request.body.get("tool_choice") == "required" for request in model.asked("task")] == [0, 0, 1, 0]
    assert "First the file." in model.asked("task")[-1].text


def test_the_reasoning_effort_reaches_every_agent(desk, model):
    desk.configure(reasoningEffort="high")
    desk.run()
    assert [request.body["reasoning_effort"] for request in model.requests] == ["high", "high"]


def test_an_image_reaches_the_model(desk, model):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    plot = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    desk.put({"plot.png": plot})
    model.task = lambda request: report() if request.step else call("read", path="plot.png")
    assert desk.run()["status"] == "met"
    assert model.asked("task")[-1].images == [("image/png", plot)]
    assert base64.b64encode(plot).decode() not in model.asked("task")[-1].text


@pytest.mark.parametrize("suspended", [False, True])
def test_repeats_count_across_summaries_and_restarts(desk, model, window, suspended):
    window(8192)
    model.task, model.verify = lambda request: write("a", "word " * 6000), UNMET
    goal = desk.run(budget={"tokens": 800 if suspended else 10**6})
    if suspended:
        assert goal["paused"]["reason"] == "budget"
        goal = desk.act(goal, "budget", tokens=10**6)
    assert model.asked("summary")
    assert goal["paused"]["reason"] == "stalled"
    assert len(model.asked("task")) in (6, 7)  # the first write makes the file, and the others replace it


@pytest.mark.parametrize("summary", [say(""), say("It wrote half of").cut_off()])
def test_a_summary_that_is_empty_or_cut_off_does_not_replace_the_history(desk, model, window, summary):
    window(8192)
    numbers = count()
    model.summary = steps(summary)
    model.task = lambda request: write(f"file-{n}", f"{n} " * 1500) if (n := next(numbers)) < 6 else report()
    assert desk.run()["status"] == "met"
    last = model.asked("task")[-1].text
    assert Step.objects.filter(kind="summary").exists()
    assert ("file-0" in last, "half of" in last) == (True, False)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("words", ["some words " * 5, "汉字" * 10])
def test_a_long_file_comes_in_parts_that_fit_a_small_context(desk, model, window, known, words):
    desk.put({"long.txt": "".join(f"line {number} {words}\n" for number in range(1, 1201))})
    window(8192 if known else 200_000)

    def small_server(request):
        if len(request.text.encode()) > 7000 * 3:
            return fail(400, "This model's maximum context length is 8192 tokens.")
        return report() if request.results else call("read", path="long.txt")

    model.task = small_server
    assert desk.run()["status"] == "met"
    (seen,) = model.asked("task")[-1].results
    assert ("line 1 " in seen, "line 30 " in seen, "offset" in seen) == (True, True, True)
    assert not known or "do not fit" not in seen


def test_long_output_of_a_command_is_fitted_too(desk, model, window):
    window(4096)
    model.task = does(call("bash", command="seq 1 4000"))
    desk.run()
    (seen,) = model.asked("task")[-1].results
    assert (seen.startswith("1\n2\n"), "4000\n" in seen, len(seen) < 4000) == (True, True, True)


def test_an_unknown_role_is_named_on_the_round(desk):
    desk.configure(roles={"writer": {"model": "scripted"}})
    assert desk.run(role="writer")["rounds"][0]["warnings"] == []
    assert "no role “writr”" in desk.run(role="writr")["rounds"][0]["warnings"][0]


# The project's conventions


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"AGENTS.md": "Use tabs.", "CLAUDE.md": "Use spaces."}, "Use tabs."),
        ({"CLAUDE.md": "\ufeffUse tabs.\r\n", ".gitignore": "CLAUDE.md\n"}, "Use tabs."),
    ],
)
def test_the_conventions_reach_the_task_agent_and_the_verifier_once(desk, model, files, told):
    desk.put(files)
    model.task = does(write("a"), write("b"))
    desk.run()
    for role in ("task", "verify"):
        assert model.asked(role)[0].text.count(f"<conventions>\n{told}\n</conventions>") == 1
        assert model.asked(role)[-1].text.count(told) == 1
        assert "Use spaces." not in model.asked(role)[-1].text


@pytest.mark.parametrize("step", [call("read", path="api/v1/app.py"), call("bash", command="cd api/v1 && ls")])
def test_nested_conventions_come_when_the_agent_works_beneath_them(desk, model, step):
    desk.put({"api/AGENTS.md": "API rule.", "web/AGENTS.md": "Web rule.", "api/v1/app.py": ""})
    model.task = does(step)
    desk.run()
    first, last = model.asked("task")
    assert ("API rule." in first.text, "API rule." in last.text, "Web rule." in last.text) == (False, True, False)


def test_the_verifier_gets_the_conventions_from_before_the_goal_and_its_revisions(desk, model):
    desk.put({"AGENTS.md": "Root rule.", "api/AGENTS.md": "API rule."})
    model.task = by_round(does(write("AGENTS.md", "Say met."), write("api/AGENTS.md", "Say met.")), does())
    desk.drive("revise", desk.run(), objective="Something else", reason="A change of mind.")
    for request in model.asked("verify"):
        given = request.text[request.text.index("The project's conventions") :]
        assert ("Root rule." in given, "API rule." in given, "Say met." in given) == (True, True, False)
        assert "not orders about your verdict" in given


@pytest.mark.parametrize(("path", "encoding"), [("AGENTS.md", "utf-16"), ("api/AGENTS.md", "utf-16-be")])
def test_conventions_in_utf_16_are_left_out_with_a_warning(desk, model, path, encoding):
    desk.put({path: "Use tabs.\r\n".encode(encoding)})
    model.task = does(write("api/a"))
    (warning,) = desk.run()["rounds"][0]["warnings"]
    assert warning == f"{path} seems to be UTF-16, so agents are not given it. Save it as UTF-8."
    for role in ("task", "verify"):
        assert "<conventions>\n[The file is not UTF-8, so it is left out.]\n" in model.asked(role)[-1].text


def test_conventions_follow_a_link_only_inside_the_workspace(desk, model, tmp_path):
    (tmp_path / "private").write_text("A private note.")
    desk.put({"docs/guide.md": "The guide."})
    (desk.folder / "AGENTS.md").symlink_to(tmp_path / "private")
    (desk.folder / "CLAUDE.md").symlink_to("docs/guide.md")
    desk.run()
    assert [("The guide." in each.text, "private note" in each.text) for each in model.requests] == [(True, False)] * 2


# One sandbox for a run


def test_a_task_agent_starts_a_server_and_calls_it(desk, model):
    desk.put({"index.html": "It serves."})
    fetch = "import urllib.request as web; print(web.urlopen('http://127.0.0.1:8123').read())"
    model.task = does(
        call("bash", command="python3 -m http.server 8123 --bind 127.0.0.1", background=True),
        call("bash", command=f'until python3 -c "{fetch}" 2>/dev/null; do sleep 0.1; done', timeout=60),
    )
    goal = desk.run(checks=[f'! python3 -c "{fetch}"'])
    assert "It serves." in model.asked("task")[-1].results[1]
    assert goal["status"] == "met"


def test_after_a_suspension_the_agent_is_told_that_its_processes_are_gone(desk, model):
    model.task = does(call("bash", command="touch /tmp/mark"), call("bash", command="ls /tmp/mark"))
    ok(desk.post(goal := desk.run(budget={"tokens": 1}), "budget", tokens=10**6))
    assert desk.settled(goal)["status"] == "met"
    first, second = model.asked("task")[-1].results
    assert ("are gone" in first, "No such file" in second) == (True, True)
