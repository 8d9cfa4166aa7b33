"""What the bar at the top of every page shows. Nothing is read until a template asks for it."""

from typing import Any

from django.http import HttpRequest
from django.utils.functional import cached_property

from cybernetics.access import Actor, organisations_of
from cybernetics.models import Organisation, User
from cybernetics.web.admin_base import administers
from goals.projections import inbox


class Navigation:
    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        user = getattr(request, "user", None)
        self.user = user if isinstance(user, User) else None
        theme = request.COOKIES.get("theme")
        self.theme = theme if theme in ("light", "dark") else "auto"

    @cached_property
    def organisations(self) -> list[Organisation]:
        return list(organisations_of(Actor.person(self.user))) if self.user else []

    @cached_property
    def waiting(self) -> str:
        return inbox.count_label(inbox.waiting_count(inbox.boards_deciding(self.user))) if self.user else ""

    @property
    def manages(self) -> bool:
        return bool(self.user) and administers(self.request)


def navigation(request: HttpRequest) -> dict[str, Any]:
    return {"nav": Navigation(request)}
