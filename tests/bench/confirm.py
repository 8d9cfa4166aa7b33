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

    def confirming(board):
        start = {"action": "start", "title": "Notes", "brief": "Write the notes and the plan.", "isolated": True}
        started.append(member.api.post(f"/boards/{board.pk}/tool", json=start).raise_for_status().json()["goalId"])
        wait_for_rounds("settled", len(started))
        copy = folder_of(board, Goal.objects.get(pk=started[-1]).lineage.copy)
        work = [(copy / name).read_text() for name in endpoint.FILES]
        # A real round outlasts the time for which new files are read again, and the writing of its copy to the disk.
        os.sync()
        snapshots.let_settle()
        store_of(board).snapshot(copy)
        elapsed = milliseconds(lambda: member.api.post(f"/goals/{started[-1]}/confirm").raise_for_status())
        assert [(board.workspace / name).read_text() for name in endpoint.FILES] == work
        while any((board.data_folder / "trash").iterdir()):  # or it would run in the other side's time
            time.sleep(0.05)
        return elapsed

    times = in_turn(*(partial(confirming, board) for board in boards), repeats=REPEATS, warm_up=0)
    yield ratio("confirming at 20,000 files, to 2,000", *times, limit=3)
