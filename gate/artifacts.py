"""Looks up the artifacts that an agent reports, and keeps a copy of those that are files, and of its screenshots."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.utils.text import slugify

from cybernetics import limits
from gate.sandbox import Site
from gate.sandbox.description import MOST_SCREENSHOTS, SCREENSHOTS
from gate.sandbox.paths import within
from gate.tools import ToolError
from gate.tools.disk import list_folder, open_file
from gate.tools.pictures import picture_of
from gate.tools.places import locate, on_disk

# A URL, or a sentence with no file's name at its end.
NOT_A_PATH = re.compile(r"://|\n|\s[^/.]*\.?$")


def collect(site: Site, reported: Sequence[str], keep_in: Path) -> list[dict[str, Any]]:
    """Says where each artifact is. File N is copied to `keep_in/N`, while all fit within the limit on uploads."""
    site, room = site.resolved, limits.UPLOAD_BYTES
    found = []
    for index, text in enumerate(list(dict.fromkeys(reported))[: limits.LIST_ITEMS]):
        entry, real = _look_up(site, text[: limits.PATH])
        size = _keep(real, keep_in / str(index), room) if real else None
        room -= size or 0
        found.append(entry | {"file": size is not None})
    return found


def keep_screenshots(site: Site, keep_in: Path, agent: str) -> None:
    """Copies an agent's screenshots, checked and scaled as `read` shows them, in place of its earlier ones."""
    for earlier in keep_in.glob(f"{agent}-*"):
        earlier.unlink()
    folder, names = site.resolved.scratch / SCREENSHOTS, []
    with suppress(OSError):
        names = [name for name, _is_folder in list_folder(folder)]
    for number, name in enumerate(names[:MOST_SCREENSHOTS], 1):
        with suppress(OSError, ToolError), open_file(folder / name) as file:
            picture = picture_of(file, name)
            kept = slugify(f"{agent} {number} {Path(name).stem[:60]}")
            keep_in.mkdir(parents=True, exist_ok=True)
            (keep_in / f"{kept}.{picture.media_type.removeprefix('image/')}").write_bytes(picture.data)


def _look_up(site: Site, text: str) -> tuple[dict[str, Any], Path | None]:
    elsewhere = {"path": text, "place": "elsewhere", "exists": None}
    try:
        path = locate(site, text)
    except (OSError, ValueError):
        return elsewhere, None
    if not text.strip() or site.hides(path) or not within(path, site.scratch, site.workspace):
        return elsewhere, None
    real = on_disk(site, path)
    exists = os.path.lexists(real)
    if not exists and NOT_A_PATH.search(text):
        return elsewhere, None
    place, root = ("scratch", site.scratch) if within(path, site.scratch) else ("workspace", site.workspace)
    return {"path": str(path.relative_to(root)), "place": place, "exists": exists}, real


def _keep(real: Path, copy: Path, room: int) -> int | None:
    try:
        with open_file(real) as source:
            size = os.fstat(source.fileno()).st_size
            if size > room:
                return None
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            return size
    except OSError:
        return None
