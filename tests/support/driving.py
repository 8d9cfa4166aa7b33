"""Driving goals through the API, as one person on one board."""

from tests.support.working import work_until_quiet


def ok(response):
    assert response.status_code == 200, response.content
    return response.json()


class Driver:
    def __init__(self, person, board):
        self.api, self.board = person.api, board

    def tool(self, action, **arguments):
        return self.api.tool(self.board, action, **arguments)

    def start(self, title="Write the notes", **arguments):
        """Gives the goal's id. Its round is only queued."""
        return ok(self.tool("start", title=title, **arguments))["goalId"]

    def run(self, title="Write the notes", **arguments):
        """Gives the goal as it is once it has paused."""
        return self.settled(self.start(title, **arguments))

    def settled(self, goal_id):
        work_until_quiet()
        return self.goal(goal_id)

    def goal(self, goal_id):
        return ok(self.api.get(f"/goals/{goal_id}"))

    def items(self, name):
        return ok(self.api.get(f"/boards/{self.board.pk}/{name}"))["items"]

    def events(self, type):
        return [event for event in self.items("events") if event["type"] == type]

    def post(self, text):
        return ok(self.api.post(f"/boards/{self.board.pk}/messages", text=text))

    def say(self, text):
        """Gives the conversation once all is quiet."""
        self.post(text)
        work_until_quiet()
        return self.items("messages")
