"""A board's bare copy of a repository, in the data directory, where only we write and only we configure.

Files go in and out as `.gitattributes` says. No filter runs, since only a setting could name its program.
"""

import fcntl
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from gate.git import running
from gate.git.objects import SUBMODULE, Entry, Objects
from gate.git.remotes import CLONE_SECONDS, Remote
from gate.removal import remove_tree

BRANCH_PREFIX = "cybernetics/"
FOLLOWED = "refs/followed"
TAGS = "+refs/tags/*:refs/tags/*"
# A commit that a goal started from has to outlast a force-push.
SETTINGS = {"gc.pruneExpire": "never", "gc.autoDetach": "false", "maintenance.autoDetach": "false"}

Entries = dict[str, Entry | None]
"""By path: a mode and an object's id, or None for what is deleted."""
Files = Mapping[str, tuple[int, bytes] | None]
"""The same with content. A submodule's is the id that it points to."""


class Mirror:
    def __init__(self, folder: Path, *, may_link: bool = False) -> None:
        """With `may_link`, checkouts get hard links to its objects, which stay whole whatever becomes of it."""
        self.folder, self.may_link = folder, may_link

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For fetching and checking out. The lock ends with a killed process."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with self.folder.with_suffix(".flock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    # The remote

    def fetch(self, remote: Remote, ref: str, *, history: bool = True) -> str:
        """Gives the commit that `ref` names there. With `history` come the tags and our own branches too."""
        if not self.folder.exists():
            _create(self.folder, like=remote.find(ref)[1], bare=True)
        (self.folder / "info/attributes").unlink(missing_ok=True)  # in a mirror of 1.1.0, it overrides the project's
        others = [TAGS, f"+refs/heads/{BRANCH_PREFIX}*:refs/ours/{BRANCH_PREFIX}*"] if history else []
        options = ("--prune", "--no-tags", "--no-recurse-submodules", "--update-shallow" if history else "--depth=1")
        remote.run("fetch", *options, after=[f"+{ref}:{FOLLOWED}", *others], git_dir=self.folder, settings=SETTINGS)
        return self._text("rev-parse", FOLLOWED)

    def fetch_commit(self, remote: Remote, commit: str) -> None:
        """Asks the remote only if the commit has not arrived whole before."""
        if not self.folder.exists():
            _create(self.folder, like=commit, bare=True)
        if not self._text("for-each-ref", f"refs/kept/{commit}"):
            self._run("update-ref", f"refs/kept/{commit}", self.fetch(remote, commit))

    def fetch_pull(self, remote: Remote, ref: str) -> str:
        """Gives the commit at a pull request's ref. Unlike `fetch`, it leaves the followed branch as it is."""
        options = ("--no-tags", "--no-recurse-submodules")
        remote.run("fetch", *options, after=[f"+{ref}:{ref}"], git_dir=self.folder, settings=SETTINGS)
        return self._text("rev-parse", ref)

    def remote_tip(self, branch: str) -> str:
        """The commit of one of our branches there, as of the last fetch or push. Empty if it was not there."""
        return self._text("rev-parse", "--quiet", "--verify", f"refs/ours/{branch}", codes=(0, 1))

    def push(self, remote: Remote, commit: str, branch: str) -> None:
        """Never by force, so the remote refuses if that would drop a commit."""
        remote.run("push", after=[f"{commit}:refs/heads/{branch}"], git_dir=self.folder)
        if branch.startswith(BRANCH_PREFIX):
            with self.locked():
                self._run("update-ref", f"refs/ours/{branch}", commit)

    # History

    def contains(self, commit: str, ancestor: str) -> bool:
        return bool(commit and ancestor) and self.common(commit, ancestor) == ancestor

    def common(self, commit: str, *others: str) -> str:
        """The newest ancestor that it shares with a merge of the others, if any."""
        return self._text("merge-base", commit, *filter(None, others), codes=(0, 1))

    def has_lost(self, commit: str, earlier: str) -> bool:
        """Whether a branch that was at `earlier`, and is now at `commit`, was rewound or rewritten."""
        return bool(commit and earlier) and not self.contains(commit, earlier)

    def entries(self, commit: str) -> Entries:
        return self.changes(self._objects(like=commit).empty_tree, commit)

    def changes(self, old: str, new: str) -> Entries:
        """The files that differ between two commits, as `new` has them."""
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        fields = self._run("diff-tree", *options, old, new).split(b"\0")[:-1]
        found: Entries = {}
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, oid, status = line.decode().split()
            found[os.fsdecode(path)] = None if status == "D" else (int(mode, 8), oid)
        return found

    def contents(self, entries: Entries) -> Files:
        """Reads the content of these entries. A submodule has none, so it reads as deleted."""
        with Objects(self.folder) as objects:
            return {
                path: (entry[0], objects.read(entry[1])) if entry and entry[0] != SUBMODULE else None
                for path, entry in entries.items()
            }

    def checked_out(self, commit: str, entries: Entries) -> Files:
        """As `contents`, for entries of this commit, and converted as a checkout would."""
        files: dict[str, tuple[int, bytes] | None] = dict.fromkeys(entries)
        modes = {path: entry[0] for path, entry in entries.items() if entry and entry[0] != SUBMODULE}
        with self._scratch(commit) as (folder, git):
            rows = git("checkout-index", "--temp", "-z", "--stdin", given=_terminated(modes)).split(b"\0")[:-1]
            for name, _, path in (os.fsdecode(row).partition("\t") for row in rows):
                files[path] = (modes[path], (folder / name).read_bytes())
        return files

    def submodules(self, commit: str) -> dict[str, str]:
        """By path, the commit that each points to."""
        rows = os.fsdecode(self._run("ls-tree", "-r", "-d", "-z", commit))
        return {path: oid for oid, path in re.findall(rf"(?<![^\0]){SUBMODULE:o} commit (\w+)\t([^\0]+)", rows)}

    def submodule_addresses(self, commit: str) -> dict[str, tuple[str, str]]:
        """By path, the name and the address that the commit's `.gitmodules` gives."""
        listed = self._text("config", "--no-includes", "-z", f"--blob={commit}:.gitmodules", "--list", codes=(0, 128))
        paths, urls = (dict(re.findall(rf"submodule\.([^\0\n]+)\.{key}\n([^\0]+)", listed)) for key in ("path", "url"))
        return {path: (name, urls.get(name, "")) for name, path in paths.items()}

    def uses_lfs(self, commit: str) -> bool:
        return bool(self._text("grep", "-l", "filter=lfs", commit, "--", ":(glob)**/.gitattributes", codes=(0, 1)))

    def in_lfs(self, commit: str, paths: Sequence[str]) -> list[str]:
        """Those that the commit's attributes hand to Git LFS."""
        with self._scratch(commit) as (_, git):
            said = git("check-attr", "--cached", "-z", "--stdin", "filter", given=_terminated(paths))
        return [path for path, value in zip(paths, said.split(b"\0")[2::3], strict=True) if value == b"lfs"]

    def message(self, commit: str) -> str:
        return self._text("log", "-1", "--format=%B", commit) + "\n"

    def with_trailers(self, message: str, trailers: Iterable[str]) -> str:
        """Returns the message with these lines at its end, beside any trailers that it has."""
        options = [f"--trailer={each}" for each in trailers]
        return os.fsdecode(self._run("interpret-trailers", "--no-divider", *options, given=message))

    def commit(
        self, *, base: str, files: Files, parents: Sequence[str], message: str, author: str, at: datetime
    ) -> str:
        """The tree of `base` with these files, by `Name <address>`. The same arguments give the same commit."""
        name, _, address = author.removesuffix(">").rpartition("<")
        person = {"NAME": name, "EMAIL": address, "DATE": f"@{int(at.timestamp())} +0000"}
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
        with self.locked():
            tree = self._tree(base, files)
        options = [f"-p{parent}" for parent in parents]
        return self._run("commit-tree", *options, tree, given=message, variables=variables).decode().strip()

    def _tree(self, base: str, files: Files) -> str:
        """Stores what `git add` makes of the files. Only regular ones are written to disk, so no link is followed."""
        regular, rows = [], []
        with self._scratch(base) as (folder, git), self._objects(like=base) as objects:
            for path, file in files.items():
                if file and stat.S_ISREG(file[0]):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(file[1])
                    (folder / path).chmod(file[0] & 0o777)
                    regular.append(path)
                elif file:
                    oid = file[1].decode() if file[0] == SUBMODULE else objects.put(file[1])
                    rows.append(f"{file[0]:o} {oid}\t{path}")
                else:
                    rows.insert(0, f"0 {objects.empty_tree}\t{path}")
            objects.finish_blobs()
            git("update-index", "-z", "--index-info", given=_terminated(rows))
            git("update-index", "--add", "--replace", "-z", "--stdin", given=_terminated(regular))
            tree = git("write-tree").decode().strip()
            written = {path for path, file in files.items() if file}
            if refused := written - objects.files_at(tree, written).keys():
                raise running.GitError(f"git does not allow the path {min(refused)!r}.")
        return tree

    # Folders. Call these while it is locked.

    def check_out(self, commit: str, folder: Path, branch: str) -> None:
        """Brings a folder to the commit, with a `.git` of its own. Only for one that no agent can have written in."""
        self.write_history(commit, folder / ".git", branch, work_tree=folder)

    def write_history(self, commit: str, git_dir: Path, branch: str = "", *, work_tree: Path | None = None) -> None:
        """Brings a git folder to the commit. With no branch, its HEAD is detached."""
        if not git_dir.exists():
            _create(git_dir, like=commit, bare=False)
        ours, theirs = _object_files(self.folder), _object_files(git_dir)
        for name in ours - theirs:
            self._hand_over(name, git_dir)
        for name in theirs - ours:
            (git_dir / name).unlink()
        if (self.folder / "shallow").exists():
            shutil.copyfile(self.folder / "shallow", git_dir / "shallow")
        (git_dir / "index.lock").unlink(missing_ok=True)
        variables = {"GIT_INDEX_FILE": str(git_dir / "index")}
        if work_tree:
            variables["GIT_WORK_TREE"] = str(work_tree)
        self._run("read-tree", *(["--reset", "-u"] if work_tree else []), commit, variables=variables)
        tags = self._run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        (git_dir / "packed-refs").write_bytes(tags)
        (git_dir / "HEAD").write_text(f"ref: refs/heads/{branch}\n" if branch else f"{commit}\n")
        remove_tree(git_dir / "refs/heads")
        if branch:
            (git_dir / "refs/heads" / branch).parent.mkdir(parents=True)
            (git_dir / "refs/heads" / branch).write_text(f"{commit}\n")

    def _hand_over(self, name: Path, git_dir: Path) -> None:
        (git_dir / name).parent.mkdir(exist_ok=True)
        if self.may_link:
            with suppress(OSError):  # not every file system has hard links
                (git_dir / name).hardlink_to(self.folder / name)
                return
        shutil.copyfile(self.folder / name, git_dir / "incoming")
        (git_dir / "incoming").replace(git_dir / name)

    @contextmanager
    def _scratch(self, commit: str) -> Iterator[tuple[Path, Callable[..., bytes]]]:
        """An empty work tree whose index is at the commit, and a function that runs git there."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            folder = Path(name, "files")
            folder.mkdir()
            git = partial(self._run, variables={"GIT_INDEX_FILE": f"{name}/index", "GIT_WORK_TREE": str(folder)})
            git("read-tree", commit)
            yield folder, git

    def _objects(self, *, like: str) -> Objects:
        return Objects(self.folder, algorithm=_algorithm_of(like))

    def _run(
        self,
        *arguments: str,
        given: str | bytes = b"",
        variables: Mapping[str, str] = running.NO_VARIABLES,
        codes: Container[int] = (0,),
    ) -> bytes:
        variables = {"GIT_DIR": str(self.folder), **variables}
        return running.run(
            *arguments, variables=variables, given=os.fsencode(given), codes=codes, seconds=CLONE_SECONDS
        ).output

    def _text(self, *arguments: str, codes: Container[int] = (0,)) -> str:
        return os.fsdecode(self._run(*arguments, codes=codes)).strip()


def is_branch_name(name: str) -> bool:
    if "\0" in name or name.startswith(("-", "refs/")) or name in ("HEAD", "@"):
        return False
    return running.run("check-ref-format", f"refs/heads/{name}", codes=(0, 1)).code == 0


def _create(git_dir: Path, *, like: str, bare: bool) -> None:
    """`like` is any object's id, which shows the hash that the repository uses."""
    draft = git_dir.with_name(f"{git_dir.name}.new")
    remove_tree(draft)
    running.run("init", "--bare", "--template=", f"--object-format={_algorithm_of(like)}", str(draft))
    if not bare:
        running.run("config", "core.bare", "false", variables={"GIT_DIR": str(draft)})
    draft.rename(git_dir)


def _terminated(rows: Iterable[str]) -> str:
    return "".join(f"{row}\0" for row in rows)


def _object_files(git_dir: Path) -> set[Path]:
    found = (*git_dir.glob("objects/??/[0-9a-f]*"), *git_dir.glob("objects/pack/pack-*"))
    return {path.relative_to(git_dir) for path in found}


def _algorithm_of(oid: str) -> str:
    return "sha256" if len(oid) == 64 else "sha1"
