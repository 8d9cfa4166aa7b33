from datetime import timedelta

import pytest
from django.utils import timezone

from goals.models import Routine
from tests.support.driving import ok
from tests.support.working import work_until_quiet


class Handle:
    """One routine, through the API of the person who made it."""

    def __init__(self, driver, **body):
        self.api = driver.api
        self.made = ok(self.api.post(f"/boards/{driver.board.pk}/routines", {"title": "Tidy up", **body}))
        self.id, self.path = self.made["id"], f"/routines/{self.made['id']}"

    def read(self):
        return ok(self.api.get(self.path))

    def outcomes(self):
        return [run["outcome"] for run in self.read()["runs"]]

    def call(self, **body):
        return ok(self.api.post(f"{self.path}/run", body))

    def run(self, **body):
        """Gives the run once all that follows from it is done."""
        self.call(**body)
        work_until_quiet()
        return self.read()["runs"][0]

    def fall_due(self, **ago):
        Routine.objects.filter(pk=self.id).update(next_at=timezone.now() - timedelta(**ago))


@pytest.fixture
def routine(desk):
    return lambda **body: Handle(desk, **body)
