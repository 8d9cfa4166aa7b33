import json
import re
from pathlib import Path

import pytest

from cybernetics.masking import Masker

MANUAL = Path(__file__).parents[2] / "docs/reference/webhooks.md"


@pytest.fixture(autouse=True)
def public_url(settings):
    settings.PUBLIC_URL = "https://goals.example.com"


def test_the_body_is_the_one_in_the_manual(team, board, webhook, happen, deliver, receiver):
    shown = json.loads(re.search(r"```json\n(.*?)```", MANUAL.read_text(), re.S)[1])
    event = happen("goal.paused", title="Choose a licence", note="MIT or Apache?", reason="human-input", round=1)
    deliver()
    assert receiver.requests[0].json == {
        "type": shown["type"],
        "timestamp": event.at.isoformat(timespec="milliseconds"),
        "data": shown["data"]
        | {"organisation": team.organisation.slug, "boardId": board.pk, "boardTitle": board.title}
        | {"goalId": "cyb-1", "url": "https://goals.example.com/goals/cyb-1/", "seq": event.seq},
    }


def test_an_approval_names_its_goal_but_not_its_arguments(board, webhook, happen, deliver, receiver):
    happen("round.opened", title="Ship it")
    asked = {"tool": "bash", "args": {"command": "pip install"}, "access": "use the network", "reason": "For tests."}
    happen("approval.requested", title=None, approvalId=7, **asked)
    deliver()
    data = receiver.requests[0].json["data"]
    assert (data["goalTitle"], data["approvalId"], data["text"]) == ("Ship it", 7, "use the network\nFor tests.")
    assert board.pk in data["url"]
    assert b"pip install" not in receiver.requests[0].body


def test_without_a_public_url_there_is_no_link(webhook, happen, deliver, receiver, settings):
    settings.PUBLIC_URL = ""
    happen()
    deliver()
    assert receiver.requests[0].json["data"]["url"] is None


def test_secrets_are_masked_and_long_text_is_cut(team, webhook, happen, deliver, receiver):
    happen(note=f"{webhook.secret} {webhook.url} " + "x" * 5000)
    deliver()
    assert receiver.requests[0].json["data"]["text"] == "[masked] [masked] ".ljust(1999, "x") + "…"
    assert {webhook.secret, webhook.url} <= set(Masker.of(team.organisation.pk).secrets)


def test_a_slack_message_quotes_the_text_and_links_the_goal(board, hook, happen, deliver, receiver):
    hook(format="slack")
    happen("goal.paused", note="MIT or Apache?\n\nSay which.", reason="human-input")
    deliver()
    assert receiver.requests[0].json["text"].split("\n") == [
        "*A goal waits for a person*",
        f"> Mend it · {board.title}",
        "> MIT or Apache?",
        "> Say which.",
        "https://goals.example.com/goals/cyb-1/",
    ]


def test_text_in_a_slack_message_stays_text(hook, happen, deliver, receiver):
    hook(format="slack")
    live = ["<!channel>", "<@U1>", "@here", "#general", "<https://a.test|b>", "[b](//a.test)", "www.a.test", "&lt;"]
    happen("goal.failed", title="\n".join(live), note="\r".join(live))
    deliver()
    _headline, *quoted, _link = receiver.requests[0].json["text"].splitlines()
    assert all(line.startswith("> ") for line in quoted)
    text = "".join(line[2:] for line in quoted)
    assert not re.search(r"[<>]|[@#]\w|://|\]\(|\w\.\w", text)
    assert quoted[-1] == "> &amp;lt;"
