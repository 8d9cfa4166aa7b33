"""Text from people and models stays text."""

import re
from html.parser import HTMLParser

import pytest

from cybernetics.actions.redaction import redact
from cybernetics.models import Chain
from goals.actions.messages import post_message
from goals.models import Round
from goals.pages import charts, text
from tests.pages.scene import build_scene

HOSTILE = "\"'><script>alert(1)</script><img src=x onerror=alert(1)>{{7*7}}"

OUR_FILE = re.compile(r"/static/|/goals/cyb-\w+/rounds/\d+/screenshots/[\w.-]+$")


class Markup(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def unsafe(self):
        return [
            (tag, attributes)
            for tag, attributes in self.tags
            if (tag in ("script", "img", "iframe", "style") and not OUR_FILE.match(attributes.get("src", "")))
            or any(name == "style" or name.startswith("on") for name in attributes)
            or attributes.get("href", "").lower().startswith(("javascript:", "data:"))
        ]


def test_hostile_text_stays_text_on_every_page(board, team, model, work):
    scene = build_scene(board, team, model, work, saying=HOSTILE)
    goal, runs = f"/goals/{scene.goal.pk}/", [f"/runs/{run.pk}/" for run in board.runs.all()]
    pages = ["/inbox/", f"/boards/{board.pk}/", f"/boards/{board.pk}/?tab=control", goal, f"{goal}revise/"]
    for address in (*pages, f"{goal}rounds/1/diff/", f"/goals/{scene.approval.goal_id}/", *runs):
        response = team.member.web.get(address)
        page = Markup(response.text)
        assert page.unsafe() == [], address
        assert HOSTILE in page.text, address
        assert "unsafe" not in response["Content-Security-Policy"]
    assert Markup(team.member.web.get(f"/boards/{board.pk}/", {"q": HOSTILE}).text).unsafe() == []

    artifact = team.member.web.get(f"{goal}rounds/1/artifacts/0/")
    assert artifact.text == HOSTILE
    assert artifact["Content-Type"] == "application/octet-stream"
    assert artifact["Content-Disposition"] == 'attachment; filename="notes.html"'


@pytest.mark.parametrize(
    "source",
    [
        "![secret](https://elsewhere.example/pixel.png)",
        "![secret][ref]\n\n[ref]: //elsewhere.example/pixel.png",
        "[click](javascript:alert(1)) <JavaScript:alert(1)> [click](data:image/png;base64,AAAA)",
        '<div hx-post="/demo/" hx-trigger="load" id="feed">',
        "| a |\n|:-:|\n| b |",
        '```"><script>\ncode\n```',
        "> " * 5000 + "deep",
    ],
    ids=range(7),
)
def test_markdown_brings_nothing_active(source):
    page = Markup(text.markdown(source))
    assert page.unsafe() == []
    assert {name for _tag, attributes in page.tags for name in attributes} <= {"href", "rel"}


def test_markdown_keeps_its_structure():
    tags = [tag for tag, _ in Markup(text.markdown("**Bold** [link](https://example.org)\n\n- `code`")).tags]
    assert tags == ["p", "strong", "a", "ul", "li", "code"]


def test_a_call_is_shown_as_what_it_does():
    assert text.arguments({"command": "ls \u202egpj.exe"}) == [("command", "ls \\u202egpj.exe")]
    assert text.arguments('{"path": "\\ud800", "n": [1]}') == [("path", "\\ud800"), ("n", "[1]")]
    assert text.arguments('{"broken') == [("", '{"broken')]


def test_a_redaction_reaches_a_page_that_is_open(board, team, model):
    message = post_message(board, "My key is not-for-sharing-123", actor=team.member.actor)
    since = Chain.objects.get(pk=team.organisation.chain_id).length
    redact(team.organisation, "not-for-sharing-123", actor=team.operator.actor)
    headers = {"Live-Since": str(since), "Live-After": str(message.pk)}
    update = team.member.web.get(f"/boards/{board.pk}/", headers=headers).text
    assert "My key is" in update
    assert "not-for-sharing" not in update


def test_the_gap_chart_never_shows_an_unmet_or_unverified_round_as_closed():
    red = [{"pass": False}] * 2
    rounds = [
        Round(number=1, checks=red, verdict={"met": False, "criteria": red}),
        Round(number=2, verdict={"met": False}),
        Round(number=3, verdict={"met": True, "quick": True}),
        Round(number=4, verdict={"met": True}),
    ]
    bars = charts.gap_chart(red, rounds)
    assert [bar.value for bar in bars] == ["2", "4", "✕", "?", "✓"]
    assert [charts.FLOOR - bar.top for bar in bars] == [charts.TALLEST / 2, charts.TALLEST, 0, 0, 0]


def test_the_cost_chart_is_in_money_only_if_every_round_has_a_price():
    first = {"number": 1, "tokens": 1500, "dollars": 0.5, "unpriced": 0}
    second = {"number": 2, "tokens": 9, "dollars": 0.02, "unpriced": 0}
    assert [bar.value for bar in charts.cost_chart([first, second])] == ["$0.50", "$0.0200"]
    assert [bar.value for bar in charts.cost_chart([first, second | {"unpriced": 1}])] == ["1.5k", "9"]
