"""What all routes share: the token, the errors and paging."""

from typing import Annotated, Any, Generic, TypeVar, cast

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Router
from ninja.security import HttpBearer
from pydantic import BaseModel, Field

from cybernetics import limits
from cybernetics.access import Actor
from cybernetics.config import CamelModel
from cybernetics.web import rates
from goals.actions.state import Seen
from goals.projections.shapes import Json, Shape

Item = TypeVar("Item")

Number = Annotated[int, Field(ge=0, lt=2**63)]
Limit = Annotated[int, Field(ge=1, le=limits.PAGE_ITEMS)]


class Request(HttpRequest):
    auth: Actor


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Actor | None:
        """Returns the token's actor. A request with an `Idempotency-Key` calls this twice, but is counted once."""
        actor = getattr(request, "auth", None)
        if actor is None and (actor := Actor.bearing(token)) and actor.token:
            rates.limiter.admit(actor.token.pk)
            cast(Request, request).auth = actor
        return actor


class OnRound(CamelModel):
    round: Number | None = Field(None, description="The round that was seen. If it is not the latest, that is a 409.")

    @property
    def seen(self) -> Seen:
        return Seen(self.round)


class Error(BaseModel):
    detail: str
    warnings: list[str] = Field([], description="From `confirm`: what `acceptWarnings` would accept.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]


class CountedPage(Page[Item], Generic[Item]):
    count: int


def replies(success: Any) -> dict[Any, Any]:
    return {200: success, frozenset({401, 403, 404, 409, 413, 422, 429}): Error}


def window(shape: type[Shape], rows: QuerySet[Any], after: int | None, before: int | None, limit: int) -> Json:
    """Returns a `Page`, oldest first: the next rows after an id, or else the latest ones."""
    if before is not None:
        rows = rows.filter(pk__lt=before)
    if after is not None:
        return {"items": [shape.of(row) for row in rows.filter(pk__gt=after).order_by("pk")[:limit]]}
    return {"items": [shape.of(row) for row in rows.order_by("-pk")[:limit]][::-1]}


def counted(shape: type[Shape], rows: QuerySet[Any], offset: int, limit: int) -> Json:
    """Returns a `CountedPage`."""
    count = rows.count()
    return {"items": [shape.of(row) for row in rows[min(offset, count) :][:limit]], "count": count}


def new_router(tag: str) -> Router:
    return Router(tags=[tag], by_alias=True)
