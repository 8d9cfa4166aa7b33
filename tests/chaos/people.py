"""Two organisations that use the API throughout, and remember what it accepted."""

import time
from dataclasses import dataclass
from itertools import count
from random import Random

import httpx2

from tests.chaos import agents

CAP = 6
"""The second organisation's maxConcurrentRounds."""
PATIENCE_SECONDS = 180
# In one process, since starting four takes a good part of a short run.
SET_UP = """
from io import StringIO
from django.core.management import call_command
for slug in ("free", "capped"):
    call_command("addorg", slug, stdout=(printed := StringIO()))
    call_command("adduser", f"{slug}-admin", "--org", slug, "--role", "admin", "--token", "person", stdout=printed)
    print(printed.getvalue().split()[-1])
"""


@dataclass(frozen=True)
class Board:
    id: str
    api: httpx2.Client


class People:
    def __init__(self, cluster, boards, seed):
        self.cluster, self.seed, self.numbers = cluster, seed, count(1)
        self.goals, self.cancelled, self.notes, self.most_running = set(), set(), set(), 0
        printed = cluster.installation.command("shell", "-c", SET_UP).stdout
        free, capped = map(cluster.installation.api, printed.split()[-2:])
        cluster.wait_until_started(cluster.web, *cluster.workers)
        self.boards = [self._board(capped if number % 4 == 0 else free) for number in range(boards)]
        capped.patch("/orgs/capped/config", json={"maxConcurrentRounds": CAP}).raise_for_status()

    def start_goals(self, goals):
        dice = Random(f"{self.seed} goals")
        for index in self._spread(goals):
            board = dice.choice(self.boards)
            _body, started = self._post(board.api, f"/boards/{board.id}/tool", self._new_goal)
            self.goals.add(goal := started["goalId"])
            if index % 20 == 10:
                time.sleep(dice.random())
                self.cancelled.add(goal)
                self._post(board.api, f"/boards/{board.id}/tool", {"action": "cancel", "goalId": goal}.copy, 409)

    def talk(self, messages):
        dice = Random(f"{self.seed} messages")
        for _ in self._spread(messages):
            board = dice.choice(self.boards[: len(self.boards) // 2])
            body, _message = self._post(board.api, f"/boards/{board.id}/messages", self._new_note)
            self.notes.add(body["text"].split()[0])

    def approve(self):
        """And keeps an eye on the cap meanwhile."""
        apis = {board.id: board.api for board in self.boards}
        running = """
            SELECT count(*) FROM goals_round JOIN cybernetics_board board ON board.id = board_id
            JOIN cybernetics_organisation organisation ON organisation.id = organisation_id
            WHERE slug = 'capped' AND state = 'running' AND NOT stop_requested
        """
        while not self.cluster.ending.wait(0.5):
            self.most_running = max(self.most_running, *self.cluster.values(running))
            for approval, board in self.cluster.rows("SELECT id, board_id FROM relay_approval WHERE outcome = ''"):
                self._post(apis[board], f"/approvals/{approval}", {"decision": "allow"}.copy, 409)

    def _new_goal(self):
        job = next(self.numbers)
        goal = {"title": f"Job {job}", "objective": agents.objective(job), "checks": [agents.check(job)]}
        return {"action": "start", **goal}

    def _new_note(self):
        number = next(self.numbers)
        return {"text": f"note-{number} " + (f"Please start number {number}." if number % 4 == 0 else "Hello.")}

    def _board(self, api):
        return Board(self._post(api, "/boards", {"title": "Board"}.copy)[1]["id"], api)

    def _spread(self, times):
        for index in range(times):
            while index / times >= self.cluster.progress:
                if self.cluster.ending.wait(0.1):
                    return
            yield index

    def _post(self, api, path, new_body, also_fine=None):
        """A try that got no answer may still have been stored, so each has a body of its own."""
        deadline, outcome = time.monotonic() + PATIENCE_SECONDS, "The run ended."
        while time.monotonic() < deadline and not self.cluster.ending.is_set():
            try:
                response = api.post(path, json=(body := new_body()))
            except httpx2.TransportError as error:
                outcome = error
            else:
                if response.is_success or response.status_code == also_fine:
                    return body, response.json()
                outcome = response.text
                if response.status_code < 429:
                    break
            time.sleep(0.3)
        raise RuntimeError(f"{path} was never accepted: {outcome}")
