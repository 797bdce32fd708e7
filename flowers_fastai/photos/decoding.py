"""The one way from a file to pixels: upright 8-bit sRGB, as a picture viewer shows it."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, TypeGuard

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from ..support.errors import PhotoError
from ..support.scopes import overriding, shared_scope
from .colour import to_srgb
from .depth import deep_colour, deep_grey

PhotoSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | NDArray[Any]
Pixels = NDArray[np.uint8]

MAX_PIXELS = 250_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM", "JPEG2000")
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180, 4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270, 7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # fmt: skip


@shared_scope
def large_photos_allowed() -> Iterator[None]:
    """Pillow's own limits are below the 200 megapixels of today's phones, and below a long edit history."""
    with (
        overriding(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)),
        overriding(PngImagePlugin, "MAX_TEXT_CHUNK", PngImagePlugin.MAX_TEXT_MEMORY),
    ):
        yield


def is_one_photo(source: object) -> TypeGuard[PhotoSource]:
    """True for a path, bytes, an open file, a PIL image or an array of pixels."""
    if isinstance(source, np.ndarray):
        return source.ndim != 1
    return isinstance(source, str | os.PathLike | bytes | Image.Image) or hasattr(source, "read")


def open_photo(source: PhotoSource, at_least: int | None = None) -> Image.Image:
    """Decodes a photo, or raises `PhotoError`. A JPEG may be decoded smaller, down to `at_least` pixels a side."""
    if not is_one_photo(source):
        raise PhotoError(f"a photo is a path, bytes, a file, a PIL image or an array, not a {type(source).__name__}")
    try:
        with large_photos_allowed():
            if isinstance(source, np.ndarray):
                return _as_shown(_from_array(source))
            if isinstance(source, Image.Image):
                return _as_shown(source)
            if isinstance(source, str | os.PathLike):
                with open(source, "rb") as file:
                    return _as_shown(_decode(file, at_least))
            if isinstance(source, bytes):
                return _as_shown(_decode(io.BytesIO(source), at_least))
            return _as_shown(_decode(source if source.seekable() else io.BytesIO(source.read()), at_least))
    except PhotoError, MemoryError:
        raise
    except UnidentifiedImageError:
        raise PhotoError("not a photo in a known format") from None
    except Image.DecompressionBombError:
        raise PhotoError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise PhotoError(getattr(error, "strerror", None) or f"a damaged photo ({error})") from None


def _decode(file: BinaryIO, at_least: int | None) -> Image.Image:
    photo = _identify(file, at_least)
    try:
        photo = deep_colour(photo, lambda: _identify(file, at_least))
        photo.load()
    except OSError:
        file.seek(0)
        if (content := file.read()).startswith(_JPEG_START):
            # If only the end marker is missing, it makes no difference what stands before a new one.
            first, second = (_identify(io.BytesIO(content + fill + _JPEG_END), at_least) for fill in (b"", b"U" * 64))
            if first.tobytes() == second.tobytes():
                return first
        raise
    return photo


def _identify(file: BinaryIO, at_least: int | None) -> Image.Image:
    try:
        photo: Image.Image = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(12)[4:8] != b"ftyp":
            raise
        try:
            from pillow_heif import HeifImageFile  # Its wheels are under the GPL, so nothing else loads them.
        except ModuleNotFoundError:  # A bundle's classifier.py does not require it.
            raise PhotoError("reading HEIC needs a plug-in: pip install pillow-heif") from None
        file.seek(0)
        photo = HeifImageFile(file)
    if photo.width * photo.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if at_least:
        photo.draft(None, (at_least, at_least))
    return photo


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or not array.size or array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)):
        raise PhotoError(f"an array must be uint8 of shape (height, width, 3), not {array.dtype} {array.shape}")
    return Image.fromarray(array)


def _as_shown(photo: Image.Image) -> Image.Image:
    photo.load()
    facts, turn, alpha = photo.info, None, None
    # Pillow's exif_transpose writes all tags back, which fails on a mistyped one.
    with suppress(Exception):
        turn = _UPRIGHT.get(photo.getexif().get(ExifTags.Base.Orientation, 1))
    if photo.mode.startswith(("I", "F")):
        photo = deep_grey(photo)
    if photo.has_transparency_data:
        grey = photo.mode in ("1", "L", "LA")
        photo = photo.convert("RGBA")
        alpha = photo.getchannel("A")
        photo = photo.convert("L" if grey else "RGB")
    elif photo.mode not in ("RGB", "L", "CMYK", "LAB"):
        photo = photo.convert("RGB")
    shown = to_srgb(photo, facts)
    if alpha:
        shown = Image.composite(shown, Image.new("RGB", shown.size, "white"), alpha)
    shown.info = {}  # So that opening it again turns and converts nothing.
    return shown if turn is None else shown.transpose(turn)
