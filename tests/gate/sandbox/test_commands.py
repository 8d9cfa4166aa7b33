import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cybernetics.errors import Interrupted
from cybernetics.masking import Masker
from gate.sandbox import Backend, output, run_command
from tests.gate.sandbox.fixtures import eventually, holder, is_locked, make_host

STRAGGLER = holder("lock")
WORKER = """
import sys
from pathlib import Path
from gate.sandbox import Backend, process
from tests.gate.sandbox.fixtures import Host
process.WATCHDOG_SECONDS = 1
print(Host(Path(sys.argv[1]), Backend(sys.argv[2])).run(sys.argv[3], timeout=100))
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a process that leaves its session")


def test_both_streams_and_the_exit_code_come_back(anywhere):
    result = anywhere.run("cat notes.txt; echo second >&2; echo made > made.txt; exit 3")
    assert (result.exit_code, result.output, result.timed_out, result.start_error) == (3, "first\nsecond\n", False, "")
    assert (anywhere.workspace / "made.txt").read_text() == "made\n"


def test_the_shell_behaves_as_usual(anywhere):
    result = anywhere.run("cat; yes | head -1; cat <(echo a) > /dev/stdout; echo b > /dev/null; cat <<< c")
    assert result.output == "y\na\nc\n"
    assert anywhere.run("kill -9 $$").exit_code == 137


@pytest.mark.parametrize(("command", "code"), [("no-such-program", 127), ("./notes.txt", 126)])
def test_a_program_that_cannot_start_is_told_apart(anywhere, command, code):
    result = anywhere.run(command)
    assert result.exit_code == code
    assert command in result.start_error


@pytest.mark.parametrize("command", ["echo \0", "echo \ud800", "#" * 3_000_000], ids=["nul", "surrogate", "long"])
def test_a_command_that_the_kernel_cannot_take_is_a_start_error(anywhere, command):
    result = anywhere.run(command)
    assert result.exit_code is None
    assert result.start_error.encode()


def test_a_missing_workspace_is_named(anywhere):
    gone = anywhere.root / "gone"
    assert "gone does not exist" in anywhere.run("true", anywhere.site(workspace=gone, folder=gone)).start_error


def test_refused_commands_do_not_run(tmp_path):
    host = make_host(tmp_path, Backend.NONE)
    assert host.run("touch made", host.site(shell_refusal="Install bubblewrap.")).start_error == "Install bubblewrap."
    assert "approval" in run_command(host.site(), "touch made", timeout=5, alive=lambda: True).start_error
    assert not (host.workspace / "made").exists()


def test_the_servers_environment_and_descriptors_stay_out(anywhere, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "server-key")
    with (anywhere.data / "secret").open() as file:
        os.set_inheritable(file.fileno(), True)
        site = anywhere.site(variables={"STAGE": "test"})
        result = anywhere.run("env; for n in {3..99}; do [ -e /dev/fd/$n ] && echo leaked; done", site)
    assert "server-key" not in result.output
    assert "leaked" not in result.output
    assert {"STAGE=test", f"HOME={site.scratch}"} <= set(result.output.splitlines())
    assert anywhere.run('[ "$TMPDIR" -ef ~ ]', site).exit_code == 0


@linux
def test_nothing_outlives_the_shell(anywhere):
    result = anywhere.run(f"sleep 100 & {STRAGGLER}")
    assert (result.exit_code, result.timed_out) == (0, False)
    assert not is_locked(anywhere.workspace / "lock")


@linux
def test_a_timeout_keeps_the_output_and_kills_everything(anywhere):
    result = anywhere.run(f"trap '' TERM; {STRAGGLER}; echo begun; sleep 100", timeout=1)
    assert (result.exit_code, result.timed_out, result.output) == (None, True, "begun\n")
    assert not is_locked(anywhere.workspace / "lock")


@linux
def test_cancelling_kills_everything_even_in_a_flood_of_output(anywhere):
    with pytest.raises(Interrupted):
        anywhere.run(f"{STRAGGLER}; yes", alive=lambda: not (anywhere.workspace / "lock.ready").exists())
    assert not is_locked(anywhere.workspace / "lock")


@linux
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_commands_die_with_their_worker(host, blow):
    arguments = [sys.executable, "-c", WORKER, host.base, host.backend, f"{STRAGGLER}; sleep 100"]
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True) as worker:
        try:
            eventually((host.workspace / "lock.ready").exists)
            assert is_locked(host.workspace / "lock")
            worker.send_signal(blow)
            eventually(lambda: not is_locked(host.workspace / "lock"))
            if blow is signal.SIGSTOP:
                worker.send_signal(signal.SIGCONT)
                assert "the server did not respond" in worker.communicate(timeout=30)[0]
        finally:
            worker.kill()


def test_many_threads_each_get_their_own_result(host):
    with ThreadPoolExecutor(12) as pool:
        outputs = list(pool.map(lambda n: host.run(f"echo {n}").output, range(12)))
    assert outputs == [f"{n}\n" for n in range(12)]


def test_any_bytes_become_storable_text(anywhere):
    (anywhere.workspace / "bytes").write_bytes("passed\n".encode("utf-16-le") + b"\xed\xa0\x80\xff\0" + "好".encode())
    text = anywhere.run("cat bytes").output
    assert text.startswith("passed\n")
    assert text.endswith("好")
    assert b"\0" not in text.encode()


def test_huge_output_gives_the_start_the_end_and_a_file_in_flat_memory(host):
    host.run("true")
    tracemalloc.start()
    result = host.run("echo start; yes 0123456789 | head -c 50000000; echo end")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    [saved] = host.site().outputs.iterdir()
    assert result.output.startswith("start\n")
    assert result.output.endswith("end\n")
    assert str(saved) in result.output
    assert len(result.output) < 21_000
    assert saved.stat().st_size == output.SAVED_BYTES
    assert peak < 5_000_000


def test_saved_outputs_are_whole_and_few(tmp_path):
    data = b"".join(b"%d\n" % n for n in range(9000))
    for _ in range(output.SAVED_FILES + 2):
        collected = output.Output(tmp_path, Masker())
        for start in range(0, len(data), 777):
            collected.write(data[start : start + 777])
    assert collected.path.read_bytes() == data
    assert len(list(tmp_path.iterdir())) == output.SAVED_FILES
