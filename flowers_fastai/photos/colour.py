"""Converts a photo's colours to sRGB, from an ICC profile or from a HEIF file's NCLX numbers."""

import io
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFilter

# Red, green and blue as (x, y), by their number in ITU-T H.273. All have D65 as their white.
_SRGB = (0.640, 0.330), (0.300, 0.600), (0.150, 0.060)
_WIDE_PRIMARIES = {
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}
_D65 = 0.3127, 0.3290
_TABLE_SIDE = 65


def to_srgb(photo: Image.Image, facts: Mapping[Any, Any]) -> Image.Image:
    """A new RGB image. `facts` is the `info` that Pillow read from the file."""
    if (profile := facts.get("icc_profile")) and (transform := _from_profile(profile, photo.mode)):
        return transform.apply(photo)
    primaries = (facts.get("nclx_profile") or {}).get("color_primaries")
    if not profile and primaries in _WIDE_PRIMARIES:
        return photo.convert("RGB").filter(_from_primaries(primaries))
    return photo.convert("RGB")


@lru_cache(maxsize=16)
def _from_profile(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB"):
            return None
        # Threads share the transform, and its one-pixel cache is not made for that.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None  # Viewers ignore a profile that is broken or made for other channels.


@cache
def _from_primaries(number: int) -> ImageFilter.Color3DLUT:
    """A look-up table, which Pillow applies far faster than NumPy would do the arithmetic on a large photo."""
    steps = np.linspace(0, 1, _TABLE_SIDE)
    light = np.where(steps <= 0.04045, steps / 12.92, ((steps + 0.055) / 1.055) ** 2.4)
    blue, green, red = np.meshgrid(light, light, light, indexing="ij")
    matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_WIDE_PRIMARIES[number]))
    linear = (np.stack([red, green, blue], axis=-1) @ matrix.T).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, encoded.astype(np.float32))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> NDArray[np.float64]:
    *colours, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*primaries, _D65))
    columns: NDArray[np.float64] = np.stack(colours, axis=1)
    return columns * np.linalg.solve(columns, white)
