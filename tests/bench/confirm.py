"""Confirming an isolated goal that wrote two files, in a workspace of 20,000 files against one of 2,000."""

import os
import time
from functools import partial

from gate.workspace import store_of
from goals.models import Goal
from goals.models.goals import folder_of
from tests.bench import endpoint, snapshots
from tests.bench.figures import in_turn, milliseconds, ratio
from tests.bench.people import Member, wait_for_rounds
from tests.gate.snapshots.folders import write

SIZES = (20_000, 2_000)
REPEATS = 3


def measure(installation):
    member, started = Member(installation), []
    boards = [member.new_board() for _ in SIZES]
    for board, size in zip(boards, SIZES, strict=True):
        write(board.workspace, {name: f"NAME = {name!r}\n" for name in snapshots.FILES[:size]})
    installation.serve()

    def through_the_api(goal):
        member.api.post(f"/goals/{goal.pk}/confirm").raise_for_status()

    def on_the_page(goal):
        """Which reads the workspace once more, so that it merges onto nothing that the person was not shown."""
        token = "t" * 32
        headers = {"Cookie": f"{member.cookie}; csrftoken={token}", "X-CSRFToken": token}
        member.browser.post(f"/goals/{goal.pk}/confirm/", headers=headers)

    def confirming(board, way):
        start = {"action": "start", "title": "Notes", "brief": "Write the notes and the plan.", "isolated": True}
        started.append(member.api.post(f"/boards/{board.pk}/tool", json=start).raise_for_status().json()["goalId"])
        wait_for_rounds("settled", len(started))
        goal = Goal.objects.get(pk=started[-1])
        copy = folder_of(board, goal.lineage.copy)
        work = [(copy / name).read_text() for name in endpoint.FILES]
        # A real round outlasts the time for which new files are read again, and the writing of its copy to the disk.
        os.sync()
        snapshots.let_settle()
        store_of(board).snapshot(copy)
        elapsed = milliseconds(way, goal)
        assert [(board.workspace / name).read_text() for name in endpoint.FILES] == work
        while any((board.data_folder / "trash").iterdir()):  # or it would run in the other side's time
            time.sleep(0.05)
        return elapsed

    for what, way in (("through the API", through_the_api), ("on the page", on_the_page)):
        times = in_turn(*(partial(confirming, board, way) for board in boards), repeats=REPEATS, warm_up=0)
        yield ratio(f"confirming {what}, 20,000 files to 2,000", *times, limit=3)
