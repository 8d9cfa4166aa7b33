"""A snapshot against a plain `git status` in the same folder, with 10 changed files among 50,000."""

import random
import time
from statistics import median

from gate.snapshots import Store, disk
from tests.bench.figures import Figure, milliseconds, ratio
from tests.gate.snapshots.folders import git, write

FILES = [f"part{n // 1250}/package{n // 50}/module{n}.py" for n in range(50_000)]
CHANGED = 10
REPEATS = 7


def let_settle():
    """Both tools read very new files again."""
    time.sleep(disk.SETTLE_NS / 1e9)


def make_repository(folder):
    write(folder, {name: f"NAME = {name!r}\n" for name in FILES} | {".gitignore": "*.log\nbuild/\n.venv\n"})
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "commit", "--quiet", "-m", "Start")
    let_settle()
    git(folder, "status")


def measure(installation):
    folder, store, taken = installation.folder / "workspace", Store(installation.folder / "store"), []
    make_repository(folder)

    def snapshot():
        return milliseconds(lambda: taken.append(store.snapshot(folder)))

    first, chance, ours, theirs = snapshot(), random.Random(0), [], []
    for repeat in range(REPEATS):
        write(folder, dict.fromkeys(chance.sample(FILES, CHANGED), f"ROUND = {repeat}\n"))
        theirs.append(milliseconds(git, folder, "status"))
        ours.append(snapshot())
        assert store.diff(*taken[-2:]).total_files == CHANGED
        let_settle()
        snapshot()  # so that each repeat has only its own changes to read
    yield ratio("snapshot against git status", median(ours), median(theirs), limit=3)
    yield Figure("the first snapshot of 50,000 files, seconds", first / 1000)
