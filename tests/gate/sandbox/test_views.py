import os

import pytest

from cybernetics.errors import Interrupted
from gate.sandbox import Mode
from tests.gate.sandbox.fixtures import CANARY, put


def test_a_view_lasts_across_calls_and_sites_until_discarded(anywhere):
    anywhere.run("echo changed > notes.txt; touch made", anywhere.site(mode=Mode.THROWAWAY))
    again = anywhere.site(mode=Mode.THROWAWAY)
    assert anywhere.run("cat notes.txt made", again).output == "changed\n"
    assert [path.read_text() for path in anywhere.workspace.iterdir()] == ["first\n"]
    again.discard_view()
    assert anywhere.run("cat *", again).output == "first\n"


def test_a_fresh_view_lasts_one_command(anywhere):
    site = anywhere.site(mode=Mode.THROWAWAY)
    for _ in range(2):
        assert anywhere.run("echo more >> notes.txt; cat notes.txt", site, fresh_view=True).output == "first\nmore\n"
    assert (anywhere.workspace / "notes.txt").read_text() == "first\n"
    assert not list(site.private.glob("view*"))


@pytest.mark.parametrize("fresh_view", [False, True])
def test_the_real_folder_cannot_be_changed_by_its_full_path(host, fresh_view):
    (host.workspace / "link").symlink_to(host.workspace / "notes.txt")
    command = f"echo x > link; rm {host.workspace}/notes.txt"
    host.run(command, host.site(mode=Mode.THROWAWAY), fresh_view=fresh_view)
    assert (host.workspace / "notes.txt").read_text() == "first\n"


@pytest.mark.parametrize("fresh_view", [False, True])
def test_views_leave_out_caches_and_survive_odd_files(host, fresh_view):
    put(host.workspace / "a,b:c/__pycache__/code.pyc", CANARY)
    put(host.workspace / "a,b:c/code.py", "source\n")
    put(host.workspace / ".pytest_cache/lastfailed", CANARY)
    put(host.workspace / "web/node_modules/.cache/compiled.js", CANARY)
    os.mkfifo(host.workspace / "pipe")
    (host.workspace / "outside").symlink_to(host.home / "secret")
    command = "cat outside; grep -r canary . ; mkdir .pytest_cache a*/../__pycache__; cat a*/code.py"
    result = host.run(command, host.site(mode=Mode.THROWAWAY), fresh_view=fresh_view)
    assert result.output.endswith("source\n")
    assert CANARY not in result.output
    assert "exists" not in result.output


def test_locked_and_deep_folders_are_discarded(host):
    site = host.site(mode=Mode.THROWAWAY)
    assert host.run("mkdir -p $(printf 'd/%.0s' {1..1200}) && chmod 0 d/d d", site).exit_code == 0
    site.discard_view()
    assert not site.view.exists()


def test_a_file_too_large_for_the_disk_is_named(anywhere):
    os.truncate(put(anywhere.workspace / "sparse"), 8 * 10**12)
    assert "too large" in anywhere.run("true", anywhere.site(mode=Mode.THROWAWAY)).start_error


def test_an_interrupted_copy_leaves_no_view(anywhere):
    put(anywhere.workspace / "folder/file")
    site = anywhere.site(mode=Mode.THROWAWAY)
    with pytest.raises(Interrupted):
        site.ensure_view(iter([True, False]).__next__)
    assert not list(site.private.glob("view*"))
