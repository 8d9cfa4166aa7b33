"""Images, as every provider takes them. One that a provider refuses would fail each later request of the run."""

import io
import re
from typing import BinaryIO

from PIL import Image, ImageOps

from gate.tools.base import Picture, ToolError

MAX_BYTES = 20_000_000
MAX_PIXELS = 50_000_000
# Anthropic's limits are the tightest: 2,000 pixels a side once a request has many images, and 5 MB in base64.
SENT_SIDE = 2000
SENT_BYTES = 3_750_000

_START = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a.*\0|RIFF....WEBPVP8", re.DOTALL)
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def is_picture(start: bytes) -> bool:
    return bool(_START.match(start))


def picture_of(file: BinaryIO, name: str) -> Picture:
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ToolError(f"read takes images of up to {MAX_BYTES:,} bytes. Make a smaller copy with bash.")
    too_large = ToolError(f"read takes images of up to {MAX_PIXELS:,} pixels. Make a smaller copy with bash.")
    try:
        Image.open(io.BytesIO(data), formats=_FORMATS).verify()
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            image.load()
            return _sendable(image, data, name)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError, IndexError):  # Pillow raises all of these for bad data
        raise ToolError(f"{name} is a damaged or unfinished image, so it cannot be shown.") from None


def _sendable(image: Image.Image, data: bytes, name: str) -> Picture:
    text = f"[{name}: an image of {image.width} by {image.height} pixels"
    several = getattr(image, "is_animated", False)
    if max(image.size) <= SENT_SIDE and len(data) <= SENT_BYTES and not several and image.format in _FORMATS:
        return Picture(f"{text}.]", f"image/{image.format.lower()}", data)
    photo = image.format in ("JPEG", "MPO")
    image = image if image.mode in ("RGB", "RGBA") else image.convert("RGBA")
    image.thumbnail((SENT_SIDE, SENT_SIDE))
    image = ImageOps.exif_transpose(image)
    text += f"{', first frame' if several else ''}, shown at {image.width} by {image.height}.]"
    if not photo and len(png := _saved(image, "PNG")) <= SENT_BYTES:
        return Picture(text, "image/png", png)
    return Picture(text, "image/jpeg", _saved(image.convert("RGB"), "JPEG"))


def _saved(image: Image.Image, kind: str) -> bytes:
    image.save(saved := io.BytesIO(), kind)
    return saved.getvalue()
