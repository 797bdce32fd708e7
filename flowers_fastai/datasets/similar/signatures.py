"""The little of a photo that the search for near-duplicates needs, and ways to resample it.

Positions run from -1 to 1 across a picture, whatever its size.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...photos.decoding import Pixels, open_photo
from ...photos.pixel_store import PixelStore
from .turned_canvas import without_turned_canvas

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Signatures = NDArray[np.void]

SIDE, COLOUR_SIDE = 32, 8
SIGNATURE = np.dtype([("grey", "u1", (SIDE, SIDE)), ("colour", "u1", (3, COLOUR_SIDE, COLOUR_SIDE)), ("size", "u1", 2)])
"""The photo squashed to a square, in grey and more coarsely in colour, and the proportions that it had."""
OPPONENTS = np.array([[0.3, 0.59, 0.11], [1, -1, 0], [0.5, 0.5, -1]], np.float32)
"""From RGB to brightness and two tints: red against green, and yellow against blue."""


def read_signature(path: Path, store: PixelStore) -> Signatures:
    """The photo's signature, as an array of one. Raises `PhotoError` if the photo cannot be read."""
    return np.frombuffer(store.get(path, "signature", _as_pixels).tobytes(), SIGNATURE)


def _as_pixels(path: Path) -> Pixels:
    # The store keeps rows of RGB pixels.
    return signature_of(open_photo(path, at_least=2 * SIDE)).view(np.uint8).reshape(1, -1, 3)


def signature_of(photo: Image.Image) -> Signatures:
    """The signature of an RGB image, as an array of one."""
    photo = without_turned_canvas(photo)
    small = photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    signature = np.zeros(1, SIGNATURE)
    signature["grey"] = np.asarray(small.convert("L"))
    signature["colour"] = np.asarray(small.reduce(SIDE // COLOUR_SIDE)).transpose(2, 0, 1)
    signature["size"] = [max(1, round(255 * length / max(photo.size))) for length in photo.size]
    return signature


def centre_square(signatures: Signatures) -> Floats:
    """The share of each photo's width and height that the largest square in its middle covers."""
    size = signatures["size"].astype(np.float32)
    shares: Floats = size.min(axis=1, keepdims=True) / size
    return shares


def centres(side: int) -> Floats:
    """The positions of the pixels along one side."""
    return ((2 * np.arange(side) + 1) / side - 1).astype(np.float32)


def blur_weights(positions: Floats, side: int, blur: float) -> Floats:
    """For each position, how much each of `side` pixels counts towards a Gaussian average around it."""
    distance = (positions[..., None] - centres(side)) / np.float32(blur)
    # The cap keeps the weights clear of denormal numbers, which are slow.
    weights: Floats = np.exp(-0.5 * np.minimum(distance**2, 40))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def point_weights(points: NDArray[np.complex128], side: int, blur: float) -> Floats:
    """The matrix that takes a flattened picture to its blurred values at points given as x + iy."""
    across, down = (blur_weights(part.ravel().astype(np.float32), side, blur) for part in (points.real, points.imag))
    return np.ascontiguousarray((down[:, :, None] * across[:, None, :]).reshape(points.size, -1).T)


def crop(pictures: Pixels, shares: Floats, side: int) -> Floats:
    """The middle of each picture, `shares` of its width and height, at `side` pixels."""
    source = pictures.shape[-1]
    across, down = (blur_weights(shares[:, [axis]] * centres(side), source, 0.8 / side) for axis in (0, 1))
    if pictures.ndim == 4:
        across, down = across[:, None], down[:, None]
    middles: Floats = down @ pictures.astype(np.float32) @ across.swapaxes(-1, -2)
    return middles


def blurred(pictures: Floats, pixels: float, side: int | None = None) -> Floats:
    """Square pictures under a Gaussian blur of that many pixels, shrunk to `side` if given."""
    source = pictures.shape[-1]
    weights = _blur_matrix(source, side or source, pixels)
    blurry: Floats = weights @ (pictures.reshape(-1, source) @ weights.T).reshape(len(pictures), source, len(weights))
    return blurry


@cache
def _blur_matrix(source: int, side: int, pixels: float) -> Floats:
    return blur_weights(centres(side), source, 2 * pixels / source)


def unit(rows: Floats) -> Floats:
    """Scales the last axis to length one, so that a dot product is a correlation."""
    scaled: Floats = rows / (np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None] + np.float32(1e-3))
    return scaled
