"""A person's own repository. Git reads it with their settings, and is asked nothing that would make it write there."""

import os
import shutil
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path

from cybernetics.errors import Invalid
from gate.git import running
from gate.git.objects import SUBMODULE
from gate.sandbox.views import Replacements

# CI runners check out no `origin/HEAD`, and name the branch that a change is meant for.
TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CI_DEFAULT_BRANCH")
USUAL_BRANCHES = ("main", "master", "trunk", "develop")
LOCAL_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""Git sets them for its hooks, where they would lead every other git to the same repository."""
NO_WRITING = "'core.fsmonitor=false' 'core.splitIndex=false' 'core.hooksPath=/dev/null'"
SHALLOW = "This is a shallow clone, which lacks the base: run `git fetch --unshallow`, or have CI fetch all history."


class Repository:
    def __init__(self, folder: Path, scratch: Path) -> None:
        """Raises Invalid unless `folder` is in a checkout that has a commit."""
        self._variables = {name: value for name, value in os.environ.items() if name not in LOCAL_VARIABLES}
        self._variables |= {"GIT_NO_LAZY_FETCH": "1", "GIT_CONFIG_PARAMETERS": NO_WRITING, "LC_ALL": "C"}
        if not folder.is_dir():
            raise Invalid(f"{folder} is not a folder.")
        self.top = folder
        try:
            self.top = Path(self._text("rev-parse", "--show-toplevel"))
        except running.GitError as error:
            if "not a git repository" in str(error):
                raise Invalid(f"{folder} is not in a git repository, so there is no change to prove.") from None
            raise
        if not self._commit("HEAD"):
            raise Invalid("This repository has no commit yet, so there is nothing to compare with.")
        with suppress(FileNotFoundError):  # `git diff` refreshes the index, so it gets a copy
            shutil.copy2(self._path_of("index"), scratch / "index")
        self._variables["GIT_INDEX_FILE"] = str(scratch / "index")

    def commit(self, name: str) -> str:
        """Returns the id of the commit with this name, here or on `origin`. Raises Invalid if there is none."""
        if found := self._commit(name) or self._commit(f"origin/{name}"):
            return found
        hint = "It is a shallow clone: run `git fetch --unshallow`." if self._is_shallow else "Fetch it first."
        raise Invalid(f"This repository has no branch or commit named {name}. {hint}")

    def default_branch(self) -> str:
        """Returns its name. Where no convention says, it is the only branch, or the only other one."""
        targets = [f"origin/{os.environ[name]}" for name in TARGET_VARIABLES if os.environ.get(name)]
        declared = self._text("for-each-ref", "--format=%(symref:short)", "refs/remotes/origin/HEAD")
        usual = [f"{remote}{name}" for remote in ("origin/", "") for name in USUAL_BRANCHES]
        if found := next(filter(self._commit, [*targets, *declared.split(), *usual]), None):
            return found
        if self._is_shallow:
            raise Invalid(SHALLOW)
        current = self._text("branch", "--show-current")
        names = self._text("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes/origin").split()
        others = {name.removeprefix("origin/"): name for name in names if name.removeprefix("origin/") != current}
        if len(others) > 1 or not names:
            raise Invalid("It is unclear which branch is the default. Name the base, as in `cybernetics prove main`.")
        return next(iter(others.values()), names[-1])

    def merge_base(self, name: str, head: str) -> str:
        """Returns the last commit that `head` has in common with the branch or commit of this name."""
        if found := self._text("merge-base", self.commit(name), head, codes=(0, 1)):
            return found
        raise Invalid(SHALLOW if self._is_shallow else f"{name} has no history in common with this change.")

    def tracked(self) -> list[str]:
        return self._text("ls-files", "-z").split("\0")[:-1]

    def untracked(self) -> list[str]:
        """Returns the files that git neither tracks nor ignores."""
        return self._text("ls-files", "-z", "--others", "--exclude-standard", "--exclude=node_modules").split("\0")[:-1]

    def differing(self, commit: str, other: str | None = None) -> Replacements:
        """Returns the files as they are in `commit`, where the `other` or else the tracked files on disk differ."""
        options = ("--raw", "-z", "--no-renames", "--ignore-submodules", "-R", commit, *([other] if other else []))
        fields = self._text("diff", *options, "--").split("\0")
        modes = {path: int(row.split()[1], 8) for row, path in zip(fields[::2], fields[1::2], strict=False)}
        return {
            path: (mode, partial(self._git, "cat-file", "--filters", f"{commit}:{path}")) if _is_file(mode) else None
            for path, mode in modes.items()
        }

    def moved_submodules(self, commit: str, other: str | None = None) -> list[str]:
        """Returns the submodules that point at another commit in the `other`, or else on disk, than in `commit`."""
        options = ("--raw", "-z", "--no-renames", "--ignore-submodules=dirty", commit, *([other] if other else []))
        fields = self._text("diff", *options, "--").split("\0")
        rows = zip(fields[::2], fields[1::2], strict=False)
        return [path for row, path in rows if int(row.split()[1], 8) == SUBMODULE]

    def lend_history(self, copy: Path, head: str) -> None:
        """Gives a copy a `.git` of its own that reads our objects, for the checks and set-ups that run git."""
        own = copy / ".git"
        running.run("init", "--template=", f"--object-format={'sha1' if len(head) == 40 else 'sha256'}", str(copy))
        (own / "objects/info/alternates").write_bytes(os.fsencode(self._path_of("objects")))
        (own / "packed-refs").write_bytes(self._git("for-each-ref", "--format=%(objectname) %(refname)"))
        (own / "HEAD").write_text(head)
        if self._is_shallow:
            shutil.copy(self._path_of("shallow"), own)
        variables = self._variables | {"GIT_INDEX_FILE": str(own / "index")}
        running.run("read-tree", head, variables=variables, folder=copy)

    @property
    def _is_shallow(self) -> bool:
        return self._path_of("shallow").exists()

    def _commit(self, name: str) -> str:
        return self._text("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", codes=(0, 1))

    def _path_of(self, name: str) -> Path:
        return self.top / self._text("rev-parse", "--git-path", name)

    def _text(self, *arguments: str, codes: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self._git(*arguments, codes=codes)).removesuffix("\n")

    def _git(self, *arguments: str, codes: tuple[int, ...] = (0,)) -> bytes:
        return running.run(*arguments, variables=self._variables, codes=codes, folder=self.top).output


def _is_file(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
