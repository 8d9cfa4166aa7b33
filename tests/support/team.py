"""An organisation with one person of each kind, and people from outside it."""

from dataclasses import dataclass
from pathlib import Path

from django.test import Client
from django.utils.functional import cached_property

from cybernetics.access import TERMINAL, Actor
from cybernetics.actions.members import add_member, create_token
from cybernetics.actions.organisations import create_organisation
from cybernetics.models import Organisation, User


class Api:
    """Paths are under /api/v1, and bodies are JSON."""

    def __init__(self, token):
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def get(self, path, **query):
        return self.client.get(f"/api/v1{path}", query)

    def post(self, path, body=None, *, headers=None, **fields):
        return self.client.post(f"/api/v1{path}", body or fields, content_type="application/json", headers=headers)

    def patch(self, path, body=None, **fields):
        return self.client.patch(f"/api/v1{path}", body or fields, content_type="application/json")

    def delete(self, path):
        return self.client.delete(f"/api/v1{path}")

    def tool(self, board, action, **arguments):
        return self.post(f"/boards/{board.pk}/tool", action=action, **arguments)


@dataclass
class Person:
    user: User
    actor: Actor
    token: str = ""

    @cached_property
    def api(self):
        return Api(self.token)

    @cached_property
    def web(self):
        client = Client()
        client.force_login(self.user)
        return client


@dataclass
class Team:
    organisation: Organisation
    admin: Person
    member: Person
    colleague: Person
    reviewer: Person
    agent: Person
    """A member, with an agent's token."""
    outsider: Person
    """The admin of another organisation."""
    operator: Person
    root: Path | None = None


def make_team():
    organisation = create_organisation("team", actor=TERMINAL)
    roles = {"admin": "admin", "member": "member", "colleague": "member", "reviewer": "reviewer"}
    operator = User.objects.create_superuser("operator")
    return Team(
        organisation,
        **{name: _person(organisation, name, role) for name, role in roles.items()},
        agent=_person(organisation, "agent", "member", "agent"),
        outsider=_person(create_organisation("other", actor=TERMINAL), "outsider", "admin"),
        operator=Person(operator, Actor.person(operator)),
    )


def _person(organisation, name, role, kind="person"):
    membership = add_member(organisation, name, role, actor=TERMINAL)
    token = create_token(membership, kind, actor=TERMINAL)
    return Person(membership.user, Actor.bearing(token) if kind == "agent" else Actor.person(membership.user), token)
