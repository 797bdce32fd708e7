"""Decides whether two roughly aligned photos show the same shot.

Different photos of plain subjects, such as digits, solar cells or products on white, agree in most of their edges.
So the less there is to see in a pair, the more exactly it must agree.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .alignment import COARSE, even_contrast, refine, warp
from .signatures import COLOUR_SIDE, OPPONENTS, SIDE, Floats, Signatures, blurred, centres, unit

Mask = NDArray[np.bool_]

_MIN_COARSE = 0.75
_NOISE = 9
"""The variance, in grey levels squared, below which detail counts as noise."""


def same_shot(first: Signatures, second: Signatures, warps: Floats) -> Mask:
    """For each pair, whether the photos are near-duplicates. `warps` are first guesses at how they align."""
    greys = [side["grey"].astype(np.float32) for side in (first, second)]
    small = [even_contrast(blurred(grey, 0.9, COARSE), 2.5) for grey in greys]
    warps, coarse = refine(small[0], small[1], warps, steps=4)
    # Most candidates end here, at a quarter of the pixels.
    is_match = coarse >= _MIN_COARSE
    if is_match.any():
        is_match[is_match] = _judge(_measure(first[is_match], second[is_match], warps[is_match]))
    return is_match


@dataclass(frozen=True)
class _Evidence:
    """What aligned pairs show, with a value for each pair."""

    overlap: Floats
    detail: Floats
    """The correlation of their fine detail."""
    richness: Floats
    """The share of the overlap that has fine detail."""
    stripes: Floats
    """The share of that detail that is a regular pattern."""
    misfit: Floats
    """Their difference in grey levels, exposure aside."""
    contrast: Floats
    stretch: Floats
    same_colours: Mask


def _judge(pair: _Evidence) -> Mask:
    # A copy, of any subject, differs by little more than noise. Regular patterns get the least room.
    is_copy = (
        (pair.misfit < 0.04 * pair.contrast)
        | ((pair.misfit < np.minimum(0.075 * pair.contrast, 5)) & (pair.detail >= 0.9) & (pair.stripes < 0.48))
        | ((pair.misfit < 2.5) & (pair.stripes < 0.4))
    )
    # In a rich scene, parts may have moved between two shots, and a tool may have changed the colours.
    is_rich = (pair.richness >= np.where(pair.detail >= 0.9, 0.56, 0.62)) & (pair.stripes < 0.4)
    is_next_shot = is_rich & (pair.misfit < np.where((pair.detail >= 0.78) & (pair.stripes < 0.3), 14, 6))
    is_recoloured = is_next_shot & (pair.detail >= 0.9)
    # With enough stretch, one plain outline becomes another.
    may_stretch = (pair.richness >= 0.45) & (pair.detail >= 0.85)
    is_aligned = (pair.overlap >= 0.3) & (pair.detail >= 0.7) & (pair.stretch < np.where(may_stretch, 1.4, 1.1))
    return np.asarray(is_aligned & (((is_copy | is_next_shot) & pair.same_colours) | is_recoloured))


def _measure(first: Signatures, second: Signatures, warps: Floats) -> _Evidence:
    a, b = first["grey"].astype(np.float32), second["grey"].astype(np.float32)
    evened_a, evened_b = even_contrast(a, 2), even_contrast(b, 2)
    warps, _ = refine(evened_a, evened_b, warps, steps=3)
    a, shared = warp(a, warps)
    (detail_a, richness_a), (detail_b, richness_b) = _fine_detail(a, shared), _fine_detail(b, shared)
    return _Evidence(
        overlap=shared.mean(axis=(1, 2), dtype=np.float32),
        detail=np.einsum("nki,nki->nk", detail_a, detail_b).min(axis=1),
        richness=np.minimum(richness_a, richness_b),
        stripes=np.minimum(_stripes(evened_a), _stripes(evened_b)),
        misfit=np.minimum(_misfit(a, b, shared), _misfit(b, a, shared)),
        contrast=np.maximum(_contrast(a, shared), _contrast(b, shared)),
        stretch=_stretch(first, second, warps),
        same_colours=_same_colours(first, second, warps),
    )


def _mean(values: Floats, shared: Mask) -> Floats:
    means: Floats = (values * shared).sum(axis=(1, 2)) / (shared.sum(axis=(1, 2), dtype=np.float32) + 1e-3)
    return means


def _fine_detail(grey: Floats, shared: Mask) -> tuple[Floats, Floats]:
    """How the picture curves, upright and diagonally, and the share of it that has such detail.

    A straight frame or bar shows in only one of the two kinds, so it cannot make a match alone.
    """
    grey, shared = blurred(grey, 0.6), shared[:, 1:-1, 1:-1]
    left, right, above, below = grey[:, 1:-1, :-2], grey[:, 1:-1, 2:], grey[:, :-2, 1:-1], grey[:, 2:, 1:-1]
    upright = left + right - above - below
    diagonal = 0.6 * (grey[:, 2:, 2:] + grey[:, :-2, :-2] - grey[:, 2:, :-2] - grey[:, :-2, 2:])
    energy = blurred(upright**2 + diagonal**2, 1.2)
    slope = blurred((right - left) ** 2 + (below - above) ** 2, 1.2)
    detail = np.stack([upright, diagonal], axis=1) * (shared / np.sqrt(energy + _NOISE))[:, None]
    has_detail = np.asarray(energy / (energy + _NOISE + 0.1 * slope), np.float32)
    return unit(detail.reshape(len(grey), 2, -1).astype(np.float32, copy=False)), _mean(has_detail, shared)


def _misfit(source: Floats, target: Floats, shared: Mask) -> Floats:
    """By how many grey levels the target differs from the source, once a tone curve has undone any exposure."""
    tone = source / 128 - 1
    powers = np.stack([shared, tone * shared, tone * tone * shared, tone * tone * tone * shared], axis=1)
    powers, wanted = powers.reshape(len(tone), 4, -1), (target * shared).reshape(len(tone), -1, 1)
    curve = np.linalg.solve(powers @ powers.swapaxes(1, 2) + 0.01 * np.eye(4, dtype=np.float32), powers @ wanted)
    return _strength((wanted - powers.swapaxes(1, 2) @ curve).reshape(tone.shape), shared)


def _contrast(grey: Floats, shared: Mask) -> Floats:
    return _strength((grey - _mean(grey, shared)[:, None, None]) * shared, shared)


def _strength(differences: Floats, shared: Mask) -> Floats:
    # The blur hides what resampling and compression do to single pixels.
    return np.sqrt(_mean(blurred(differences, 1.5) ** 2, shared))


def _stripes(evened: Floats) -> Floats:
    """The share of the detail that runs along one direction or across it, as in grids, bars and frames."""
    window, counted, directions = _spectrum_weights()
    power = np.abs(np.fft.rfft2(evened * window)).reshape(len(evened), -1) ** 2 * counted
    shares: Floats = (power @ directions).max(axis=1) / (power.sum(axis=1) + 1e-3)
    return shares


@cache
def _spectrum_weights() -> tuple[Floats, Floats, Floats]:
    window = np.clip(4 * (1 - np.hypot(centres(SIDE), centres(SIDE)[:, None])), 0, 1)
    waves = SIDE * (np.fft.rfftfreq(SIDE) + 1j * np.fft.fftfreq(SIDE)[:, None]).ravel()
    # The half spectrum holds its first column twice, and the longest waves have no clear direction.
    counted = np.where(waves.real == 0, 0.5, 1) * (np.abs(waves) >= 4)
    turned = waves[:, None] * np.exp(1j * np.radians(np.arange(0, 90, 3)))
    directions = np.minimum(np.abs(turned.real), np.abs(turned.imag)) < 0.9
    return window, counted.astype(np.float32), directions.astype(np.float32)


def _stretch(first: Signatures, second: Signatures, warps: Floats) -> Floats:
    """How much more a warp stretches one way than the other, be it the photos as they are or squashed to squares."""
    squashed = warps[:, :, :2]
    true_to_shape = squashed * first["size"][:, :, None] / second["size"][:, None, :]
    return np.asarray(np.minimum(np.linalg.cond(squashed), np.linalg.cond(true_to_shape)))


def _same_colours(first: Signatures, second: Signatures, warps: Floats) -> Mask:
    a, b = (np.einsum("oc,ncyx->noyx", OPPONENTS[1:], side["colour"]) for side in (first, second))
    moved, shared = warp(a.reshape(-1, COLOUR_SIDE, COLOUR_SIDE), warps.repeat(2, axis=0))
    b = b.reshape(moved.shape)
    gap, first_tint, second_tint = (
        np.sqrt(_mean(tints**2, shared).reshape(-1, 2).sum(axis=1)) for tints in (moved - b, moved, b)
    )
    # A brighter copy has stronger tints, so the gap may grow with them.
    return np.asarray(gap <= 0.4 * np.maximum(first_tint, second_tint) + 3)
