"""An event as people read it: a sentence, the details that it leaves out, and its links."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from string import Formatter
from typing import Any

from django.urls import reverse
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from cybernetics.audit.context import InContext, data_of, in_context
from cybernetics.audit.verify import State, states_of
from cybernetics.masking import shortened, visible
from cybernetics.models import Event, Role
from goals.projections.history.labels import field_of, spoken
from goals.projections.history.sentences import ACTORS, SENTENCES, UNKNOWN, UNKNOWN_OF_A_GOAL

VALUE_LENGTH = 200
SLUG = re.compile("[-a-zA-Z0-9_]+")
# The first of these that an event has is quoted under its sentence.
QUOTED = ("note", "text", "reason", "error", "problem", "cause", "summary")
# The sentence says these, or they are for programs.
UNSAID = {"status", "state", "outcome", "path", "archivedAt", "active", "snapshot", "head", "publicKey"}


@dataclass(frozen=True, kw_only=True)
class Row(InContext):
    slug: str = ""
    board_title: str = ""
    state: State = "whole"
    taken_back: Event | None = None
    """For a standing grant: the event that ended it."""

    @property
    def sentence(self) -> str:
        return self._wording.format_map(self._values)

    @property
    def linked_sentence(self) -> SafeString:
        marked = {name: format_html("<bdi>{}</bdi>", value) for name, value in self._values.items()}
        for name, tag in (("who", "<strong>{}</strong>"), ("command", "<code>{}</code>"), ("type", "<code>{}</code>")):
            if name in marked:
                marked[name] = format_html(tag, self._values[name])
        for name, url in (("goal", self.goal_url), ("board", self.board_url)):
            if name in marked and url:
                marked[name] = format_html('<a href="{}">{}</a>', url, self._values[name])
        return SafeString(self._wording.format_map(marked))

    @property
    def outcome(self) -> str:
        after = self._side("after")
        return str(after.get("outcome") or after.get("state") or after.get("status") or "")

    @property
    def words(self) -> str:
        """What somebody wrote with it."""
        known = self._side("after") | self.data
        return next((each for name in QUOTED if isinstance(each := known.get(name), str) and each), "")

    @property
    def details(self) -> list[str]:
        """What the sentence leaves out, never cut short: a few lines for each change, and then the other facts."""
        return [visible(line) for line in (*self._changes(), " ".join(self._facts())) if line]

    @property
    def url(self) -> str:
        return self._url_of(self.event)

    @property
    def request_url(self) -> str:
        plan = self.data.get("proposalId")
        if self.event.type.startswith("plan.") and type(plan) is int and plan > 0:
            return reverse("plan", args=[plan])
        return self._url_of(self.request)

    @property
    def taken_back_url(self) -> str:
        return self._url_of(self.taken_back)

    @property
    def goal_url(self) -> str:
        # Only someone who tampers can store an id that is no slug.
        return reverse("goal", args=[slug]) if (slug := self.event.goal_id) and SLUG.fullmatch(slug) else ""

    @property
    def board_url(self) -> str:
        return reverse("board", args=[self.event.board_id]) if self.event.board_id else ""

    def _changes(self) -> Iterator[str]:
        before, after = self._side("before"), self._side("after")
        pairs = {name: (before.get(name), after.get(name)) for name in before | after if before and after}
        for name, sides in self._side("changes").items():  # of a revision
            pairs[name] = (sides.get("before"), sides.get("after")) if isinstance(sides, dict) else (None, sides)
        for name, (old, new) in pairs.items():
            if old != new and name not in (*UNSAID, *QUOTED):
                yield "\n".join(field_of(self.event.type, name).change(old, new))

    def _facts(self) -> Iterator[str]:
        """Yields what was made or removed, and the rest of the data. Of a known type, only what has its own label."""
        before, after = self._side("before"), self._side("after")
        rest = {name: value for name, value in self.data.items() if name not in ("before", "after")}
        for name, value in (rest if before and after else before | after | rest).items():
            field = field_of(self.event.type, name)
            if name in (*UNSAID, *QUOTED, *self.call, "title") or (self._known_wording and not field.is_known):
                continue
            shown = spoken(value, field.choices)
            if (value or shown == "0") and shown != self._values.get(name):
                yield _("{label}: {value}.").format(label=field.label, value=shown.removesuffix("."))

    @cached_property
    def _known_wording(self) -> str:
        cases = [self.outcome, self.data.get("because"), *(name for name, value in self.data.items() if value)]
        keys = [*(f"{self.event.type}/{case}" for case in cases), self.event.type]
        return next((str(SENTENCES[key]) for key in keys if key in SENTENCES), "")

    @property
    def _wording(self) -> str:
        return self._known_wording or str(UNKNOWN_OF_A_GOAL if self.event.goal_id else UNKNOWN)

    @cached_property
    def _values(self) -> dict[str, str]:
        event = self.event
        known = self._side("before") | self._side("after") | self.data | self.call
        known |= {"who": _name_of(event), "type": event.type, "board": self.board_title}
        known |= {"goal": _("“%(title)s”") % {"title": self.goal_title or event.goal_id or self.board_title}}
        if known.get("role") in Role.values:
            known["role"] = Role(known["role"]).label
        if "command" in self.call and known.get("tool") != "bash":
            known["command"] = _spoken_call(known["command"])
        names = [name for _text, name, _format, _conversion in Formatter().parse(self._wording) if name]
        return {name: visible(shortened(spoken(known.get(name, "?")), VALUE_LENGTH)) for name in names}

    def _side(self, name: str) -> dict[str, Any]:
        return side if isinstance(side := self.data.get(name), dict) else {}

    def _url_of(self, event: Event | None) -> str:
        return reverse("audit_event", args=[self.slug, event.chain_id, event.seq]) if event else ""


def rows_of(events: Sequence[Event], slug: str, board_titles: Mapping[str, str]) -> list[Row]:
    deciding = {event.goal_id for event in events if event.type == "approval.decided"}
    ends = {_grant(each): each for each in Event.objects.filter(goal_id__in=deciding, type="approval.revoked")}
    rows = []
    for told, state in zip(in_context(events), states_of(events), strict=True):
        end = ends.get(_grant(told.event)) if told.event.type == "approval.decided" else None
        title = board_titles.get(told.event.board_id or "", "")
        rows.append(Row(**vars(told), slug=slug, board_title=title, state=state, taken_back=end))
    return rows


def _grant(event: Event) -> tuple[str, str]:
    return event.chain_id, str(data_of(event).get("approvalId"))


def _name_of(event: Event) -> str:
    """The record keeps the names of our own agents in English, and a teammate's with its serial name."""
    if event.actor_name == "controller" and event.actor_kind in ("agent", "controller"):
        return "Cybernetics"
    name = _(event.actor_name.partition(" teammate-")[0]) if event.actor_kind == "agent" else event.actor_name
    return str(ACTORS.get(event.actor_kind, "{name}")).format(name=name)


def _spoken_call(command: str) -> str:
    """A call of an MCP tool is stored as its name and its arguments in JSON."""
    tool, _space, arguments = command.partition(" ")
    with suppress(ValueError, RecursionError):
        if "__" in tool and arguments.startswith("{"):
            return f"{tool} {spoken(json.loads(arguments))}"
    return command
