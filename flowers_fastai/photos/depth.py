"""Brings photos of more than 8 bits to 8, by a rule that needs nothing but the photo itself."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FEW_LEVELS = 32
# Read with the opposite byte order, a 16-bit colour file gives its low bytes.
_LOW_BYTES = {
    "RGB;16L": "RGB;16B",
    "RGB;16B": "RGB;16L",
    "RGB;16N": f"RGB;16{'B' if sys.byteorder == 'little' else 'L'}",
}


def eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scales from black to white.

    Black is 0, or the lowest value if that is negative. White is the smallest of 8, 10, 12, ... bits that holds the
    values, or 1 for floats up to 1. Where that would flatten a detailed photo to a few greys, its own range is used.
    """
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    lowest, highest = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    black = min(0.0, lowest)
    span = 2.0 ** max(8, 2 * math.ceil(math.log2(highest - black + 1) / 2)) - 1
    if values.dtype.kind == "f" and highest - black <= 1:
        span = 1.0
    if 255 * (highest - lowest) / span < _FEW_LEVELS and len(np.unique(finite)) > _FEW_LEVELS + 1:
        black, span = lowest, highest - lowest
    scaled: NDArray[np.float64] = np.nan_to_num((values - np.float64(black)) * (255 / span))
    return scaled.clip(0, 255).round().astype(np.uint8)


def deep_grey(photo: Image.Image) -> Image.Image:
    """An 8-bit grey photo from one of 16 or 32 bits."""
    values = np.asarray(photo)
    grey = Image.fromarray(eight_bits(values))
    if "transparency" in photo.info:
        grey.putalpha(Image.fromarray(values != photo.info["transparency"]))
    return grey


def deep_colour(photo: Any, reopen: Callable[[], Any]) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which is nearly empty in a 12-bit scan.

    `photo` is not yet loaded, and `reopen` opens its file again. Any other kind of photo is returned as it is.
    """
    layouts = {tile.args if isinstance(tile.args, str) else tile.args and tile.args[0] for tile in photo.tile}
    if len(layouts) != 1 or not (swapped := _LOW_BYTES.get(layouts.pop())) or "transparency" in photo.info:
        return photo  # type: ignore[no-any-return]
    high, twin = np.asarray(photo).astype(np.uint16), reopen()
    twin.tile = [t._replace(args=swapped if isinstance(t.args, str) else (swapped, *t.args[1:])) for t in twin.tile]
    result = Image.fromarray(eight_bits(high << 8 | np.asarray(twin)))
    result.info = photo.info
    return result
