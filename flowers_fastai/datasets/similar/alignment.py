"""Lays one photo over another: a guess from a bank of turns, zooms and shifts, and then a fit.

A warp is a 2 by 3 matrix that takes a position (x, y, 1) in the second photo of a pair to its place in the first.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .signatures import Floats, Indices, Signatures, blurred, centre_square, centres, crop, point_weights, unit

COARSE = 16
_ANGLES = 24
_DISC = np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)[:, None] * np.array([0.22, 0.42, 0.6, 0.76])
_SHIFTS = [0, *0.14 * np.exp(2j * np.pi * np.arange(6) / 6)]
_FRAMINGS = np.array(
    [(zoom, shift) for zoom in (1, 0.85, 1.17) for shift in _SHIFTS] + [(0.72, 0), (0.62, 0), (1.36, 0)], complex
)
"""Zooms and shifts. The first changes nothing."""


class WarpBank:
    """Tries every coarse warp on pairs of photos.

    With `whole`, it compares the photos whole, squashed to squares, which suits copies of other proportions.
    Without, it compares their centre squares, in which a turn does not distort.
    """

    def __init__(self, signatures: Signatures, whole: bool) -> None:
        self._signatures = signatures
        self._shares = np.ones((len(signatures), 2), np.float32) if whole else centre_square(signatures)
        self._pictures = np.empty((len(signatures), COARSE**2), np.float16)
        self._discs = np.empty((len(signatures), _DISC.size), np.float32)
        for start in range(0, len(signatures), 1024):
            part = slice(start, start + 1024)
            pictures = even_contrast(crop(signatures["grey"][part], self._shares[part], COARSE), 2.5)
            self._pictures[part] = flat = pictures.reshape(-1, COARSE**2)
            self._discs[part] = unit(flat @ _framing_weights()[:, : _DISC.size])

    def best(self, pairs: Indices) -> tuple[Floats, Floats]:
        """For each pair, the warp under which the photos correlate best, and that correlation."""
        firsts, position = np.unique(pairs[:, 0], return_inverse=True)
        framed = self._pictures[firsts].astype(np.float32) @ _framing_weights()
        framed = unit(framed.reshape(len(firsts), len(_FRAMINGS), -1))
        scores = (_turned(self._discs[pairs[:, 1]]) @ framed[position].swapaxes(1, 2)).reshape(len(pairs), -1)
        warps = _bank()[scores.argmax(axis=1)]
        warps *= self._shares[pairs[:, 0], :, None]
        warps[:, :, :2] /= self._shares[pairs[:, 1], None, :]
        return warps, scores.max(axis=1)


@cache
def _framing_weights() -> Floats:
    return point_weights(_FRAMINGS[:, 0, None] * _DISC.ravel() + _FRAMINGS[:, 1, None], COARSE, 0.07)


def _turned(discs: Floats) -> Floats:
    """Each disc at every angle, and then its mirror image at every angle."""
    angles = np.arange(2 * _ANGLES - 1)
    twice_round = discs.reshape(-1, *_DISC.shape)[:, np.stack([angles, -angles]) % _ANGLES].reshape(len(discs), 2, -1)
    windows = sliding_window_view(twice_round, _DISC.size, axis=2)[:, :, :: _DISC.shape[1]]
    return windows.reshape(len(discs), 2 * _ANGLES, -1)


@cache
def _bank() -> Floats:
    """The warps, in the order of `_turned` by `_FRAMINGS`."""
    warps = []
    for mirror in (1, -1):
        for turn in np.exp(-2j * np.pi * np.arange(_ANGLES) / _ANGLES):
            for zoom, shift in _FRAMINGS:
                columns = np.array([zoom * turn, zoom * turn * mirror * 1j, shift])
                warps.append([columns.real, columns.imag])
    return np.array(warps, np.float32)


def even_contrast(pictures: Floats, pixels: float) -> Floats:
    """Detail finer than `pixels`, about equally strong everywhere, so that exposure and black corners count little."""
    detail = pictures - blurred(pictures, pixels)
    evened: Floats = detail / np.sqrt(blurred(detail**2, pixels) + 9)
    return evened


def warp(pictures: Floats, warps: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """The first photos as the second would show them, and where both have something to show."""
    count, side, _ = pictures.shape
    x, y = (warps.swapaxes(0, 1).reshape(-1, 3) @ _grid(side)).reshape(2, count, -1)
    shared = _is_inner(x, y) & _is_inner(*_grid(side)[:2])
    x, y = (np.clip(part * (side / 2) + (side - 1) / 2, 0, side - 1.001) for part in (x, y))
    left, top = np.floor(x), np.floor(y)
    corner = (top * side + left).astype(np.intp) + np.arange(count)[:, None] * side**2
    a, b, c, d = (pictures.ravel()[offset:].take(corner) for offset in (0, 1, side, side + 1))
    upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
    return (upper + (lower - upper) * (y - top)).reshape(pictures.shape), shared.reshape(pictures.shape)


def _is_inner(x: Floats, y: Floats) -> NDArray[np.bool_]:
    """Leaves out the corners, which tools fill when they turn a photo."""
    return (x * x + y * y < 1.1) & (np.maximum(np.abs(x), np.abs(y)) < 0.92)


@cache
def _grid(side: int) -> Floats:
    x, y = np.meshgrid(centres(side), centres(side))
    return np.stack([x.ravel(), y.ravel(), np.ones(side**2, np.float32)])


def refine(first: Floats, second: Floats, warps: Floats, steps: int) -> tuple[Floats, Floats]:
    """Improves the warps by Lucas-Kanade steps. Also gives the pictures' correlation before the last step."""
    count, side, _ = second.shape
    down, across = np.gradient(second, 2 / side, axis=(1, 2))
    slopes = (np.stack([across, down], axis=1).reshape(count, 2, 1, -1) * _grid(side)).reshape(count, 6, -1)
    target, inverse = second.reshape(count, -1), None
    for _ in range(steps):
        moved, shared = warp(first, warps)
        moved, shared = moved.reshape(count, -1), shared.reshape(count, -1)
        if inverse is None:
            inverse = np.linalg.inv((slopes * shared[:, None]) @ slopes.swapaxes(1, 2) + np.eye(6, dtype=np.float32))
        change = (inverse @ (slopes @ ((target - moved) * shared)[:, :, None])).reshape(count, 2, 3)
        warps = warps + warps[:, :, :2] @ change
    return warps, np.einsum("ij,ij->i", unit(moved * shared), unit(target * shared))
