"""A member who uses a served installation, as a program and in a browser."""

import time

import httpx2
from django.test import Client
from django.utils.functional import cached_property

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.members import add_member, create_token
from cybernetics.actions.organisations import create_organisation
from goals.models import Round


class Member:
    """In an organisation of their own."""

    def __init__(self, installation, slug="team", role="member"):
        self.installation, self.organisation = installation, create_organisation(slug, actor=TERMINAL)
        self.membership = add_member(self.organisation, f"{slug}-{role}", role, actor=TERMINAL)
        self.token = create_token(self.membership, "person", actor=TERMINAL)

    def new_board(self):
        return create_board(self.organisation, "Board", actor=TERMINAL)

    @cached_property
    def api(self):
        return self.installation.api(self.token)

    @cached_property
    def cookie(self):
        client = Client()
        client.force_login(self.membership.user)
        return "; ".join(f"{name}={cookie.value}" for name, cookie in client.cookies.items())

    @cached_property
    def browser(self):
        headers = {"Cookie": self.cookie}
        return httpx2.Client(base_url=self.installation.url, headers=headers, timeout=120, trust_env=False)

    def start(self, board, brief="Write the notes and the plan."):
        reply = self.api.post(f"/boards/{board.pk}/tool", json={"action": "start", "title": "Notes", "brief": brief})
        return reply.raise_for_status().json()["goalId"]


def wait_for_rounds(state, count, seconds=300):
    """Until so many rounds are in this state."""
    deadline = time.monotonic() + seconds
    while (found := Round.objects.filter(state=state).count()) < count:
        assert time.monotonic() < deadline, f"Only {found} of {count} rounds are {state}."
        time.sleep(0.2)
