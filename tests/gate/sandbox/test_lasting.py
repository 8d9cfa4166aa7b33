import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cybernetics.errors import Interrupted
from gate.sandbox import Access, Backend, Mode, describe_shell, lasting, output
from gate.sandbox.commands import sandboxes
from tests.gate.sandbox.fixtures import CANARY, eventually, holder, is_locked, make_host

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs flock, and processes that can be followed")

# Leaves a process running, and then stays idle for longer than the watchdog would wait.
IDLE_WORKER = """
import sys, time
from pathlib import Path
from gate.sandbox import Backend, lasting, process
from gate.sandbox.commands import sandboxes
from tests.gate.sandbox.fixtures import Host, holder
process.WATCHDOG_SECONDS = 1
host = Host(Path(sys.argv[1]), Backend(sys.argv[2]))
with lasting(host.site()) as site:
    host.run(holder("lock"), site)
    time.sleep(1.2)
    print("idle", flush=True)
    input()
    print(host.run("echo again", site).output)
"""


def test_processes_last_until_the_run_ends_and_no_longer(anywhere):
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    with lasting(anywhere.site()) as site:
        assert not site.private.exists()
        result = anywhere.run(f"cd /; export KEPT=1; cd - >/dev/null; {holder('lock')}; echo begun", site)
        assert (result.exit_code, result.output) == (0, "begun\n")
        assert anywhere.run("echo $KEPT$PWD", site).output == f"{anywhere.workspace}\n"
        assert is_locked(anywhere.workspace / "lock")
    assert not is_locked(anywhere.workspace / "lock")
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors + 3  # the proxy's event loop may have started


def test_tmp_lasts_for_the_run_alone(bubblewrap):
    (bubblewrap.site().private / "tmp-of-a-killed-worker").mkdir(parents=True)
    with lasting(bubblewrap.site()) as site:
        bubblewrap.run("echo kept > /tmp/note", site)
        assert bubblewrap.run("cat /tmp/note", site).output == "kept\n"
        assert bubblewrap.run("cat /tmp/note", site, access=Access(network=True)).output == "kept\n"
    assert not list(site.private.glob("tmp*"))
    with lasting(bubblewrap.site()) as site:
        assert bubblewrap.run("cat /tmp/note", site).exit_code == 1


@pytest.mark.parametrize("hosts", [(), ("example.com",)])
def test_a_server_is_called_from_later_commands(bubblewrap, hosts):
    python = f"{sys.base_prefix}/bin/python3"
    with lasting(bubblewrap.site(hosts=hosts)) as site:
        server = bubblewrap.run(f"{python} -m http.server 8000 --bind 127.0.0.1", site, background=True)
        assert (server.exit_code, server.timed_out) == (None, False)
        eventually(lambda: bubblewrap.run("curl -s localhost:8000/notes.txt", site).output == "first\n")
        code = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:8000/notes.txt').status)"
        assert bubblewrap.run(f'{python} -c "{code}"', site).output == "200\n"
        eventually(lambda: server.background.log.read_text().count("GET /notes.txt") == 2)


def test_a_background_command_can_be_stopped_and_its_log_says_so(anywhere):
    with lasting(anywhere.site()) as site:
        left = anywhere.run("echo begun; sleep 100", site, background=True).background
        eventually(lambda: left.log.read_text() == "begun\n")
        assert anywhere.run(f"kill -- -{left.group}", site).exit_code == 0
        eventually(lambda: left.log.read_text().endswith("[Exit code 143]\n"))


def test_what_a_command_leaves_running_goes_on_printing_to_a_log(anywhere):
    with lasting(anywhere.site()) as site:
        result = anywhere.run("(until [ -e go ]; do sleep .01; done; echo later) & echo now", site)
        assert (result.exit_code, result.output) == (0, "now\n")
        assert anywhere.run("touch go", site).background is None
        eventually(lambda: result.background.log.read_text() == "later\n")


def test_a_log_keeps_its_end_and_stays_small(bubblewrap, monkeypatch):
    monkeypatch.setattr(output, "LOG_BYTES", 200_000)
    with lasting(bubblewrap.site()) as site:
        log = bubblewrap.run("seq 100000", site, background=True).background.log
        eventually(lambda: log.read_text().endswith("100000\n\n[Exit code 0]\n"))
    assert log.read_text().startswith("[Earlier output was dropped.]")
    assert log.stat().st_size <= output.LOG_BYTES


def test_a_timeout_kills_its_own_processes_only(anywhere):
    with lasting(anywhere.site()) as site:
        anywhere.run(holder("earlier"), site)
        assert anywhere.run(f"trap '' TERM; {holder('own')}; sleep 100", site, timeout=0.7).timed_out
        assert not is_locked(anywhere.workspace / "own")
        assert is_locked(anywhere.workspace / "earlier")


def test_cancelling_kills_everything_while_no_command_runs(anywhere):
    cancelled = threading.Event()
    with lasting(anywhere.site()) as site:
        anywhere.run(holder("lock"), site, alive=lambda: not cancelled.is_set())
        cancelled.set()
        eventually(lambda: not is_locked(anywhere.workspace / "lock"))
        with pytest.raises(Interrupted):
            anywhere.run("true", site, alive=lambda: False)


@pytest.mark.parametrize(
    ("backend", "blow"), [(Backend.BUBBLEWRAP, signal.SIGSTOP), (Backend.LANDLOCK, signal.SIGKILL)], ids=str
)
def test_an_idle_sandbox_lives_with_its_worker_and_dies_with_it(tmp_path, backend, blow):
    host = make_host(tmp_path, backend)
    arguments = [sys.executable, "-c", IDLE_WORKER, host.base, backend]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[3], **pipes) as worker:
        try:
            assert worker.stdout.readline() == "idle\n"
            assert is_locked(host.workspace / "lock")
            worker.send_signal(blow)
            eventually(lambda: not is_locked(host.workspace / "lock"))
            if blow is signal.SIGSTOP:
                worker.send_signal(signal.SIGCONT)
                assert "the server did not respond for a while.]\nagain" in worker.communicate("\n", timeout=30)[0]
        finally:
            worker.kill()


def test_killing_the_sandboxs_own_process_gives_a_new_one(host):
    with lasting(host.site()) as site:
        host.run(holder("lock"), site)
        assert host.run("kill $PPID; echo unharmed", site).output == "unharmed\n"
        result = host.run("kill -9 $PPID; sleep 100", site)
        assert result.exit_code == 137
        assert "Background processes are gone" in result.output
        assert not is_locked(host.workspace / "lock")
        assert host.run("echo again", site).output == "again\n"


def test_a_sandbox_that_died_between_commands_is_replaced_and_that_is_said(bubblewrap):
    with lasting(bubblewrap.site()) as site:
        bubblewrap.run("echo kept > /tmp/note", site)
        sandbox = sandboxes[site.lasting]
        os.kill(sandbox._launcher.leader, signal.SIGKILL)
        eventually(lambda: sandbox.ended_because)
        first, second = bubblewrap.run("cat /tmp/note", site).output.splitlines()
    assert first.startswith("[This is a new sandbox.")
    assert second == "kept"


def test_a_grant_ends_with_its_call(host):
    access, read = Access(read_paths=(str(host.shared),)), f"cat {host.shared}/secret"
    with lasting(host.site()) as site:
        host.run(holder("earlier"), site)
        assert host.run(f"{holder('granted')}; {read}", site, access=access).output == CANARY
        assert not is_locked(host.workspace / "granted")
        assert is_locked(host.workspace / "earlier")
        assert CANARY not in host.run(read, site).output
        assert "one call" in host.run(read, site, access=access, background=True).start_error


def test_a_verifiers_commands_share_one_view(host):
    with lasting(host.site(mode=Mode.THROWAWAY)) as site:
        host.run("echo changed > notes.txt", site)
        assert host.run("cat notes.txt", site).output == "changed\n"
    assert (host.workspace / "notes.txt").read_text() == "first\n"


def test_the_description_is_the_same_for_every_run_and_true_of_the_backend(bubblewrap):
    site = bubblewrap.site(hosts=("example.com",))
    with lasting(bubblewrap.site(hosts=site.hosts, private=bubblewrap.data / "next")) as later:
        assert describe_shell(later) == describe_shell(site)
    assert "reach only example.com" in describe_shell(site)
    landlock = describe_shell(bubblewrap.site(backend=Backend.LANDLOCK))
    assert "/tmp is closed" in landlock
    assert "`hosts`" not in landlock
