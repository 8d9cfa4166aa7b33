"""Every command here is bounded by itself, should the cap fail."""

import os
import subprocess
import sys

import pytest

from gate.sandbox import Caps, Mode, cgroups, lasting
from gate.sandbox.commands import sandboxes
from tests.gate.sandbox.fixtures import eventually, put

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="usage is read from /proc")

PYTHON = f"{sys.base_prefix}/bin/python3 -IS -c"
SMALL = Caps(memory_mb=60, processes=20, disk_mb=10)


def hog(megabytes):
    return f"{PYTHON} 'import time; kept = b\"x\" * ({megabytes} << 20); time.sleep(20)'"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (hog(80), "memory cap of 60 MB"),
        (f"{hog(30)} & {hog(30)} & wait", "memory cap of 60 MB"),
        ("for n in {1..25}; do sleep 20 & done; wait", "cap of 20 processes"),
        ("head -c 30M /dev/zero > big", "cap of 10 MB written"),
        ("for n in {1..15}; do head -c 1M /dev/zero > ~/part$n; done", "cap of 10 MB written"),
    ],
    ids=["memory", "memory-together", "processes", "one-file", "short-lived-writers"],
)
def test_a_command_over_a_cap_is_killed_and_told_which(host, command, named):
    result = host.run(command, host.site(caps=SMALL))
    assert result.exit_code == 137
    assert named in result.output
    assert all(path.stat().st_size < 12 << 20 for path in host.workspace.iterdir())


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm", "."])
@pytest.mark.parametrize("caps", [Caps(memory_mb=30), Caps(disk_mb=30)], ids=["memory", "disk"])
def test_files_in_memory_count(bubblewrap, folder, caps):
    site = bubblewrap.site(caps=caps, mode=Mode.THROWAWAY)
    if folder == "." and "overlay" not in bubblewrap.run("stat -fc %T .", site, fresh_view=True).output:
        pytest.skip("views are copies here")
    command = f"for n in 1 2; do head -c 20M /dev/zero > {folder}/$n; done"
    assert "of 30 MB" in bubblewrap.run(command, site, fresh_view=True).output


def test_reserved_and_shared_memory_and_pipes_do_not_count(host):
    code = "import mmap, os, time; m = mmap.mmap(-1, 1 << 30); kept = b'x' * (25 << 20); os.fork(); os.fork()"
    command = f'head -c 30M /dev/zero | wc -c; {PYTHON} "{code}; time.sleep(.3)"'
    result = host.run(command, host.site(caps=Caps(memory_mb=80, disk_mb=10)))
    assert (result.exit_code, result.output) == (0, f"{30 << 20}\n")


def test_a_background_process_is_capped_and_the_run_goes_on(host):
    with lasting(host.site(caps=SMALL)) as site:
        host.run(f"until [ -e go ]; do sleep .01; done; {hog(80)}", site, background=True)
        put(host.workspace / "go")
        eventually(lambda: sandboxes[site.lasting].ended_because)
        result = host.run("echo again", site)
    assert result.exit_code == 0
    assert "memory cap of 60 MB" in result.output


def test_only_an_agents_commands_yield_the_processor(host):
    with lasting(host.site()) as site:
        agents, others = (int(host.run("nice", each).output) for each in (site, host.site()))
    assert (agents, others) == (min(os.nice(0) + 10, 19), os.nice(0))


def test_a_bad_value_stops_the_server_with_its_name():
    variables = os.environ | {"CYBERNETICS_SANDBOX_MEMORY_MB": "2G"}
    result = subprocess.run([sys.executable, "-c", "import cybernetics.settings"], env=variables, capture_output=True)
    assert b"CYBERNETICS_SANDBOX_MEMORY_MB must be a whole number" in result.stderr


@pytest.fixture
def service(tmp_path, monkeypatch):
    """A plain folder in the shape of a service's cgroup."""
    monkeypatch.setattr(cgroups, "HIERARCHY", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", put(tmp_path / "membership", "0::/server.service\n"))
    cgroups.delegated.cache_clear()
    yield put(tmp_path / "server.service/cgroup.procs", "41\n").parent
    cgroups.delegated.cache_clear()


def test_a_cgroup_that_is_only_writable_is_left_alone(service):
    assert cgroups.confine(42, SMALL) is None
    assert [path.name for path in service.iterdir()] == ["cgroup.procs"]


def test_a_delegated_cgroup_gets_the_caps_and_tells_which_was_hit(service):
    os.setxattr(service, "user.delegate", b"1")
    group = cgroups.confine(42, SMALL)
    assert (service / "server/cgroup.procs").read_text() == "41"
    written = [(group.path / name).read_text() for name in ("memory.max", "pids.max", "cgroup.procs")]
    assert written == [str(60 << 20), "20", "42"]
    put(group.path / "memory.events", "max 9\noom 0\n")
    assert group.excess() == ""
    put(group.path / "pids.events", "max 1\n")
    assert group.excess() == SMALL.over_processes
    put(group.path / "memory.events", "max 9\noom 1\n")
    assert group.excess() == SMALL.over_memory
