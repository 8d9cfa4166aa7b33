"""What a set-up command did to one copy, kept so that the board's later copies can start from it.

A kept set-up is a folder named `KEY-TIME`, beside the copies, and never changes. It has a numbered tree for each large
folder, which copies use as a layer, and in `files` all else that the command wrote.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gate.removal import remove_tree
from gate.snapshots import copier, disk
from gate.snapshots.layers import Layers, is_beneath_layer, is_under, is_worth_a_layer

SET_UPS = ".set-ups"
FRESH_SECONDS = 24 * 3600
"""What a registry gives for the same manifests can change, and no key can know of that."""
MOST_SPARE = 3
POLL_SECONDS = 0.2

Stamps = dict[str, disk.Stamp]


def stamps_in(copy: Path) -> Stamps:
    """Returns a stamp for each path. A folder's times do not count, since what is in it moves them."""
    return {each.path: () if each.is_folder else disk.stamp_of(each.status) for each in _walk(copy)}


def unstored_state(copy: Path, stored: Container[str]) -> list[object]:
    """Describes the files that no snapshot stores, in a way that is the same in every copy of them."""
    layers = Layers.of(copy)
    state: list[object] = [layers.lower(folder).name for folder in layers.holding() if folder in layers.ignored]
    files = (each for each in _walk(copy) if not each.is_folder and each.name != ".git")  # a submodule's is always new
    for _, _, path, status in (each for each in files if each.path not in stored):
        version = (copy / path).readlink() if stat.S_ISLNK(status.st_mode) else status.st_mtime_ns
        state.append((path, status.st_mode, status.st_size, version))
    return state


def _walk(root: Path) -> Iterator[copier.Found]:
    def is_left_out(found: copier.Found) -> bool:
        return found.is_cache or found.path == ".git"

    return (found for found in copier.walk(root, skip=is_left_out) if not is_left_out(found))


@dataclass(frozen=True)
class SetUp:
    """One copy's set-up. Use it within `turn`."""

    copy: Path
    seen_at: Path
    """The path that commands see the copy at, and which an install may therefore hold."""
    inputs: object
    """All that the result depends on."""

    @property
    def _draft(self) -> Path:
        """Where it is written first. The time in that name is long past, so `prune` removes what a kill left."""
        key = hashlib.sha256(ascii((self.inputs, len(bytes(self.seen_at)))).encode()).hexdigest()[:32]
        return self.copy.parent / SET_UPS / f"{key}-0"

    @contextmanager
    def turn(self, waiting: Callable[[], None]) -> Iterator[None]:
        """Waits while another copy has the same set-up in hand, and keeps calling `waiting`, which may raise."""
        with ExitStack() as held:
            while not _take_lock(self._draft, held):
                waiting()
                time.sleep(POLL_SECONDS)
            yield

    def keep(self, before: Stamps, ignored: Iterable[str], *, can_mount: bool) -> bool:
        """Keeps how the copy differs from `before`, and returns whether any of that became a layer.

        Each of the `ignored` folders that changed is kept whole.
        """
        copy, draft, now = self.copy, self._draft, stamps_in(self.copy)
        changed = {path for path, _ in before.items() ^ now.items()}
        on_the_way = changed | {parent for path in changed for parent in disk.parents(path)}
        whole = [folder for folder in ignored if folder in on_the_way]
        large = [folder for folder in whole if can_mount and is_worth_a_layer(copy, folder)]
        removed = [*whole, *(path for path in before.keys() - now.keys() if not is_under(path, whole))]
        layers = Layers.of(copy)
        remove_tree(draft)
        try:
            for number, folder in enumerate(large):
                if folder in layers.holding():
                    layers.flatten(folder)
                (draft / str(number) / folder).mkdir(parents=True)
                copier.copy(copier.without_caches(copy, folder), draft / str(number))
            rest = (each for each in _walk(copy) if each.path in on_the_way or is_under(each.path, whole))
            (draft / "files").mkdir(parents=True)
            copier.copy((each for each in rest if not is_beneath_layer(each, large)), draft / "files")
            (draft / "record.json").write_text(json.dumps([str(self.seen_at), removed, large]))
            draft.rename(f"{draft}{time.time():.0f}")
        finally:
            remove_tree(draft)
        return bool(large)

    def restore(self) -> bool:
        """Makes the copy as the set-up would leave it. Returns False if no fresh one is kept."""
        copy, draft = self.copy, self._draft
        kept = next(filter(_is_fresh, draft.parent.glob(f"{draft.name}*")), None)
        if not kept:
            return False
        kept.touch()
        made_at, removed, large = json.loads((kept / "record.json").read_bytes())
        for path in removed:
            _remove(copy, path)
        for found in copier.walk(kept / "files", skip=lambda found: not disk.lstat(copy, found.path)):
            if not (found.is_folder and disk.is_folder(disk.lstat(copy, found.path))):
                _remove(copy, found.path)
        copier.copy(copier.walk(kept / "files"), copy)
        if made_at != str(self.seen_at):
            for found in copier.walk(kept / "files"):
                _repoint(copy / found.path, found.status, os.fsencode(made_at), bytes(self.seen_at))
        for number, folder in enumerate(large):
            Layers.of(copy).put_beneath(folder, kept / str(number))
        return True


def _remove(copy: Path, path: str) -> None:
    """Removes a file or a folder, without following a link on the way."""
    if disk.is_folder(status := disk.lstat(copy, path)):
        remove_tree(copy / path)
    elif status:
        (copy / path).unlink()


def _repoint(file: Path, status: os.stat_result, old: bytes, new: bytes) -> None:
    """Replaces one copy's path with another's. The key makes them equally long, so offsets in binaries still hold."""
    if stat.S_ISLNK(status.st_mode) and old in (target := bytes(file.readlink())):
        file.unlink()
        file.symlink_to(os.fsdecode(target.replace(old, new)))
    elif stat.S_ISREG(status.st_mode) and old in (content := file.read_bytes()):
        file.chmod(0o600)
        file.write_bytes(content.replace(old, new))
        copier.set_attributes(file, status)


def prune(copies: Path) -> None:
    """Removes the kept set-ups that no copy uses, but for the few fresh ones that were used last."""
    with suppress(FileNotFoundError):  # another worker is at it
        found = sorted((copies / SET_UPS).glob("*-*"), key=lambda kept: kept.stat().st_mtime_ns)
        for kept in set(found).difference(list(filter(_is_fresh, found))[-MOST_SPARE:]):
            with ExitStack() as held:
                if not _take_lock(kept, held):
                    continue
                if kept.resolve() not in {link.resolve().parent for link in copies.glob("*.layers/*")}:
                    (kept / "record.json").unlink(missing_ok=True)  # so that a kill leaves no half of it in use
                    remove_tree(kept)


def _is_fresh(kept: Path) -> bool:
    return time.time() - int(kept.name.partition("-")[2]) < FRESH_SECONDS and (kept / "record.json").exists()


def _take_lock(kept: Path, held: ExitStack) -> bool:
    """Returns whether a set-up's lock was free to take. Keys share 256 lock files, so none has to be removed."""
    kept.parent.mkdir(exist_ok=True)
    with suppress(BlockingIOError):
        held.enter_context(disk.locked(kept.parent / f"{kept.name[:2]}.lock", wait=False))
        return True
    return False
