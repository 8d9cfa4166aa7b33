"""write and edit."""

import re
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from pydantic import Field

from cybernetics.errors import Alive, Interrupted
from cybernetics.masking import MASK
from gate.sandbox import Site
from gate.sandbox.commands import unmount_layers
from gate.sandbox.paths import within
from gate.snapshots.layers import is_under
from gate.tools import disk
from gate.tools.base import Arguments, PathText, ToolError
from gate.tools.places import FileTool, in_workspace, on_disk, shown
from gate.tools.text import (
    BOM,
    ENDING,
    MAX_FILE_BYTES,
    Content,
    content_of,
    refuse_marks,
    usual_ending,
    with_endings,
    with_lf,
)


class WriteArguments(Arguments):
    path: PathText
    content: str = Field(max_length=MAX_FILE_BYTES)
    exact: bool = Field(default=False, description="Drop the old line endings and BOM")


class Write(FileTool[WriteArguments]):
    name = "write"
    description = "Create or replace a file, and any folders above it."
    changes = True
    arguments = WriteArguments

    def work_on(self, path: Path, parsed: WriteArguments, site: Site, alive: Alive) -> str:
        before, text, kept = "", parsed.content, []
        with suppress(FileNotFoundError), disk.open_file(on_disk(site, path)) as file:
            if content_of(file) is not Content.UTF8:
                raise ToolError(
                    f"{shown(site, path)} is not UTF-8, so writing over it could corrupt it, and nothing changed. "
                    "Change it with bash in its own encoding, or remove it first."
                )
            before = file.read(MAX_FILE_BYTES).decode(errors="ignore")
        if not parsed.exact:
            refuse_marks(text, before.removeprefix(BOM), "content", " If the file is meant to be so, set exact.")
            if before and text.count(MASK) > before.count(MASK):
                raise ToolError(
                    f"{MASK} stands for a secret that you are not shown, and would overwrite it, so nothing changed. "
                    f"Use edit on the other lines. If the file is meant to say {MASK}, set exact."
                )
            if "\r\n" in before:
                text = with_endings(text.removeprefix(BOM), before.removeprefix(BOM), usual_ending(before))
                kept.append("line endings")
            if before.startswith(BOM) and text:
                text = BOM + text.removeprefix(BOM)
                kept.append("BOM")
        _save(site, path, data := text.encode(), alive)
        keeping = f", keeping its {' and '.join(kept)}" if kept else ""
        return f"Wrote {len(data):,} bytes to {shown(site, path)}{keeping}."


class EditArguments(Arguments):
    path: PathText
    old: str = Field(min_length=1, max_length=MAX_FILE_BYTES)
    new: str = Field(max_length=MAX_FILE_BYTES)
    replace_all: bool = False


class Edit(FileTool[EditArguments]):
    name = "edit"
    description = "Replace the exact text `old` with `new` in a file. It must occur once, unless replaceAll."
    changes = True
    arguments = EditArguments

    def work_on(self, path: Path, parsed: EditArguments, site: Site, alive: Alive) -> str:
        with disk.open_file(on_disk(site, path)) as file:
            content, data = content_of(file), file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"edit takes files of up to {MAX_FILE_BYTES:,} bytes. Use bash.")
        if content is not Content.UTF8 and not (content is Content.OTHER_TEXT and _touches_only_ascii(data, parsed)):
            raise ToolError(
                f"{shown(site, path)} is not UTF-8, so this edit could corrupt it, and nothing changed. "
                "Change it with bash in its own encoding."
            )
        text = data.decode(errors="surrogateescape")
        for field, given in (("old", parsed.old), ("new", parsed.new)):
            refuse_marks(given, text.removeprefix(BOM), field, "")
        edited, count = _replace(text, with_lf(parsed.old), with_lf(parsed.new), parsed.replace_all)
        _save(site, path, edited.encode(errors="surrogateescape"), alive)
        warning = "" if content is Content.UTF8 else " The file is not UTF-8; its other bytes are as they were."
        return f"Replaced {count} {'match' if count == 1 else 'matches'} in {shown(site, path)}.{warning}"


def _touches_only_ascii(data: bytes, edit: EditArguments) -> bool:
    if not (edit.old + edit.new).isascii() or re.search(r"\\x[89a-f][0-9a-f]", edit.old + edit.new):
        return False
    first_line = re.escape(with_lf(edit.old).partition("\n")[0].encode())
    # In GBK, Big5 and Shift JIS, a byte from "0" up that follows a high one may be the rest of its character.
    return edit.old < "0" or not re.search(rb"[\x80-\xff]" + first_line, data)


def _replace(text: str, old: str, new: str, every: bool) -> tuple[str, int]:
    plain = with_lf(text)
    count = plain.count(old)
    if count == 0:
        near = "".join(old.split()) in "".join(plain.split())
        hint = "It is there with different spacing or indentation." if near else "Read the file and copy it exactly."
        raise ToolError(f"`old` was not found, so nothing changed. {hint}")
    if count > 1 and not every:
        starts = [match.start() for match in islice(re.finditer(re.escape(old), plain), 10)]
        lines = ", ".join(str(plain.count("\n", 0, start) + 1) for start in starts)
        raise ToolError(
            f"`old` occurs {count} times (lines {lines}), so nothing changed. "
            "Include more of the text around it, or set replaceAll."
        )
    if len(text) + count * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES:,} bytes, so nothing changed.")
    usual = usual_ending(text)
    replacement = cache(lambda matched: with_endings(new, matched, usual))
    return re.subn(ENDING.join(map(re.escape, old.split("\n"))), lambda match: replacement(match[0]), text)


def _save(site: Site, path: Path, data: bytes, alive: Alive) -> None:
    if not within(path, site.scratch):
        site.ensure_view(alive)
    if not alive():
        raise Interrupted
    layers, inside = site.layers(), in_workspace(site, path)
    if is_under(inside, layers.holding()):
        unmount_layers(site)
        layers.copy_up(inside)
    disk.replace_file(on_disk(site, path), data)
