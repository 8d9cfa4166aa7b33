"""A workspace's repositories, read as plain data. Git is never run on one, so nothing that it configures can run."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from gate.git import running
from gate.snapshots import disk
from gate.snapshots.objects import digest
from gate.snapshots.patterns import PACKAGE_FOLDERS, Rule, Rules, compile_rules, parse_ignore_file
from gate.snapshots.values import MAX_FILE_BYTES, MAX_TEXT_BYTES

FINGERPRINTED = ("HEAD", "config", "config.worktree", "packed-refs", "commondir", "refs", "reftable", "hooks", "info")
INSTALLED = parse_ignore_file("".join(f"{name}/\n" for name in sorted(PACKAGE_FOLDERS)).encode())
"""Ignored unless a rule says otherwise."""
SHA256 = re.compile(rb"^\s*objectformat\s*=\s*sha256", re.IGNORECASE | re.MULTILINE)


class Repository(NamedTuple):
    own: Path
    """The folder's `.git`, or where that points in a submodule or a linked worktree."""

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.own / "HEAD")

    @property
    def common(self) -> Path:
        """What a linked worktree shares with the others."""
        return self.own / _first_line(self.own / "commondir")

    def tracked_names(self, *, under: str, at: str) -> dict[str, str]:
        """By folder and joined with slashes: the names under one of its folders, which the workspace has `at`."""
        id_bytes = 32 if SHA256.search(_read(self.common / "config")) else 20
        prefix, names = os.fsencode(f"{under}/" if under else ""), defaultdict(list)
        with suppress(ValueError, IndexError, struct.error):  # a damaged index tracks nothing for git either
            for path in _index_paths(self.own / "index", id_bytes):
                if path.startswith(prefix):
                    parent, _, name = path.removeprefix(prefix).rpartition(b"/")
                    names[parent].append(name)
        return {
            disk.join(at, os.fsdecode(parent)).rstrip("/"): os.fsdecode(b"/".join(inside))
            for parent, inside in names.items()
        }


class Checkout:
    """What git would make of a folder. For an isolated copy, that is what it would make of it in its origin's place."""

    def __init__(self, root: Path, attached: Path | None = None) -> None:
        self._root, self._attached = root, attached

    def repository_at(self, path: str) -> Repository:
        pointer = _first_line(self._root / path / ".git")
        if not pointer.startswith("gitdir: "):
            return Repository(self._root / path / ".git")
        origin = self._attached or self._root
        target = Path(os.path.normpath(origin / path / pointer.removeprefix("gitdir: ")))
        return Repository(self._root / target.relative_to(origin) if target.is_relative_to(origin) else target)

    def rules_of(self, repository: Repository) -> Rules:
        """Those that hold before any `.gitignore`. The rules of a repository around it do not."""
        return compile_rules(INSTALLED + self._users_rules + _rules_in(repository.common / "info/exclude"))

    def enclosing(self) -> tuple[Repository, str, Rules] | None:
        """The repository that the workspace is a subfolder of, its path in there, and the rules that reach it."""
        if not self._attached or self.repository_at("").exists:
            return None
        top = next((above for above in self._attached.parents if os.path.lexists(above / ".git")), None)
        if not top or not (repository := Checkout(top).repository_at("")).exists:
            return None
        rules, folder, path = self.rules_of(repository), top, self._attached.relative_to(top)
        for name in path.parts:
            rules = compile_rules(rules.rules + _rules_in(folder / ".gitignore"))
            if rules.matches(name, folder=True):
                return None  # as under a home folder that is kept in git: it is no part of that project
            rules, folder = rules.inside(name), folder / name
        return repository, str(path), rules

    @cached_property
    def _users_rules(self) -> tuple[Rule, ...]:
        """`core.excludesFile`. A managed workspace is nobody's checkout, so it has none."""
        if not self._attached:
            return ()
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        configs = (_read(path.resolve()) for path in (Path.home() / ".gitconfig", folder / "config"))
        named = next(filter(None, map(_excludes_file, configs)), folder / "ignore")
        return _rules_in(Path(named).expanduser().resolve())


def fingerprint(folder: Path) -> str:
    if not os.path.lexists(folder / ".git"):
        return ""
    repository = Checkout(folder).repository_at("")
    roots = dict.fromkeys([repository.own, repository.common])
    return digest(part for root in roots for name in FINGERPRINTED for part in _describe(root, name))


def _describe(root: Path, name: str) -> Iterator[bytes]:
    waiting = [name]
    while waiting:
        path = root / (name := waiting.pop())
        try:
            yield b"%s\0%o\0" % (os.fsencode(name), path.lstat().st_mode)
            if path.is_symlink():
                yield os.fsencode(path.readlink())
            elif path.is_dir():
                waiting += sorted(f"{name}/{child.name}" for child in path.iterdir())
            else:
                yield _read(path, min(path.stat().st_size, MAX_TEXT_BYTES))
        except OSError:
            yield b"absent"


def _read(path: Path, limit: int = 2**18) -> bytes:
    return disk.read_start(None, str(path), limit)


def _first_line(path: Path) -> str:
    return os.fsdecode(_read(path, 4096).partition(b"\0")[0].strip())


def _rules_in(path: Path) -> tuple[Rule, ...]:
    return parse_ignore_file(_read(path))


@lru_cache(maxsize=4)
def _excludes_file(config: bytes) -> str:
    if b"excludesfile" not in config.lower():
        return ""
    found = running.run("config", "--file", "-", "--no-includes", "core.excludesFile", given=config, codes=(0, 1))
    return os.fsdecode(found.output.strip())


def _index_paths(index: Path, id_bytes: int, *, is_shared: bool = False) -> list[bytes]:
    """See gitformat-index(5). `git ls-files` would need the repository's configuration for a split or sparse one."""
    content = _read(index, MAX_FILE_BYTES)
    signature, version, count = struct.unpack_from(">4sII", content)
    if signature != b"DIRC":
        raise ValueError("Not an index.")
    paths, path, offset = [], b"", 12
    for _ in range(count):
        flags = offset + 40 + id_bytes
        start = flags + (4 if content[flags] & 0x40 else 2)
        if version < 4:
            end = content.index(0, start)
            path, offset = content[start:end], offset + ((end - offset + 8) & ~7)
        else:  # each path is the last one with its end replaced
            dropped = content[start] & 0x7F
            while content[start] & 0x80 and dropped < len(path):
                start += 1
                dropped = (dropped + 1) << 7 | content[start] & 0x7F
            end = content.index(0, start + 1)
            path, offset = (path[: len(path) - dropped] + content[start + 1 : end])[:4096], end + 1
        paths.append(path)
    while offset < len(content) - id_bytes and not is_shared:
        extension, size = struct.unpack_from(">4sI", content, offset)
        if extension == b"link" and any(shared := content[offset + 8 : offset + 8 + id_bytes]):
            return paths + _index_paths(index.with_name(f"sharedindex.{shared.hex()}"), id_bytes, is_shared=True)
        offset += 8 + size
    return paths
