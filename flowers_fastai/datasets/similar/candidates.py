"""Picks, for each photo, the few others that are worth aligning with it.

A descriptor is an array of (photo, view, value). Two photos are alike when any view of one is near the first view of
the other.
"""

from collections.abc import Iterator

import numpy as np

from .signatures import (
    COLOUR_SIDE,
    OPPONENTS,
    SIDE,
    Floats,
    Indices,
    Signatures,
    centre_square,
    crop,
    point_weights,
    unit,
)

_Neighbours = tuple[Indices, Indices, Floats]
"""Photos, a neighbour of each, and how alike the two are."""

_BLOCK_CELLS = 2**20
_TREES, _LEAF = 4, 2**12
_RADII = np.array([0.16, 0.34, 0.52, 0.7, 0.88])
_ZOOMS = np.array([1, 0.84, 0.7])
_ANGLES, _WAVES = 16, 5


def layouts(signatures: Signatures) -> Floats:
    """Where the colours lie, on a grid of 4 by 4. It bears shifts. Its views are the mirror images and half turn."""
    cell = COLOUR_SIDE // 4
    grid = signatures["colour"].reshape(-1, 3, 4, cell, 4, cell).mean(axis=(3, 5), dtype=np.float32)
    grid -= grid.mean(axis=(2, 3), keepdims=True)
    grid = np.einsum("oc,ncyx->noyx", OPPONENTS, grid)
    views = [grid, grid[..., ::-1], grid[..., ::-1, :], grid[..., ::-1, ::-1]]
    return unit(np.stack(views, axis=1).reshape(len(grid), len(views), -1))


def rings(signatures: Signatures) -> Floats:
    """What lies on rings around the centre, in terms that turning and mirroring leave alone. Its views are zooms."""
    points = _ZOOMS[:, None, None] * _RADII[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    shares, count = centre_square(signatures), len(signatures)
    grey = crop(signatures["grey"], shares, SIDE // 2).reshape(count, -1) @ point_weights(points, SIDE // 2, 0.07)
    colour = crop(signatures["colour"], shares, COLOUR_SIDE).reshape(count, 3, -1)
    tints = (OPPONENTS[1:] @ colour).reshape(2 * count, -1) @ point_weights(points, COLOUR_SIDE, 0.12)
    grey, tints = grey.reshape(count, 1, *points.shape), tints.reshape(count, 2, *points.shape)
    values = np.concatenate([grey, tints], axis=1).swapaxes(1, 2)  # photo, zoom, channel, ring, angle
    waves = np.fft.rfft(values)[..., :_WAVES]
    level = waves[..., 0].real.mean(axis=-1)
    profile = waves[..., 0].real - level[..., None]
    # A turn shifts the phase of all rings and channels alike, so their products keep what magnitudes alone lose.
    waves = waves[..., 1:] * np.sqrt(np.arange(1, _WAVES, dtype=np.float32))
    products = [
        waves[:, :, 0, 1:] * waves[:, :, 0, :-1].conj(),
        waves[:, :, 0, 2:] * waves[:, :, 0, :-2].conj(),
        waves[:, :, 1:] * waves[:, :, :1].conj(),
    ]
    strengths = np.abs(waves)
    parts = [0.5 * profile, 0.2 * level[..., 1:], 2 * (strengths - strengths.mean(axis=(-1, -2), keepdims=True))]
    parts += [0.7 * product.real / np.sqrt(np.abs(product) + 1e-3) for product in products]
    return unit(np.concatenate([part.reshape(count, len(_ZOOMS), -1) for part in parts], axis=-1, dtype=np.float32))


def nearest(descriptor: Floats, asking: Indices, groups: Indices, count: int) -> tuple[Indices, Floats]:
    """Pairs each photo in `asking` with the `count` most like it outside its group. Also says how alike they are."""
    is_asking = np.isin(np.arange(len(descriptor)), asking)
    found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
    for members in _look_alikes(descriptor):
        found += _nearest_among(descriptor, members[is_asking[members]], members, groups, count)
        # Each tree adds as many pairs again, and only the best are worth their memory.
        if sum(len(first) for first, _, _ in found) >= 2 * count * len(asking):
            found = [_best_of(found, count)]
    first, second, alike = _best_of(found, count)
    return np.stack([first, second], axis=1), alike


def _best_of(found: list[_Neighbours], count: int) -> _Neighbours:
    first, second, alike = map(np.concatenate, zip(*found, strict=True))
    _, distinct = np.unique((first << 32) + second, return_index=True)
    best = distinct[rank_within(first[distinct], alike[distinct]) < count]
    return first[best], second[best], alike[best]


def rank_within(owners: Indices, scores: Floats) -> Indices:
    """Each score's place among those of the same owner, 0 for the highest."""
    order, ranks = np.lexsort((-scores, owners)), np.empty(len(owners), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return ranks


def _look_alikes(descriptor: Floats) -> Iterator[Indices]:
    """The photos to compare with each other: all, or in a large set those that look alike, to keep the time linear.

    A large set is halved again and again along random directions. A pair that one such tree parts meets in another.
    """
    everyone, random = np.arange(len(descriptor)), np.random.default_rng(0)
    if len(everyone) <= _TREES * _LEAF:
        yield everyone
        return
    # This is the same for a photo and its mirror image, so that no tree parts the two.
    place = descriptor.max(axis=1)
    pending = [everyone] * _TREES
    while pending:
        if len(members := pending.pop()) <= _LEAF:
            yield members
        else:
            a, b = place[random.choice(members, 2, replace=False)]
            pending += np.array_split(members[np.argsort(place[members] @ (a - b), kind="stable")], 2)


def _nearest_among(
    descriptor: Floats, asking: Indices, members: Indices, groups: Indices, count: int
) -> Iterator[_Neighbours]:
    if len(own := np.unique(groups[asking])) == 1:
        members = members[groups[members] != own]
    if not len(members):
        return
    others, other_groups = np.ascontiguousarray(descriptor[members, 0].T), groups[members]
    step = max(1, _BLOCK_CELLS // len(members))
    for start in range(0, len(asking), step):
        block = asking[start : start + step]
        alike, rows = descriptor[block, 0] @ others, np.arange(len(block))
        for view in range(1, descriptor.shape[1]):
            np.maximum(alike, descriptor[block, view] @ others, out=alike)
        alike[groups[block, None] == other_groups] = -1
        for _ in range(count):
            best = alike.argmax(axis=1)
            is_left = alike[rows, best] > -1
            yield block[is_left], members[best[is_left]], alike[rows, best][is_left]
            alike[rows, best] = -1
