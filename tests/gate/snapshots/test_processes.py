"""The gits that a store starts: how many, that none stays, and that their failures are told."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gate.git.objects import CHUNK, Objects
from gate.snapshots import SnapshotError, Store, WorkspaceTooLarge, disk, values
from tests.gate.snapshots.folders import contents, undo, write


@pytest.fixture
def started(monkeypatch):
    processes = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return processes


def test_more_files_start_no_more_gits(tmp_path, started, monkeypatch):
    monkeypatch.setattr(disk, "is_settled", lambda status: False)  # or the count depends on how fast the machine is
    Store(tmp_path / "first").snapshot(tmp_path)  # git is asked for its version once
    counts = []
    for size in (2, 120, 400):
        store, folder = Store(tmp_path / f"store{size}"), tmp_path / f"workspace{size}"
        names = [f"{number}/file" for number in range(size)]
        started.clear()
        write(folder, {name: f"old {name}" for name in names})
        before = store.snapshot(folder)
        write(folder, {name: f"new {name}" for name in names})
        after = store.snapshot(folder)
        assert store.diff(before, after).total_files == size
        undo(store, folder, before, after)
        assert {path: version.read().decode() for path, version in store.files(before).items()} == contents(folder)
        counts.append(len(started))
    assert counts[0] <= 6  # a few small files are read without git
    assert counts[1] == counts[2] <= 9
    assert all(process.poll() is not None for process in started)


def test_an_unchanged_folder_starts_no_git(store, workspace, started):
    write(workspace, {"a": "1", "in/b": "2"})
    before = store.snapshot(workspace)
    started.clear()
    assert store.diff(before, store.snapshot(workspace)).total_files == 0
    assert not started


def test_no_git_outlasts_a_refusal(store, workspace, started, monkeypatch):
    write(workspace, {".git": "gitdir: elsewhere", "a": "1"})
    monkeypatch.setattr(values, "MAX_FILES", 0)
    with pytest.raises(WorkspaceTooLarge):
        store.snapshot(workspace)
    assert started
    assert all(process.poll() is not None for process in started)


def test_versions_are_read_from_many_threads(store, workspace):
    files = {str(number): str(number) * 9000 for number in range(60)}
    write(workspace, files)
    versions = store.files(store.snapshot(workspace))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda path: versions[path].read().decode(), files)) == list(files.values())


def test_a_stream_that_is_left_halfway_spoils_no_other(store, workspace):
    store.snapshot(workspace)
    with Objects(store.git_dir) as objects:
        large, small = objects.put(b"x" * 3 * CHUNK), objects.put(b"small")
        stream = objects.stream(large)
        assert next(stream) == b"x" * CHUNK
        assert objects.read(small) == b"small"


def test_a_store_that_git_cannot_write_says_why(store, workspace):
    store.snapshot(workspace)
    write(store.git_dir, {"objects/pack": "in the way"})
    write(workspace, {"a": b"x" * 3 * CHUNK})
    with pytest.raises(SnapshotError, match=r"(?s)git fast-import failed: .*objects/pack"):
        store.snapshot(workspace)


def test_a_damaged_file_is_refused_before_any_change(store, workspace):
    write(workspace, {"a": "1", "z": "".join(map(str, range(9000)))})
    before = store.snapshot(workspace)
    oid = store.files(before)["z"].id
    damaged = store.git_dir / "objects" / oid[:2] / oid[2:]
    damaged.chmod(0o600)
    damaged.write_bytes(damaged.read_bytes()[:2000])
    write(workspace, {"a": "2", "z": "2"})
    with pytest.raises(SnapshotError):
        undo(store, workspace, before, store.snapshot(workspace))
    assert contents(workspace) == {"a": "2", "z": "2"}
