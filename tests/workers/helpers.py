import re
import threading

from cybernetics.actions.boards import create_board
from goals.models import Goal
from tests.support.driving import Driver
from tests.support.installation import eventually
from tests.support.model_server import call
from tests.support.scripts import report


class Held:
    """A task agent whose model call stays open until the test lets that job go."""

    def __init__(self):
        self.arrived, self.let_go, self.all = [], set(), False
        self.changed = threading.Condition()

    def __call__(self, request):
        job = re.search(r"job-\w+", request.text)[0]
        with self.changed:
            self.arrived.append(job)
            self.changed.wait_for(lambda: self.all or job in self.let_go, timeout=120)
        return report()

    def release(self, *jobs):
        """With none named, all."""
        with self.changed:
            self.let_go.update(jobs)
            self.all = not jobs
            self.changed.notify_all()


def endless_unless_urgent(request):
    if "urgent" in request.text:
        return report()
    return call("glob", pattern=f"{request.step}*").after(0.1)


def outsider_of(team):
    person = team.outsider
    return Driver(person, create_board(person.user.memberships.get().organisation, "Theirs", actor=person.actor))


def reaches(status, *goal_ids):
    return eventually(lambda: Goal.objects.filter(pk__in=goal_ids, status=status).count() == len(goal_ids))
