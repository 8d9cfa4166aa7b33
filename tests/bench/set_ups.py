"""A later goal on a large repository with a large install, against `git worktree add` and the set-up by hand.

`BENCH_SCALE=0.1` makes everything a tenth as large.
"""

import os
import subprocess
import zipfile
from functools import partial

from cybernetics.access import TERMINAL
from cybernetics.actions.boards import create_board
from cybernetics.actions.config import update_settings
from cybernetics.actions.organisations import set_roots
from gate.actions import update_environment
from gate.sandbox import Backend
from gate.sandbox.detection import VARIABLE, problem_with
from gate.workspace import can_mount_layers
from goals.repositories.upstream import RepositoryInput, follow_repository, try_connection
from tests.bench.copies import until_first_request
from tests.bench.figures import in_turn, milliseconds, ratio
from tests.bench.people import Member
from tests.support.driving import git

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
FILES, COMMITS, INSTALLED = (int(SCALE * number) for number in (5_000, 10_000, 30_000))
SET_UP = "python3 -m venv .venv && .venv/bin/pip install -q --no-index --no-compile -r requirements.txt"
CHECK = ".venv/bin/python -c 'import library'"


def make_repository(folder):
    def commit(files):
        changes = (f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        return f"commit refs/heads/main\ncommitter member <member@example.com> 0 +0000\ndata 0\n{''.join(changes)}\n"

    def module(number):
        return {f"part{number % FILES // 50}/module{number % FILES}.py": f"VERSION = {number}\n" * 100}

    first = {".gitignore": ".venv\n", "requirements.txt": "library\n"}
    for number in range(FILES):
        first |= module(number)
    folder.mkdir(parents=True)
    git(folder, "init", "--initial-branch=main")
    git(
        folder, "fast-import", input="".join(map(commit, [first, *map(module, range(FILES, FILES + COMMITS))])).encode()
    )
    git(folder, "reset", "--hard")


def make_wheel(folder):
    folder.mkdir(parents=True)
    files = {f"library/package{n // 100}/module{n}.py": f"NUMBER = {n}\n" * 100 for n in range(INSTALLED)}
    files["library-1.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: library\nVersion: 1\n"
    files["library-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files["library-1.dist-info/RECORD"] = ""
    with zipfile.ZipFile(folder / "library-1-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def megabytes(*folders):
    """On the disk, with hard links counted once."""
    return int(subprocess.check_output(["du", "-skc", *folders]).split()[-2]) / 1024


def measure(installation):
    admin, root = Member(installation, role="admin"), installation.folder / "root"
    attached, followed, wheels = root / "attached", root / "followed", root / "wheels"
    make_repository(attached)
    make_repository(followed)
    make_wheel(wheels)
    set_roots(admin.organisation, [root], actor=TERMINAL)
    update_settings(admin.organisation, changes={"sessionModel": "openai/clock"}, actor=TERMINAL)
    boards = {"a folder": create_board(admin.organisation, "Attached", actor=TERMINAL, workspace=attached)}
    boards["a repository"] = admin.new_board()
    connection = try_connection(admin.organisation, RepositoryInput(url=str(followed)), actor=TERMINAL)
    follow_repository(boards["a repository"], connection, actor=TERMINAL)
    variables = {"PIP_FIND_LINKS": str(wheels)}
    for board in boards.values():
        update_environment(board, actor=TERMINAL, setup_command=SET_UP, variables=variables, read_paths=[str(wheels)])

    def by_hand():
        tree = root / "tree"
        git(followed, "worktree", "add", "--detach", tree)
        subprocess.run(SET_UP, shell=True, cwd=tree, env={"PATH": os.environ["PATH"], **variables}, check=True)

    time_by_hand = milliseconds(by_hand)
    disk_by_hand = megabytes(root / "tree")
    for backend in (Backend.BUBBLEWRAP, Backend.LANDLOCK):
        if problem_with(backend):
            continue
        os.environ[VARIABLE] = backend
        limit, repeats = (0.2, 3) if can_mount_layers() else (None, 1)
        for (what, board), origin in zip(boards.items(), (attached, followed), strict=True):
            start = partial(until_first_request, board, [CHECK], isolated=True)
            yield ratio(f"{backend}, {what}: the first goal starts", start(), time_by_hand)
            before = megabytes(origin, board.data_folder)
            yield ratio("  a later goal starts", *in_turn(start, repeats=repeats, warm_up=0), time_by_hand, limit)
            assert board.lineages.filter(copy="").count() == 0, "A copy has gone, so its disk is not counted."
            added = (megabytes(origin, board.data_folder) - before) / repeats
            yield ratio("  and takes on the disk", added, disk_by_hand, limit, unit="MB")
