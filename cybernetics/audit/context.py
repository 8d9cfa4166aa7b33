"""An event with what earlier events say about it: its goal's title, and the request that it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.functional import cached_property

from cybernetics.audit.calls import command_of
from cybernetics.models import Event

NAME_A_GOAL = ("goal.created", "goal.imported")
REQUESTS = ("approval.requested", "approval.refused", "proposal.made")


@dataclass(frozen=True)
class InContext:
    event: Event
    goal_title: str = ""
    request: Event | None = None

    @cached_property
    def data(self) -> dict[str, Any]:
        return data_of(self.event)

    @cached_property
    def call(self) -> dict[str, str]:
        """The `command` and `access` of an approval. Release 1.0.0 stored them with the request alone."""
        if not self.event.type.startswith("approval."):
            return {}
        known = (data_of(self.request) if self.request else {}) | self.data
        if "command" not in known and isinstance(known.get("args"), dict):
            known["command"] = command_of(str(known.get("tool")), known["args"])
        return {name: str(known[name]) for name in ("command", "access") if name in known}


def in_context(events: Sequence[Event]) -> list[InContext]:
    goals = {event.goal_id for event in events if event.goal_id}
    asking = {event.goal_id for event in events if _request_of(event)}
    titles, requests = {}, {}
    for event in Event.objects.filter(goal_id__in=goals, type__in=NAME_A_GOAL):
        if isinstance(after := data_of(event).get("after"), dict):
            titles[event.chain_id, event.goal_id] = str(after.get("title", ""))
    for event in Event.objects.filter(goal_id__in=asking, type__in=REQUESTS):
        if request := _request_of(event):
            requests[request] = event
    return [
        InContext(
            event,
            titles.get((event.chain_id, event.goal_id), ""),
            requests.get(request) if (request := _request_of(event)) and event.type not in REQUESTS else None,
        )
        for event in events
    ]


def data_of(event: Event) -> dict[str, Any]:
    try:
        return {**event.data}
    except (ValueError, TypeError):
        # Tampered with, which is when a reviewer most needs to read it.
        return {"payload": event.payload}


def _request_of(event: Event) -> tuple[str, str, str] | None:
    kind = event.type.partition(".")[0]
    return (event.chain_id, kind, str(data_of(event).get(f"{kind}Id"))) if kind in ("approval", "proposal") else None
