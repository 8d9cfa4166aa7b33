import re

import pytest

from gate.sandbox import Access, Backend, Mode
from gate.tools import ToolError
from tests.gate.sandbox.fixtures import make_host


@pytest.fixture(params=[Backend.BUBBLEWRAP, Backend.LANDLOCK])
def host(request, tmp_path):
    return make_host(tmp_path, request.param)


def test_the_reply_says_how_the_command_ended(call):
    assert call("bash", command="echo hi; exit 2") == "hi\n[Exit code 2]"
    assert call("bash", command="sleep 100", timeout=0.1) == "[Timed out after 0.1 seconds, and was stopped.]"


def test_output_that_was_left_out_can_be_read_but_not_changed(call):
    path = re.search(r"is in (\S+)", call("bash", command="seq 20000"))[1]
    assert call("read", path=path, offset=10000, limit=1).startswith("10000\n")
    assert call("bash", command=f"rm -f {path} 2>/dev/null; wc -l < {path}") == "20000\n[Exit code 0]"


def test_a_verifier_can_write_a_script_run_it_and_read_the_result(host, call):
    site = host.site(mode=Mode.THROWAWAY)
    call("write", site, path="try.sh", content="echo done > result; echo $PWD/result")
    path = call("bash", site, command="sh try.sh").splitlines()[0]
    assert call("read", site, path=path) == "done\n"
    assert [path.name for path in host.workspace.iterdir()] == ["notes.txt"]


def test_only_what_goes_beyond_the_defaults_is_asked_for(host, needs):
    assert not needs("bash", command="x", writePaths=["build", "~"], readPaths=["/usr/bin"])
    assert not needs("bash", host.site(network=True), command="x", network=True)
    assert needs("bash", command="x", network=True) == Access(network=True)
    assert needs("bash", host.site(backend=Backend.NONE), command="x") == Access(unsandboxed=True)


def test_writing_a_new_file_outside_asks_for_its_folder(host, call, needs):
    arguments = {"command": f"touch {host.shared}/new", "writePaths": [f"{host.shared}/new"]}
    access = needs("bash", **arguments)
    assert access == Access(write_paths=(str(host.shared),))
    with pytest.raises(ToolError, match="no approval"):
        call("bash", **arguments)
    call("bash", access=access, **arguments)
    assert (host.shared / "new").exists()


def test_what_may_not_be_asked_is_refused(host, needs):
    for path in (host.data, host.other, host.home, host.workspace / ".git"):
        with pytest.raises(ToolError):
            needs("bash", command="x", writePaths=[str(path)])
    with pytest.raises(ToolError, match="Install bubblewrap"):
        needs("bash", host.site(shell_refusal="Install bubblewrap."), command="x")
