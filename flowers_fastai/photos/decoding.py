"""The one way from a file to pixels: upright 8-bit sRGB, as a picture viewer shows it."""

import io
import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ..support.errors import PhotoError

PhotoSource = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]
Pixels = NDArray[np.uint8]

MAX_PIXELS = 250_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
_BITS_PER_SAMPLE = 258

# Pillow's own limit is below the 200 megapixels of today's phones.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)


def open_photo(source: PhotoSource, at_least: int | None = None) -> Image.Image:
    """Decodes a photo. With `at_least`, a JPEG may be decoded smaller, down to that many pixels a side."""
    if not isinstance(source, str | os.PathLike | bytes | Image.Image | np.ndarray):
        raise PhotoError(f"a photo is a path, bytes, a PIL image or an array, not a {type(source).__name__}")
    try:
        if isinstance(source, np.ndarray):
            return _as_shown(_from_array(source))
        if isinstance(source, Image.Image):
            return _as_shown(ImageOps.exif_transpose(source), source)
        _register_heif()
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else Path(source), formats=_FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                photo.draft(None, (at_least, at_least))
            ImageOps.exif_transpose(photo, in_place=True)
            return _as_shown(photo)
    except PhotoError:
        raise
    except UnidentifiedImageError:
        raise PhotoError("not a photo in a known format") from None
    except Image.DecompressionBombError:
        raise PhotoError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise all kinds on damaged files.
        raise PhotoError(getattr(error, "strerror", None) or f"a damaged photo ({error})") from None


@cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or not array.size or array.ndim not in (2, 3) or array.shape[2:] not in ((), (3,), (4,)):
        raise PhotoError(f"an array must be uint8 of shape (height, width, 3), not {array.dtype} {array.shape}")
    return Image.fromarray(array)


def _as_shown(photo: Image.Image, original: Image.Image | None = None) -> Image.Image:
    photo.load()
    profile = photo.info.get("icc_profile")
    if photo.mode.startswith(("I", "F")):
        photo = _eight_bits(photo, getattr(original or photo, "tag_v2", {}).get(_BITS_PER_SAMPLE, (16,))[0])
    alpha = None
    if photo.has_transparency_data:
        grey = photo.mode in ("1", "L", "LA")
        photo = photo.convert("RGBA")
        alpha = photo.getchannel("A")
        photo = photo.convert("L" if grey else "RGB")
    elif photo.mode not in ("RGB", "L", "CMYK", "LAB"):
        photo = photo.convert("RGB")
    transform = _to_srgb(profile, photo.mode) if profile else None
    shown = transform.apply(photo) if transform else photo.convert("RGB")
    if alpha:
        shown = Image.composite(shown, Image.new("RGB", shown.size, "white"), alpha)
    shown.info = {}  # So that opening it again turns and converts nothing.
    return shown


def _eight_bits(photo: Image.Image, bits: int) -> Image.Image:
    values = np.asarray(photo)
    white = max(1.0, float(np.nanmax(values))) if photo.mode == "F" else max(2 ** min(bits, 16) - 1, int(values.max()))
    grey = Image.fromarray(np.nan_to_num(values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if "transparency" in photo.info:
        grey.putalpha(Image.fromarray(values != photo.info["transparency"]))
    return grey


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        # Threads share the transform, and its one-pixel cache is not made for that.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers ignore a profile that is broken or made for other channels.
