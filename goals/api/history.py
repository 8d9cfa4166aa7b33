from datetime import date
from typing import Annotated

from ninja import Query, Schema
from pydantic import Field
from typing_extensions import TypedDict

from cybernetics.access import Right, authorise, get_organisation
from cybernetics.audit.verify import State
from goals.api.base import Limit, Number, Request, new_router, replies
from goals.projections.history.filters import EventFilter
from goals.projections.payoff import Payoff, payoff_of
from goals.projections.records import EventJson
from goals.projections.shapes import OrNull, source

router = new_router("history")


class Filters(Schema):
    q: str = Field("", description="Words that must all occur, in any case. Double quotes keep a phrase together.")
    actor: str = Field("", description="A whole name, in any case.")
    board: str = ""
    goal: str = Field("", description="An id, or else a title, or else part of a title.")
    type: str = ""
    since: date | None = None
    until: date | None = None


class FoundEvent(EventJson):
    # It reads a `Row`.
    id: int = source("event", "pk")
    sentence: str
    details: list[str]
    """What the sentence leaves out, such as each setting that changed."""
    board_id: OrNull = source("event", "board_id")
    board_title: OrNull
    goal_title: OrNull
    command: OrNull = source("call", "command")
    request_seq: Annotated[int | None, Field(default=None)] = source("request", "seq")
    """Of the event on the same board that asked for this decision."""
    taken_back_by: OrNull = source("taken_back", "actor_name")
    state: State


class FoundEvents(TypedDict):
    items: list[FoundEvent]
    unindexed: int
    """Events that `q` could not be tried on yet, as just after an upgrade."""


@router.get("/orgs/{slug}/events", response=replies(FoundEvents))
def search_events(
    request: Request, slug: str, filters: Query[Filters], before: Number | None = None, limit: Limit = 50
) -> FoundEvents:
    """The audit history, newest first, for reviewers and admins. Give the last `id` as `before` to go on."""
    organisation = get_organisation(request.auth, slug)
    authorise(request.auth, organisation.pk, Right.AUDIT)
    form = EventFilter(request.auth, organisation, filters.model_dump())
    form.require_valid()
    events = form.newest(limit, before="" if before is None else str(before))
    return {"items": [FoundEvent.of(row) for row in form.rows(events)], "unindexed": form.unindexed}


@router.get("/orgs/{slug}/usage", response=replies(Payoff))
def read_payoff(request: Request, slug: str, by: str = "board", year: str | None = None) -> Payoff:
    """A year's goals and their cost, by `board`, `agent` or `model`, on the boards that you see."""
    return payoff_of(request.auth, get_organisation(request.auth, slug), by, year)
