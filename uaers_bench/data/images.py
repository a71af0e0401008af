"""Between image files and 8-bit RGB arrays."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from uaers_bench.core.background import ahead
from uaers_bench.core.errors import UaersError, listing
from uaers_bench.core.files import atomic

Pixels = NDArray[np.uint8]
"""`[H, W, 3]`, or `[N, H, W, 3]` for several images."""

T = TypeVar("T")
R = TypeVar("R")

MAX_PIXELS = 80_000_000
SUFFIXES = frozenset({".png", ".tif", ".tiff", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif"})
_FORMATS = ("PNG", "TIFF", "JPEG", "WEBP", "BMP", "GIF")
TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} million pixels"


class NotEightBitRgbError(UaersError):
    """An image that Pillow cannot read, or not without loss."""


def check_size(width: int, height: int) -> None:
    """Refuse an image past the limit, before it is decoded."""
    if width * height > MAX_PIXELS:
        raise UaersError(TOO_LARGE)


@contextmanager
def open_image(data: bytes, formats: tuple[str, ...] = _FORMATS) -> Iterator[Image.Image]:
    """Open an image, to decode in the block. An error's message continues a sentence that starts with its name."""
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
        check_size(*image.size)
        yield image
    except Image.DecompressionBombError as error:
        raise UaersError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise NotEightBitRgbError(f"is not a readable 8-bit {' / '.join(formats)} image") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UaersError(f"is damaged ({error})") from error


def decode(data: bytes, formats: tuple[str, ...] = _FORMATS) -> Image.Image:
    """Decode to 8-bit RGB."""
    with open_image(data, formats) as image:
        _refuse_lossy_conversion(image)
        image.info.pop("transparency", None)
        image.load()
        return image if image.mode == "RGB" else image.convert("RGB")


def _refuse_lossy_conversion(image: Image.Image) -> None:
    """Pillow would clip or truncate deep pixels, and pick three of many bands, without a word."""
    bits, bands = 8, 0
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = max(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (8,)))
        bands = image.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)
    elif image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ())):
        bits = 16
    if bits > 8:
        raise NotEightBitRgbError(f"has {bits} bits a band; convert it to 8-bit RGB")
    if bands > len(image.mode.removesuffix("X")):
        raise NotEightBitRgbError(f"has {bands} bands; save the three that you want as RGB")


def read_scene(data: bytes, size: int) -> Pixels:
    """Decode a scene and resize it as the protocol says."""
    return np.asarray(decode(data).resize((size, size), Image.Resampling.BILINEAR))


def encode_png(pixels: Pixels) -> bytes:
    """Perturbed images barely compress, so harder compression would only cost time."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def write_png(path: Path, pixels: Pixels) -> None:
    """Save atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(encode_png(pixels))


def pixel_digest(pixels: Pixels) -> str:
    """Hash one image's values, whatever file they came from."""
    return bytes_digest(np.ascontiguousarray(pixels).data)


def bytes_digest(data: bytes | memoryview) -> str:
    """Hash a file's contents."""
    return hashlib.sha256(data).hexdigest()[:32]


def read_each(
    read: Callable[[T], R], files: Iterable[tuple[str, T]], where: object, most: int = 16
) -> Iterator[tuple[str, R]]:
    """Apply `read` to each named file, `most` at a time on threads. At the end, name every file that it refused."""

    def attempt(file: tuple[str, T]) -> R | UaersError:
        try:
            return read(file[1])
        except UaersError as error:
            return error

    refused = []
    for (name, _), outcome in ahead(attempt, files, most):
        if isinstance(outcome, UaersError):
            refused.append(f"{name} {outcome}")
        else:
            yield name, outcome
    if refused:
        raise UaersError(f"These images in {where} cannot be used. Replace or remove them:{listing(refused)}")
