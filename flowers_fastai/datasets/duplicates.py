"""Finds photos that show the same shot: copies, re-encodings and bursts."""

import math
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..photos.decoding import Pixels, open_photo

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

SIDE = 32
_NEIGHBOURS = 4
_MIN_LAYOUT = 0.8
_MIN_DETAIL = (0.8, 0.9, 0.97, 0.995)
_LONGEST_BURST = 50
_MAX_COLOUR_GAP = 40
_SHIFT = 2
_BLOCK_CELLS = 2**22
_TREES, _GROUP = 4, 2**14


def thumbnail(path: Path) -> Pixels:
    return np.asarray(open_photo(path, at_least=SIDE).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def similar_pairs(thumbnails: Pixels) -> list[tuple[int, int]]:
    """Photos of like coarse layout are candidates; those whose fine detail agrees too are near-duplicates."""
    candidates = _candidates(thumbnails)
    chunks = (candidates[start : start + 1024] for start in range(0, len(candidates), 1024))
    match = np.concatenate([[], *(_detail_match(thumbnails[c[:, 0]], thumbnails[c[:, 1]]) for c in chunks)])
    # Plain subjects, such as digits or scans, chain into groups too large to be bursts. Those are held to more.
    longest, is_chained = min(_LONGEST_BURST, max(12, len(thumbnails) // 10)), np.ones(len(thumbnails), bool)
    for minimum in _MIN_DETAIL:
        keep = (match >= minimum) | ~is_chained[candidates[:, 0]]
        candidates, match = candidates[keep], match[keep]
        for group in connect(len(thumbnails), candidates.tolist()):
            is_chained[group] = len(group) > longest
    return [(a, b) for a, b in candidates.tolist()]


def _candidates(thumbnails: Pixels) -> Indices:
    count = len(thumbnails)
    cells = thumbnails.reshape(count, 4, SIDE // 4, 4, SIDE // 4, 3)
    coarse = cells.sum(axis=2, dtype=np.uint16).sum(axis=3, dtype=np.float32)
    layout = _unit((coarse - coarse.mean(axis=(1, 2), keepdims=True)).reshape(count, -1))
    first, second, similarity = map(np.concatenate, zip(*(_nearest(layout, m) for m in _groups(layout)), strict=True))
    _, distinct = np.unique(first * count + second, return_index=True)
    ranked = distinct[np.lexsort((-similarity[distinct], first[distinct]))]
    best = ranked[np.arange(len(ranked)) - np.searchsorted(first[ranked], first[ranked]) < _NEIGHBOURS]
    return np.unique(np.sort(np.stack([first[best], second[best]], axis=1), axis=1), axis=0)


def _groups(layout: Floats) -> Iterator[Indices]:
    """The photos to compare with each other: all, or look-alikes, so that time grows only with the count.

    A large set is halved again and again along random directions. A pair that one such tree parts meets in another.
    """
    everyone, random = np.arange(len(layout)), np.random.default_rng(0)
    if len(everyone) <= _TREES * _GROUP:
        yield everyone
        return
    pending = [everyone] * _TREES
    while pending:
        if len(members := pending.pop()) <= _GROUP:
            yield members
        else:
            a, b = layout[random.choice(members, 2, replace=False)]
            pending += np.array_split(members[np.argsort(layout[members] @ (a - b), kind="stable")], 2)


def _nearest(layout: Floats, members: Indices) -> tuple[Indices, Indices, Floats]:
    """Each member, one of the few most like it, and how alike they are."""
    found, own_layout = [], layout[members]
    for block in np.array_split(np.arange(len(members)), math.ceil(len(members) ** 2 / _BLOCK_CELLS)):
        similarity, rows = own_layout[block] @ own_layout.T, np.arange(len(block))
        similarity[rows, block] = -1
        for _ in range(_NEIGHBOURS):
            nearest = similarity.argmax(axis=1)
            found.append((members[block], members[nearest], similarity[rows, nearest]))
            similarity[rows, nearest] = -1
    first, second, alike = map(np.concatenate, zip(*found, strict=True))
    close = alike >= _MIN_LAYOUT
    return first[close], second[close], alike[close]


def _detail_match(first: Pixels, second: Pixels) -> Floats:
    """The correlation of edges at the best small shift, or 0 where the colours differ."""
    colour_gap = np.abs(first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))).max(axis=1)
    a, b = _edges(first), _edges(second)
    inner = a.shape[1] - 2 * _SHIFT
    centre = a[:, _SHIFT:-_SHIFT, _SHIFT:-_SHIFT]
    fixed = _unit(centre.reshape(len(a), -1))
    best = np.zeros(len(a), np.float32)
    for top, left in product(range(2 * _SHIFT + 1), repeat=2):
        moved = _unit(b[:, top : top + inner, left : left + inner].reshape(len(b), -1))
        best = np.maximum(best, np.einsum("ij,ij->i", fixed, moved))
    return np.where(colour_gap <= _MAX_COLOUR_GAP, best, np.float32(0))


def _edges(thumbnails: Pixels) -> Floats:
    grey = thumbnails @ np.ones(3, np.float32)
    return np.stack([grey[:, 2:, 1:-1] - grey[:, :-2, 1:-1], grey[:, 1:-1, 2:] - grey[:, 1:-1, :-2]], axis=-1)


def _unit(rows: Floats) -> Floats:
    unit: Floats = rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + np.float32(1e-3))
    return unit


def connect(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The numbers below `count`, in the groups that `pairs` join."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for a, b in pairs:
        parent[root(a)] = root(b)
    groups: dict[int, list[int]] = {}
    for index in range(count):
        groups.setdefault(root(index), []).append(index)
    return list(groups.values())


def equal_pairs(keys: Iterable[object]) -> list[tuple[int, int]]:
    """Pairs each position with the first that has its key. None equals nothing."""
    first: dict[object, int] = {}
    return [(a, b) for b, key in enumerate(keys) if key is not None and (a := first.setdefault(key, b)) != b]
