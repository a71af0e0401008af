import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers import SIDE, encoded, noise
from uaers_bench import UaersError
from uaers_bench.data.images import read_scene


def raw_png(width, height, depth, rows=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def test_every_colour_mode_gives_the_pixels_that_it_shows():
    rgb = noise()
    grey = rgb[..., 0]
    palette = Image.fromarray(grey).convert("P")
    colours = noise(1, (256, 1))[:, 0]
    palette.putpalette(colours.tobytes())
    cmyk = Image.frombytes("CMYK", (SIDE, SIDE), np.dstack([255 - rgb, 0 * grey]).tobytes())
    cases = [
        (encoded(grey), np.dstack([grey] * 3)),
        (encoded(np.dstack([grey, grey])), np.dstack([grey] * 3)),
        (encoded(palette, transparency=bytes(range(256))), colours[grey]),
        (encoded(np.dstack([rgb, grey])), rgb),
        (encoded(np.dstack([rgb, grey]), "TIFF"), rgb),
        (encoded(cmyk, "TIFF"), rgb),
        (encoded(rgb, "WEBP", lossless=True), rgb),
    ]
    for data, expected in cases:
        np.testing.assert_array_equal(read_scene(data, SIDE), expected)


def test_an_odd_size_is_resized_by_pillows_bilinear_filter():
    pixels = noise(size=(253, 256))
    expected = Image.fromarray(pixels).resize((256, 256), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(read_scene(encoded(pixels), 256), expected)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encoded(np.full((4, 4), 3000, np.uint16)), "16 bits"),
        (encoded(np.full((4, 4), 3000, np.uint16), "TIFF"), "16 bits"),
        (encoded(np.full((4, 4), 0.5, np.float32), "TIFF"), "32 bits"),
        (raw_png(1, 1, 16, bytes(7)), "16 bits"),
        (encoded(Image.new("RGBX", (4, 4)), "TIFF"), "4 bands"),
        (raw_png(9000, 9000, 8), "limit of 80 million"),
        (raw_png(100_000, 100_000, 8), "limit of 80 million"),
        (encoded(noise())[:500], "damaged"),
        (b"<html>", "not a readable"),
        (b"", "not a readable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_faithfully_is_refused(data, cause):
    with pytest.raises(UaersError, match=cause):
        read_scene(data, SIDE)
