import ctypes
import os

import pytest

from gate.snapshots import Store, disk


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "data/store")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def settled(monkeypatch):
    """Trust the stamps of new files, as if they were seconds old."""
    monkeypatch.setattr(disk, "SETTLE_NS", 0)


@pytest.fixture
def unprivileged():
    """Make file permissions bind root too, by setting aside this thread's capabilities."""
    if os.geteuid():
        yield
        return
    libc = ctypes.CDLL(None)
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective, sets[0] = sets[0], 0
    assert libc.capset(header, sets) == 0
    yield
    sets[0] = effective
    assert libc.capset(header, sets) == 0
