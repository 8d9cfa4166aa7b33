"""A snapshot against a plain `git status` in the same folder, the first, and one after 10 of 50,000 files changed."""

import random
import time
from statistics import median

from cybernetics.cli import spare_the_collector
from gate.snapshots import Store, disk
from tests.bench.figures import milliseconds, ratio
from tests.gate.snapshots.folders import git, write

FILES = [f"part{n // 1250}/package{n // 50}/module{n}.py" for n in range(50_000)]
SHAPES = {"1,040 folders": FILES, "one folder": [name.rpartition("/")[2] for name in FILES]}
CHANGED = 10
REPEATS = 7
FIRSTS = 3


def let_settle():
    """Both tools read very new files again."""
    time.sleep(disk.SETTLE_NS / 1e9)


def make_repository(folder, names=FILES):
    write(folder, {name: f"NAME = {name!r}\n" for name in names} | {".gitignore": "*.log\nbuild/\n.venv\n"})
    git(folder, "init")
    git(folder, "-c", "core.bigFileThreshold=1", "add", "--all")  # into one pack, as after a clone
    git(folder, "-c", "gc.auto=0", "commit", "--quiet", "-m", "Start")
    let_settle()
    git(folder, "status")


def measure(installation):
    spare_the_collector()  # as in every process of the product
    for shape, names in SHAPES.items():
        make_repository(installation.folder / shape / "workspace", names)
        yield from measure_shape(installation.folder / shape, shape, names)


def measure_shape(top, shape, names):
    folder, chance, taken, ours, theirs = top / "workspace", random.Random(0), [], [], []
    stores = [Store(top / f"store{number}") for number in range(FIRSTS)]
    first = median(milliseconds(store.snapshot, folder) for store in stores)

    def snapshot():
        return milliseconds(lambda: taken.append(stores[0].snapshot(folder)))

    snapshot()
    for repeat in range(REPEATS):
        write(folder, dict.fromkeys(chance.sample(names, CHANGED), f"ROUND = {repeat}\n"))
        theirs.append(milliseconds(git, folder, "status"))
        ours.append(snapshot())
        assert stores[0].diff(*taken[-2:]).total_files == CHANGED
    yield ratio(f"a snapshot of {shape}, to git status", median(ours), median(theirs), limit=1.5)
    yield ratio("  the first", first, median(theirs), limit=10)
