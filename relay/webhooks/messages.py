"""Which events are announced, how they are worded, and how a request is signed."""

import base64
import hmac
import html
import json
import re
import secrets
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from cybernetics.masking import Masker, shortened
from cybernetics.models import Event
from relay.models import Topic, Webhook

TEST = "webhook.tested"
SECRET_PREFIX = "whsec_"
TEXT_CHARACTERS = 2000
PASSED_ON = ("round", "proof", "tool", "approvalId", "proposalId", "messageId")

# By event type: its topic, its headline, and the keys of its data that make up the text.
ANNOUNCED = {
    "approval.requested": (Topic.NEEDS_PERSON, _("An agent asks for approval"), ("access", "reason")),
    "proposal.made": (Topic.NEEDS_PERSON, _("An agent proposes a revision"), ("cause", "reason")),
    "plan.proposed": (Topic.NEEDS_PERSON, _("A plan waits to be accepted"), ("title", "reason")),
    "message.question": (Topic.NEEDS_PERSON, _("The agent has a question"), ("text",)),
    "goal.paused": (Topic.NEEDS_PERSON, _("A goal waits for a person"), ("note",)),
    "goal.met": (Topic.MET, _("A goal is met, and waits for confirmation"), ("note",)),
    "goal.confirmed": (Topic.CONFIRMED, _("A goal is confirmed"), ()),
    "goal.failed": (Topic.FAILED, _("A goal has failed"), ("note",)),
}
# Where a chat client would see a mention, a channel, an address or a Markdown link begin.
LIVE_TEXT = re.compile(r"(?<=[@#~\]])|(?<=[.:。])(?=[^\s.])")
ZERO_WIDTH_SPACE = "\u200b"


def topic_of(event: Event) -> Topic | None:
    if event.type not in ANNOUNCED or (event.type == "goal.paused" and event.data.get("reason") == "stepped"):
        return None
    return ANNOUNCED[event.type][0]


def body_of(webhook: Webhook, event: Event) -> bytes:
    data = _data(event, Masker.of(webhook.organisation_id))
    payload = {"type": event.type, "timestamp": event.at.isoformat(timespec="milliseconds"), "data": data}
    return json.dumps(_slack(data) if webhook.format == Webhook.Format.SLACK else payload).encode()


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    """The key that a signing secret encodes. Empty if it is not whsec_ and Base64."""
    with suppress(ValueError):
        if secret.startswith(SECRET_PREFIX):
            return base64.b64decode(secret.removeprefix(SECRET_PREFIX), validate=True)
    return b""


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signature = hmac.digest(key_of(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _data(event: Event, masker: Masker) -> dict[str, Any]:
    stored = masker.clean(event.data)
    topic, headline, text_keys = ANNOUNCED.get(event.type, (None, _("This is a test of the webhook"), ()))
    text = "\n".join(str(stored[key]) for key in text_keys if stored.get(key))
    if proof := stored.get("proof"):
        text += f"\n{proof['summary']}" if proof.get("summary") else ""
        text += f"\nProof level: {proof['level']}. {' '.join(proof['reasons'])}"
    path = reverse("board", args=[event.board_id]) if event.board_id else reverse("home")
    if event.type.startswith("goal."):
        path = reverse("goal", args=[event.goal_id])
    title = stored.get("title") if event.goal_id else None
    if event.goal_id and not title:
        # Goals live in a layer above, so the title comes from the log.
        opened = Event.objects.filter(goal_id=event.goal_id, type="round.opened").order_by("id").last()
        title = masker.clean(opened.data.get("title")) if opened else None
    return {
        "topic": topic,
        "headline": str(headline),
        "text": shortened(text, TEXT_CHARACTERS),
        "url": settings.PUBLIC_URL + path if settings.PUBLIC_URL else None,
        "organisation": event.organisation.slug,
        "boardId": event.board_id,
        "boardTitle": masker.clean(event.board.title) if event.board else None,
        "goalId": event.goal_id or None,
        "goalTitle": title,
        "seq": event.seq,
        "actor": {"kind": event.actor_kind, "name": event.actor_name},
        **{key: stored[key] for key in PASSED_ON if key in stored},
        **({"reason": stored["reason"]} if event.type == "goal.paused" else {}),
    }


def _slack(data: dict[str, Any]) -> dict[str, Any]:
    """A chat message with only `text`, which is all that Slack's imitators have in common."""
    about = " · ".join(" ".join(title.split()) for title in (data["goalTitle"], data["boardTitle"]) if title)
    lines = [line for line in (about, *data["text"].splitlines()) if line.strip()]
    quoted = ["> " + html.escape(LIVE_TEXT.sub(ZERO_WIDTH_SPACE, line), quote=False) for line in lines]
    text = "\n".join(filter(None, [f"*{data['headline']}*", *quoted, data["url"]]))
    return {"text": text, "unfurl_links": False, "unfurl_media": False}
