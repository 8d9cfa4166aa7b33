"""A mirror's commits as a developer's clone has them, with the files of their submodules.

Each submodule has a mirror of its own. Git is never told to recurse, so nothing that `.gitmodules` names can run.
"""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cybernetics.errors import Invalid, Refusal
from gate.git import running
from gate.git.mirror import FOLLOWED, Files, Mirror
from gate.git.remotes import Remote
from gate.removal import remove_tree

MOST_SUBMODULES = 100
SSH = re.compile(r"(?:ssh://(?:\w+@)?(?P<host>[\w.-]+)(?::\d+)?/|\w+@(?P<short>[\w.-]+):/?)(?P<path>.+)")


@dataclass(frozen=True)
class Submodule:
    mirror: Mirror
    commit: str
    url: str
    path: str = ""
    """From the top of the clone."""
    name: str = ""
    parent: str = ""
    """The path of the submodule that it lies in, if any."""

    def write_history(self, top: Path, work_tree: Path | None = None) -> Path:
        """Makes its git folder inside `top`, the clone's own, and returns it."""
        git_dir, parents = (top / "modules" / _key(path) if path else top for path in (self.path, self.parent))
        self.mirror.write_history(self.commit, git_dir, work_tree=work_tree)
        # With these, a set-up's `git submodule update --init` finds nothing to write in the read-only `.git`.
        for key, value in {"url": self.url, "active": "true"}.items():
            running.run("config", "--", f"submodule.{self.name}.{key}", value, variables={"GIT_DIR": str(parents)})
        return git_dir


@dataclass
class Clone:
    """Call its methods while the board's mirror is locked."""

    mirror: Mirror
    url: str
    reach: Callable[[str], Remote]
    """Gives the remote at a submodule's address, or refuses."""
    missing: dict[str, str] = field(default_factory=dict)
    """By path, why a submodule stays empty."""

    def check_out(self, commit: str, folder: Path, branch: str) -> None:
        """Fills a new folder."""
        self.mirror.check_out(commit, folder, branch)
        for module in self._submodules(commit):
            inside = folder.resolve() / module.path
            if inside.is_dir() and inside.resolve() == inside:
                git_dir = module.write_history(folder.resolve() / ".git", work_tree=inside)
                (inside / ".git").write_text(f"gitdir: {os.path.relpath(git_dir, inside)}\n")

    def replace_history(self, commit: str, folder: Path, branch: str) -> None:
        """Gives a folder a new `.git` that is at the commit. Git never sees the folder itself."""
        draft = self.mirror.folder.with_suffix(".draft")
        remove_tree(draft)
        self.mirror.write_history(commit, draft, branch)
        for module in self._submodules(commit):
            module.write_history(draft)
        remove_tree(folder / ".git")
        draft.rename(folder / ".git")

    def changes(self, old: str, new: str) -> Files:
        """The files to write and to delete, to get from a checkout of one commit to that of the other."""
        changed = self.mirror.changes(old, new)
        files: dict[str, tuple[int, bytes] | None] = {}
        moved = tuple(f"{path}/" for path in changed)
        before, after = (
            [module for module in self._submodules(commit) if f"{module.path}/".startswith(moved)]
            for commit in (old, new)
        )
        for module in before:
            files |= {f"{module.path}/{path}": None for path in module.mirror.entries(module.commit)}
        files |= self.mirror.checked_out(new, changed)
        for module in after:
            inside = module.mirror.checked_out(module.commit, module.mirror.entries(module.commit))
            files |= {f"{module.path}/{path}": file for path, file in inside.items()}
        return files

    def _submodules(self, commit: str) -> Iterator[Submodule]:
        """Those that can be fetched, at any depth, each before its own."""
        # An agent can write the `.gitmodules` of its own branch, so the addresses are those of the followed one.
        waiting = self._inside(Submodule(self.mirror, commit, self.url), named_in=FOLLOWED)
        for count, module in enumerate(waiting):  # grows as it goes
            try:
                if count >= MOST_SUBMODULES:
                    raise Invalid(f"The limit is {MOST_SUBMODULES} submodules.")
                if not module.url:
                    raise Invalid("The followed branch's .gitmodules has no address for it.")
                module.mirror.fetch_commit(self.reach(module.url), module.commit)
                waiting += self._inside(module, named_in=module.commit)
            except (Refusal, running.GitError, ValueError) as error:
                self.missing[module.path] = str(error)
            else:
                yield module

    def _inside(self, parent: Submodule, *, named_in: str) -> list[Submodule]:
        commits = parent.mirror.submodules(parent.commit)
        named = parent.mirror.submodule_addresses(named_in) if commits else {}
        found = []
        for path, commit in commits.items():
            name, given = named.get(path, ("", ""))
            url = _address(given, beside=parent.url)
            mirror = Mirror(self.mirror.folder / "modules" / _key(url), may_link=self.mirror.may_link)
            found.append(Submodule(mirror, commit, url, posixpath.join(parent.path, path), name, parent.path))
        return found


def _address(given: str, *, beside: str) -> str:
    """Where to fetch from. A relative address starts at the parent's, and one for SSH becomes one for HTTPS."""
    parent = urlsplit(beside)
    if given.startswith(("./", "../")):
        return parent._replace(path=posixpath.normpath(f"{parent.path}/{given}")).geturl()
    if ssh := SSH.fullmatch(given):
        host, path = ssh["host"] or ssh["short"], ssh["path"]
        return f"{parent.scheme}://{parent.netloc}/{path}" if host == parent.hostname else f"https://{host}/{path}"
    return given


def _key(text: str) -> str:
    """A folder's name for text that the repository chose."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
