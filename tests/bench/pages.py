"""The pages of a board of 10,000 goals against those of one of 1,000, in one database."""

from functools import partial

from tests.bench.figures import in_turn, milliseconds, ratio
from tests.bench.people import Member
from tests.pages.crowd import crowd

REPEATS = 15
TARGET = 1.5
PAGES = {
    "board page": ("/boards/{board}/", TARGET),
    "board page, Control tab": ("/boards/{board}/?tab=control", TARGET),
    "board page, filtered by status": ("/boards/{board}/?status=met", TARGET),
    "board page, a search that finds nothing": ("/boards/{board}/?q=nowhere", TARGET),
    "goal page": ("/goals/{goal}/", None),
    "inbox": ("/inbox/", None),
    "home page": ("/", None),
}


class Visitor(Member):
    def __init__(self, installation, goals):
        super().__init__(installation, f"goals-{goals}")
        self.board = self.new_board()
        self.goal = crowd(self.board, self.membership.user, goals)[-1]
        self.newest_message = self.board.messages.latest("pk")

    def load(self, address, headers=None):
        address = address.format(board=self.board.pk, goal=self.goal.pk)
        return milliseconds(lambda: self.browser.get(address, headers=headers).raise_for_status())

    def update(self):
        """The request that an open page makes when its socket says that something changed."""
        return self.load("/boards/{board}/", {"Live-Since": "1", "Live-After": str(self.newest_message.pk - 1)})


def measure(installation):
    visitors = [Visitor(installation, goals) for goals in (10_000, 1_000)]
    installation.serve()
    yield ratio("one live update", *in_turn(*(each.update for each in visitors), repeats=REPEATS), TARGET)
    for name, (address, limit) in PAGES.items():
        yield ratio(name, *in_turn(*(partial(each.load, address) for each in visitors), repeats=REPEATS), limit)
