"""A copy whose large folders are layers looks like a whole one, to commands, tools, checks and the store."""

import json
import os
import shutil
import stat
import subprocess
import tarfile
import venv
import zipfile
from dataclasses import replace

import pytest

from gate import artifacts
from gate.sandbox import Access, Backend, Caps, Mode, lasting
from gate.sandbox.bubblewrap import can_overlay
from gate.sandbox.programs import confined
from gate.snapshots import Store, copier, copies, copy_workspace, discard_copy
from gate.snapshots.layers import FROZEN, Layers, prune_frozen
from gate.tools import BUILTIN_TOOLS, ToolError
from tests.gate.sandbox.fixtures import CANARY, eventually, holder, put
from tests.gate.snapshots.folders import commit_all, contents, git

pytestmark = pytest.mark.processes

UNCONFINED = Access(unsandboxed=True)
INSTALLED = {
    "node_modules/runner/cli.js": "cli\n",
    "node_modules/runner/lib/load.js": "load\n",
    "node_modules/other/index.js": "other\n",
    "web/node_modules/left/pad.js": "pad\n",
}


class Project:
    def __init__(self, host):
        self.host, self.workspace = host, host.workspace
        self.store = Store(host.data / "snapshots", attached=host.workspace)
        for path, text in INSTALLED.items():
            put(self.workspace / path, text)

    def copy(self, name="one", *, wait=True):
        self.folder = self.host.data / "copies" / name
        copy_workspace(self.workspace, self.folder, may_layer=self.store.shareable_folders(self.workspace))
        self.layers = Layers.of(self.folder)
        self.lowers = [self.layers.lower(folder) for folder in self.layers.folders if wait]
        self.site = self.host.site(folder=self.folder)
        return self

    def run(self, command, site=None, **options):
        return self.host.run(command, site or self.site, **options)

    def check(self, command, **options):
        return self.run(command, replace(self.site, mode=Mode.THROWAWAY), fresh_view=True, **options)

    def call(self, name, site=None, **arguments):
        tool = BUILTIN_TOOLS[name]
        return tool.run(tool.parse(arguments), site or self.site, access=Access(), alive=lambda: True)

    def keep(self):
        now = self.store.snapshot(self.folder)
        return self.store.keep_ignored(self.folder, now, self.store.ignored_paths(now))

    def edits(self, kept):
        return self.store.ignored_edits(self.folder, kept, self.store.snapshot(self.folder))


@pytest.fixture
def project(bubblewrap, monkeypatch):
    if not can_overlay(bubblewrap.data):
        pytest.skip("bubblewrap cannot mount an overlay here. It needs version 0.11, and Linux 5.11.")
    monkeypatch.setattr("gate.snapshots.layers.LARGE_FOLDER_FILES", 1)
    return Project(bubblewrap)


EVERYTHING = "find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0 tail -vn+1; find . -type c"
CHANGES = [
    "echo patched >> node_modules/runner/cli.js",
    "rm node_modules/runner/cli.js",
    "rm -r node_modules/runner",
    "rm -r node_modules/runner; mkdir -p node_modules/runner/lib; echo new > node_modules/runner/lib/new.js",
    "rm -r node_modules/runner; echo file > node_modules/runner",
    "rm node_modules/runner/cli.js; mkdir node_modules/runner/cli.js; echo in > node_modules/runner/cli.js/a",
    "mv node_modules/runner node_modules/moved",
    "chmod +x node_modules/other/index.js; touch node_modules/runner/cli.js",
    "rm -rf node_modules",
    "rm -rf web/node_modules/*; echo top > web/node_modules/top",
]


@pytest.mark.parametrize("change", CHANGES)
def test_everything_sees_what_it_would_in_a_plain_copy(project, change):
    def seen(copy):
        kept = copy.keep()
        assert copy.run(change).exit_code == 0
        edits = copy.edits(kept)
        originals = {edit.path: edit.before and (edit.before.mode, edit.before.read) for edit in edits}
        verifier = replace(copy.site, mode=Mode.THROWAWAY, private=copy.folder.with_suffix(".verifier"))
        return {
            "agent": copy.run(EVERYTHING).output,
            "reader": copy.run(EVERYTHING, replace(copy.site, mode=Mode.READ_ONLY)).output,
            "verifier": copy.run(EVERYTHING, verifier).output,
            "its tools": copy.call("glob", verifier, pattern="node_modules/**"),
            "check": copy.check(EVERYTHING).output,
            "put back": copy.check(EVERYTHING, replacing=originals).output,
            "glob": copy.call("glob", pattern="{node_modules,web/*}/**"),
            "grep": copy.call("grep", pattern=".", glob="node_modules/**"),
            "edits": sorted((edit.path, edit.status, edit.after and edit.after.read()) for edit in edits),
            "before": sorted(copy.store.ignored_paths(kept)),
            "no overlays": copy.run(EVERYTHING, replace(copy.site, backend=Backend.NONE), access=UNCONFINED).output,
            "edits then": sorted((edit.path, edit.status) for edit in copy.edits(kept)),
        }

    before = contents(project.workspace)
    layered = seen(project.copy())
    assert project.layers.folders == ("node_modules", "web/node_modules")
    project.store.shareable_folders = lambda folder: []
    assert layered == seen(project.copy("plain"))
    assert layered["put back"] == project.host.run(EVERYTHING).output
    assert contents(project.workspace) == before


def test_only_large_folders_with_nothing_stored_are_layers(project):
    for path in ("src/a", "src/b", "vendor/tracked"):
        put(project.workspace / path)
    commit_all(project.workspace)
    git(project.workspace, "rm", "-r", "--cached", "node_modules", "web")
    for path in ("build/a", "build/b", "small/a", "vendor/big/a", "vendor/big/b", "env/pyvenv.cfg", "env/lib/a"):
        put(project.workspace / path)
    put(project.workspace / ".gitignore", "build\nsmall\nvendor\n")
    project.store.snapshot(project.workspace, include=["web/node_modules/left/pad.js"])
    project.copy()
    assert sorted(project.layers.folders) == [".git/objects", "build", "env", "node_modules", "vendor/big"]
    project.run("echo new > env/lib/new")
    assert project.store.snapshot(project.folder).tree == project.store.snapshot(project.workspace).tree


def test_git_reads_a_shared_history_and_cannot_write_it(project):
    commit_all(project.workspace)
    project.copy()
    assert not any((project.folder / ".git/objects").iterdir())
    for run in (project.run, project.check):
        assert run("git show HEAD:notes.txt").output == "first\n"
        assert "Read-only" in run("touch .git/objects/new").output


def test_a_later_edit_in_the_workspace_is_not_seen(project):
    project.copy()
    put(project.workspace / "node_modules/runner/cli.js", "later\n")
    shutil.rmtree(project.workspace / "web")
    command = "cat node_modules/runner/cli.js web/node_modules/left/pad.js"
    assert project.run(command).output == project.check(command).output == "cli\npad\n"
    assert project.call("read", path="node_modules/runner/cli.js") == "cli\n"


def test_an_agent_starts_before_the_freezing_and_a_check_after_it(project, monkeypatch):
    monkeypatch.setattr(copies, "_freeze_and_prune", lambda copy: None)  # as when its worker was killed
    project.copy(wait=False)
    assert project.run("echo more >> node_modules/other/index.js; cat node_modules/o*/*").output == "other\nmore\n"
    assert not (project.folder.parent / FROZEN).exists()
    assert (project.workspace / "node_modules/other/index.js").read_text() == "other\n"
    assert project.check("cat node_modules/*/*.js").output == "other\nmore\ncli\n"
    put(project.workspace / "node_modules/runner/cli.js", "later\n")
    assert project.check("cat node_modules/runner/cli.js").output == "cli\n"


@pytest.mark.parametrize("already_frozen", [[], ["node_modules"]])
def test_a_check_before_the_work_does_not_wait_and_sees_the_same(project, monkeypatch, already_frozen):
    monkeypatch.setattr(copies, "_freeze_and_prune", lambda copy: None)
    put(project.workspace / "web/node_modules/.cache/compiled", CANARY)
    put(project.workspace / "web/src/gone.js")
    project.copy(wait=False).run("rm notes.txt web/src/gone.js node_modules/other/index.js")
    for path in ("later.txt", "web/later.txt", "web/src/later.txt"):
        put(project.workspace / path)
    for folder in already_frozen:
        project.layers.lower(folder)
    command = f"{EVERYTHING}; rm -r web node_modules"
    early = project.run(command, replace(project.site, mode=Mode.THROWAWAY, before_work=True), fresh_view=True)
    assert project.layers.lower("web/node_modules", wait=False) == project.workspace
    assert (early, early.exit_code) == (project.check(command), 0)


def test_one_frozen_copy_serves_each_state_and_goes_with_its_last_user(project):
    first, shared = project.copy("a").lowers[0], project.folder.parent / FROZEN
    put(project.workspace / "node_modules/.cache/compiled", CANARY)
    assert project.copy("b").lowers[0] == first
    cli = project.workspace / "node_modules/runner/cli.js"
    times = cli.stat()
    os.utime(put(cli, "CLI\n"), ns=(times.st_atime_ns, times.st_mtime_ns))
    second = project.copy("c").lowers[0]
    assert (second / "node_modules/runner/cli.js").read_text() == "CLI\n"
    assert cli.stat().st_nlink == 1
    for name in "ac":
        discard_copy(shared.parent / name, trash=project.host.data / "trash")
    prune_frozen(shared.parent)
    assert first.exists()
    discard_copy(shared.parent / "b", trash=project.host.data / "trash")
    eventually(lambda: not first.exists())
    assert list(shared.parent.iterdir()) == [shared]
    assert project.copy("d").lowers[0] == second


def test_a_folder_that_changes_while_it_is_frozen_is_not_shared(project, monkeypatch):
    def copy_during_an_install(entries, target, copy=copier.copy, **options):
        copy(entries, target, **options)
        if (target / "node_modules/other").exists():
            put(project.workspace / "node_modules/other/index.js", "installed\n")

    with monkeypatch.context() as during:
        during.setattr(copier, "copy", copy_during_an_install)
        assert project.copy().check("cat node_modules/other/*").output == "other\n"
    assert project.copy("next").check("cat node_modules/other/*").output == "installed\n"


def test_the_file_tools_write_through_a_layer_and_commands_see_it(project):
    (project.workspace / "node_modules/runner/cli.js").chmod(0o755)
    (project.workspace / "node_modules/link").symlink_to("runner")
    project.copy()
    with lasting(project.site) as site:
        project.run("cat node_modules/runner/{cli,new}.js; rm -r node_modules/other", site)
        project.call("edit", site, path="node_modules/link/cli.js", old="cli", new="edited")
        project.call("write", site, path="node_modules/runner/new.js", content="new\n")
        with pytest.raises(ToolError, match="No such file"):
            project.call("read", site, path="node_modules/other/index.js")
        project.call("write", site, path="node_modules/other/again.js", content="again\n")
        with pytest.raises(ToolError, match="Not a directory"):
            project.call("write", site, path="node_modules/runner/lib/load.js/inside", content="")
        assert project.run("cat node_modules/{runner,other}/*.js", site).output == "edited\nnew\nagain\n"
    assert stat.S_IMODE((project.folder / "node_modules/runner/cli.js").stat().st_mode) == 0o755
    assert contents(project.lowers[0] / "node_modules") == contents(project.workspace / "node_modules")
    reported = ["node_modules/runner/lib", "web/node_modules/left/pad.js", "node_modules/other/index.js"]
    found = artifacts.collect(project.site, reported, project.host.data / "artifacts")
    assert [(each["exists"], each["file"]) for each in found] == [(True, False), (True, True), (False, False)]


def test_what_a_granted_call_installs_shows_in_the_run(project):
    project.copy()
    with lasting(project.site) as site:
        project.run("cat node_modules/new.js; sleep 100", site, background=True)
        project.run("echo new > node_modules/new.js", site, access=Access(read_paths=(str(project.host.shared),)))
        news, output = project.run("cat node_modules/new.js", site).output.splitlines()
    assert ("Background processes were killed" in news, output) == (True, "new")
    assert not list(site.private.glob("tmp-*"))


def test_a_layered_folder_can_be_removed(project):
    again = "rm -rf node_modules && mkdir node_modules && ls -A node_modules"
    assert project.copy("checked").check(again).exit_code == 0
    with lasting(project.copy().site) as site:
        assert "now removed" in project.run(again, site).output
        assert project.run(again, site).exit_code == 0
    assert project.check("ls -A node_modules").output == ""


def test_a_layer_does_not_follow_a_link_that_took_its_parent_s_place(project):
    project.copy().run(f"mv web old; ln -s {project.workspace}/web web")
    project.run("echo reached > web/node_modules/left/pad.js; echo reached > web/node_modules/new")
    assert contents(project.workspace / "web") == {"node_modules/left/pad.js": "pad\n"}


def test_no_command_runs_while_a_granted_call_mounts_the_layers(project):
    project.copy().run("mv web old; rm -rf node_modules")
    with lasting(project.site) as site:
        project.run(holder("lock"), site)
        access = Access(read_paths=(str(project.host.shared),))
        assert project.run("flock --nonblock lock true", site, access=access).exit_code == 0


def test_what_a_set_up_changed_is_the_original(project):
    project.copy().run("rm -r node_modules/other; echo set up > node_modules/runner/cli.js")
    kept = project.keep()
    assert project.edits(kept) == []
    assert "node_modules/other/index.js" not in project.store.ignored_paths(kept)
    project.run("cd node_modules; mkdir other; echo back > other/index.js; echo patched > runner/cli.js")
    assert sorted((edit.path, edit.before and edit.before.read()) for edit in project.edits(kept)) == [
        ("node_modules/other/index.js", None),
        ("node_modules/runner/cli.js", b"set up\n"),
    ]


def test_protected_paths_in_a_large_folder_are_put_back(project):
    globs = ["node_modules/runner/lib/*.js", "*.js"]
    guard = project.store.guard(project.copy().folder, globs)
    assert project.layers.holding() == ["web/node_modules"]
    project.run("rm -r node_modules/runner")
    assert "node_modules/runner/lib/load.js" in project.store.restore(
        project.folder, globs, guard, keep_in=project.host.data / "replaced"
    )
    assert project.check("cat node_modules/runner/lib/load.js").output == "load\n"


def test_a_hidden_path_in_a_large_folder_stays_hidden(project):
    secret = put(project.workspace / "node_modules/other/secret", CANARY)
    project.copy()
    project.site = replace(project.site, hidden=(*project.site.hidden, secret))
    for run in (project.check, project.run):
        assert run("cat node_modules/other/* 2>/dev/null").output == "other\n"


def test_writes_to_a_layer_count_toward_the_cap(project):
    site = replace(project.copy().site, caps=Caps(disk_mb=5))
    command = "for n in $(seq 20); do head -c 1M /dev/zero > node_modules/$n; done; sleep 20"
    assert "cap of 5 MB written" in project.run(command, site).output


def test_npm_installs_and_upgrades_in_a_layer(project):
    if not shutil.which("npm"):
        pytest.skip("npm is not installed.")
    for version in "12":
        manifest = json.dumps({"name": "plus", "version": f"{version}.0.0"})
        put(project.host.base / "package/package.json", manifest)
        put(project.host.base / "package/index.js", f"console.log({version})")
        with tarfile.open(project.workspace / f"plus{version}.tgz", "w:gz") as archive:
            archive.add(project.host.base / "package", "package")
    put(project.workspace / "package.json", "{}")
    offline, shown = "--offline --no-audit --silent", "&& node node_modules/plus"
    assert project.host.run(f"npm install {offline} ./plus1.tgz {shown}").output == "1\n"
    assert project.copy("clean").run(f"npm ci {offline} {shown}").output == "1\n"
    assert project.copy().run(f"npm install {offline} ./plus2.tgz {shown}").output == "2\n"
    assert "node_modules" in project.layers.holding()
    assert project.check(f"true {shown}").output == "2\n"
    assert project.host.run(f"true {shown}").output == "1\n"


def test_pip_upgrades_in_a_layer(project):
    for version in "12":
        with zipfile.ZipFile(project.workspace / f"plus-{version}-py3-none-any.whl", "w") as wheel:
            info = f"plus-{version}.dist-info"
            wheel.writestr("plus/__init__.py", f"print({version})")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: plus\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", f"plus/__init__.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n")
    try:
        venv.create(project.workspace / ".venv", symlinks=True, with_pip=True)
    except (subprocess.CalledProcessError, SystemExit):
        pytest.skip("ensurepip is not installed.")
    install, shown = (
        ".venv/bin/pip install -q --no-index --disable-pip-version-check",
        ".venv/bin/python -c 'import plus'",
    )
    assert project.host.run(f"{install} plus-1*.whl").exit_code == 0
    assert project.copy().run(f"{install} plus-2*.whl").exit_code == 0
    assert ".venv" in project.layers.holding()
    assert (project.check(shown).output, project.host.run(shown).output) == ("2\n", "1\n")


def test_an_outside_agent_works_through_the_layers(project):
    command = "echo more >> node_modules/other/index.js; cat node_modules/other/*"
    with confined(project.copy().site, lambda: True) as program, program.start(command, {}) as talk:
        assert talk.makefile().read() == "other\nmore\n"
    assert project.check("cat node_modules/other/*").output == "other\nmore\n"


def test_a_copy_is_whole_after_a_backup_to_another_place(project):
    project.copy().run(CHANGES[3] + "; rm node_modules/other/index.js")
    restored, archive = project.host.data / "restored", project.host.base / "home.tar.gz"
    seen = project.check(EVERYTHING).output
    restored.mkdir()
    subprocess.run(["tar", "--xattrs", "-czf", archive, "-C", project.folder.parent, "."], check=True)
    subprocess.run(["tar", "--xattrs", "-xzf", archive, "-C", restored], check=True)
    shutil.rmtree(project.folder.parent)
    assert project.run(EVERYTHING, replace(project.site, folder=restored / "one")).output == seen
