import io
import random

import pytest
from PIL import Image

from gate.tools import Picture, ToolError, pictures
from tests.gate.sandbox.fixtures import put

KINDS = ["png", "jpeg", "gif", "webp"]


def image(kind, size=(40, 30), **options):
    noise = Image.frombytes("RGB", size, random.Random(0).randbytes(size[0] * size[1] * 3))
    noise.save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_is_known_by_its_content(host, call, kind):
    put(host.workspace / "shot.txt", image(kind))
    expected = Picture("[shot.txt: an image of 40 by 30 pixels.]", f"image/{kind}", image(kind))
    assert call("read", path="shot.txt", room=200) == expected
    put(host.workspace / f"text.{kind}", "GIF89a is a format")
    assert call("read", path=f"text.{kind}") == "GIF89a is a format"


@pytest.mark.parametrize("kind", KINDS)
def test_an_unfinished_image_is_not_sent(host, call, kind):
    data = image(kind)
    for length in (20, len(data) // 2, len(data) - 20):
        put(host.workspace / "shot", data[:length])
        with pytest.raises(ToolError, match="damaged or unfinished"):
            call("read", path="shot")


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_image_is_refused_or_still_decodes(host, call, kind):
    chance, whole = random.Random(1), image(kind)
    for _ in range(100):
        data = bytearray(whole)
        data[chance.randrange(16, 200)] ^= chance.randrange(1, 256)
        put(host.workspace / "shot", bytes(data))
        try:
            sent = call("read", path="shot")
        except ToolError:
            continue
        assert kind != "png"  # which has checksums
        assert Image.open(io.BytesIO(sent.data)).load()


def test_what_a_provider_would_refuse_is_made_to_fit(host, call, monkeypatch):
    put(host.workspace / "tall", image("png", (10, 10_000)))
    put(host.workspace / "moving", image("gif", save_all=True, append_images=[Image.new("RGB", (40, 30))]))
    put(host.workspace / "heavy", image("png", (200, 200)))
    monkeypatch.setattr(pictures, "SENT_BYTES", 50_000)
    for name, said, size in [
        ("tall", "2 by 2000", (2, 2000)),
        ("moving", "first frame", (40, 30)),
        ("heavy", "200", (200, 200)),
    ]:
        sent = call("read", path=name)
        opened = Image.open(io.BytesIO(sent.data))
        assert said in sent.text
        assert (opened.size, opened.get_format_mimetype(), getattr(opened, "n_frames", 1)) == (size, sent.media_type, 1)
        assert len(sent.data) <= 50_000


@pytest.mark.parametrize(("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_PIXELS", "pixels")])
def test_a_refusal_names_the_limit(host, call, monkeypatch, limit, unit):
    monkeypatch.setattr(pictures, limit, 1000)
    put(host.workspace / "shot", image("png"))
    with pytest.raises(ToolError, match=f"up to 1,000 {unit}"):
        call("read", path="shot")
