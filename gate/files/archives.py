"""Reads the members of a zip, tar or tar.gz. It writes nothing, so a member's name is only text here."""

import gzip
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

from django.utils.translation import gettext as _

from cybernetics import limits
from cybernetics.errors import Invalid, TooLarge
from gate.snapshots.disk import CHUNK

GZIP, ZIP = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06")
MADE_ON_UNIX = (3, 19)
ENCRYPTED, NAMED_IN_UTF8 = 0x1, 0x800
UNICODE_PATH = 0x7075
HEADER_BYTES = 8 * tarfile.BLOCKSIZE  # of a tar's member with the longest path, and its padding
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Member:
    name: str
    mode: int
    """Its type, and its permissions if it carries any."""
    content: Iterable[bytes] = ()
    """A file's bytes or a link's target. Read it before asking for the next member."""
    same_as: str = ""
    """For a hard link: the earlier member that has its content."""


def members_of(archive: IO[bytes]) -> Iterator[Member]:
    """An archive's members. Its content tells its kind, since browsers unzip a tar.gz and leave its name."""
    start = archive.read(4)
    archive.seek(0)
    with _reading():
        if start in ZIP:
            yield from _of_zip(archive)
        else:
            yield from _of_tar(_Bounded(gzip.GzipFile(fileobj=archive, mode="rb") if start[:2] == GZIP else archive))


def too_much() -> TooLarge:
    message = _("Unpacked, the files are over the limit of %(size)s MiB in all.")
    return TooLarge(message % {"size": limits.UNPACKED_BYTES >> 20})


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise Invalid(_("Its names are not in UTF-8. Upload the folder itself, or a tar.gz of it.")) from None
    except DAMAGE:
        raise Invalid(_("This is not a whole zip, tar or tar.gz archive.")) from None


def _chunks(file: IO[bytes] | None) -> Iterator[bytes]:
    with _reading():
        while file and (chunk := file.read(CHUNK)):
            yield chunk


def _of_zip(archive: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            # Python unpacks the other methods with no bound on memory.
            if info.flag_bits & ENCRYPTED or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Invalid(_("It has a password or an unusual compression. Make a plain zip, or a tar.gz."))
            mode = info.external_attr >> 16 if info.create_system in MADE_ON_UNIX else 0
            name = _name_of(info)
            kind = stat.S_IFDIR if name.endswith(("/", "\\")) else stat.S_IFMT(mode) or stat.S_IFREG
            with zipped.open(info) as file:
                yield Member(name, kind | stat.S_IMODE(mode), _chunks(file))


def _name_of(info: zipfile.ZipInfo) -> str:
    """A member's name, in whichever way the zip spells it. Raises UnicodeDecodeError rather than garble one."""
    if info.flag_bits & NAMED_IN_UTF8:
        return info.orig_filename
    raw, extra = info.orig_filename.encode("cp437"), info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(raw)):
            return field[5:].decode()
    try:
        return raw.decode()  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        # Windows uses its language's code page. Only a Western one can be told: it has a few accented letters.
        name = raw.decode("cp850")
        if all(run.isalpha() and len(run) <= 2 for run in re.findall(r"[^\0-\x7f]+", name)):
            return name
        raise


def _of_tar(stream: Any) -> Iterator[Member]:
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar:
        for info in tar:
            permissions = info.mode & 0o777
            if info.isreg():
                yield Member(info.name, stat.S_IFREG | permissions, _chunks(tar.extractfile(info)))
            elif info.islnk():
                yield Member(info.name, stat.S_IFREG | permissions, same_as=info.linkname)
            elif info.issym():
                yield Member(info.name, stat.S_IFLNK, [info.linkname.encode(errors="surrogateescape")])
            else:
                yield Member(info.name, stat.S_IFDIR if info.isdir() else stat.S_IFIFO)
    # To `tarfile`, a header that is damaged or missing is the end.
    if stream.last != bytes(tarfile.BLOCKSIZE):
        raise EOFError
    for _padding in _chunks(stream):  # gzip's checksum comes last
        pass


class _Bounded:
    """A tar's stream. `tarfile` would read a header of any size into memory, and skip any distance."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self.stream, self.tell, self.last = stream, stream.tell, b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK:
            raise tarfile.ReadError
        self._allow(self.tell())
        self.last = self.stream.read(size)
        return self.last

    def seek(self, position: int) -> int:
        if position < self.tell() - 1:
            raise tarfile.ReadError
        self._allow(position)
        return self.stream.seek(position)

    def _allow(self, position: int) -> None:
        if position > limits.UNPACKED_BYTES + limits.UNPACKED_ITEMS * HEADER_BYTES:
            raise too_much()
