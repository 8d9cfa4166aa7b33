"""A snapshot against a plain `git status`, with 10 changed files among 50,000. The target is a ratio of at most 3.

Run with `python -m tests.bench.snapshots`. Figures are medians, and the two are timed in turn on the same folder.
"""

import random
import tempfile
import time
from pathlib import Path
from statistics import median

from gate.snapshots import Store, disk
from tests.gate.snapshots.folders import git, write

TARGET = 3
CHANGED = 10


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return (time.perf_counter() - start) * 1000, result


def large_workspace(scratch, files, per_folder, repeats):
    folder, store = scratch / "large", Store(scratch / "store")
    names = [f"part{n // per_folder // 25}/package{n // per_folder}/module{n}.py" for n in range(files)]
    write(folder, {name: f"NAME = {name!r}\n" for name in names} | {".gitignore": "*.log\nbuild/\n.venv\n"})
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "-c", "gc.auto=0", "commit", "--quiet", "-m", "Start")
    time.sleep(disk.SETTLE_NS / 1e9)  # both tools read very new files again
    git(folder, "status")
    first, before = timed(store.snapshot, folder)
    rng, statuses, snapshots = random.Random(0), [], []
    for repeat in range(repeats):
        write(folder, dict.fromkeys(rng.sample(names, CHANGED), f"ROUND = {repeat}\n"))
        statuses.append(timed(git, folder, "status")[0])
        elapsed, after = timed(store.snapshot, folder)
        snapshots.append(elapsed)
        assert store.diff(before, after).total_files == CHANGED
        before = after
        time.sleep(disk.SETTLE_NS / 1e9)  # so that each repeat has only its own changes to read
        store.snapshot(folder)
    status, snapshot = median(statuses), median(snapshots)
    return {"ratio": snapshot / status, "snapshot_ms": snapshot, "git_status_ms": status, "first_snapshot_ms": first}


def small_round(scratch, edits):
    """Two snapshots and a diff, in a new store."""
    folder, store = scratch / "small", Store(scratch / "store")
    write(folder, {"README.md": "Hello\n", "src/app.py": "pass\n"})
    first, before = timed(store.snapshot, folder)
    write(folder, edits)
    second, after = timed(store.snapshot, folder)
    return first + second + timed(store.diff, before, after)[0]


def measure(files=50_000, per_folder=50, repeats=7) -> dict:
    edits = {"a.txt": "a\n" * 1000, "b.txt": "b\n" * 1000}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        return {
            "small_round_ms": median(small_round(scratch / f"edited{n}", edits) for n in range(21)),
            "small_unchanged_round_ms": median(small_round(scratch / f"same{n}", {}) for n in range(21)),
            **large_workspace(scratch, files, per_folder, repeats),
            "target": TARGET,
        }


def main():
    figures = measure()
    for name, value in figures.items():
        print(f"{name}: {value:.2f}")
    verdict = "met" if figures["ratio"] <= TARGET else "missed"
    print(f"A snapshot takes {figures['ratio']:.2f} times a git status. The target of {TARGET} is {verdict}.")


if __name__ == "__main__":
    main()
