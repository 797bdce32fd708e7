"""Finds photos that show the same shot: re-encodings, frames of a clip, and mirrored, turned or cropped copies.

`candidates` picks a few look-alikes for each photo, `alignment` lays them over it, and `matching` judges them.
"""

from collections.abc import Callable
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from ..groups import Pair, equal_pairs, group_numbers
from .alignment import WarpBank
from .candidates import layouts, nearest, rank_within, rings
from .matching import same_shot
from .signatures import Floats, Indices, Signatures

_MIN_GUESS, _GOOD_GUESS = 0.7, 0.88
_BATCH = 128


def similar_pairs(signatures: Signatures) -> list[Pair]:
    """Enough pairs of near-duplicates, as positions in `signatures`, to join every group of them."""
    count = len(signatures)
    pairs = equal_pairs(sha256(signature.tobytes()).digest() for signature in signatures)
    searches, groups, asking = _searches(signatures), group_numbers(count, pairs), np.arange(count)
    # A frame's nearest neighbours may all lie in one pause of its clip, so a group that grew looks outward again.
    while len(asking):
        sizes_before = np.bincount(groups)[groups]
        for search in searches:
            candidates, alike = search.candidates(asking, groups)
            # A group needs one link to each relative, so only its members' best candidates are tried.
            owners = groups[candidates[:, 0]]
            is_promising = rank_within(owners, alike) < 2 * search.neighbours + np.bincount(groups)[owners]
            pairs += search.matches(candidates[is_promising])
            groups = group_numbers(count, pairs)
        asking = np.flatnonzero(np.bincount(groups)[groups] > sizes_before)
    return sorted({(min(pair), max(pair)) for pair in pairs})


def has_similar(signatures: Signatures, others: Signatures) -> NDArray[np.bool_]:
    """For each of `signatures`, whether it has a near-duplicate among `others`."""
    count, both = len(signatures), np.concatenate([signatures, others])
    found, groups = np.zeros(count, bool), (np.arange(len(both)) >= count).astype(np.intp)
    if not count or not len(others):
        return found
    for search in _searches(both):
        forward, _ = search.candidates(np.flatnonzero(~found), groups)
        found[[photo for photo, _ in search.matches(forward)]] = True
        # A crop is best found from the wider photo, which may be the other one.
        backward, alike = search.candidates(np.arange(count, len(both)), groups)
        is_promising = (rank_within(backward[:, 1], alike) < search.neighbours) & ~found[backward[:, 1]]
        found[[photo for _, photo in search.matches(backward[is_promising])]] = True
    return found


class _Search:
    """One way to find near-duplicates: a descriptor that picks candidates, and the warps that suit it."""

    def __init__(
        self, signatures: Signatures, describe: Callable[[Signatures], Floats], bank: WarpBank, neighbours: int
    ) -> None:
        self.neighbours = neighbours
        self._signatures, self._bank = signatures, bank
        self._descriptor = np.empty((len(signatures), *describe(signatures[:1]).shape[1:]), np.float32)
        for part in _batches(len(signatures)):
            self._descriptor[part] = describe(signatures[part])
        self._tried = np.empty(0, np.intp)

    def candidates(self, asking: Indices, groups: Indices) -> tuple[Indices, Floats]:
        return nearest(self._descriptor, asking, groups, self.neighbours)

    def matches(self, candidates: Indices) -> list[Pair]:
        """The candidates that are near-duplicates. Only each photo's best guesses are fitted, and none twice."""
        candidates = candidates[~np.isin(self._keys(candidates), self._tried)]
        if not len(candidates):
            return []
        guesses = [self._bank.best(candidates[part]) for part in _batches(len(candidates))]
        warps, scores = map(np.concatenate, zip(*guesses, strict=True))
        allowed = np.select([scores >= _GOOD_GUESS, scores >= _MIN_GUESS], [2, 1], 0)
        is_fitted = rank_within(candidates[:, 0], scores) < allowed
        self._tried = np.append(self._tried, self._keys(candidates[is_fitted | (allowed == 0)]))
        candidates, warps = candidates[is_fitted], warps[is_fitted]
        found: list[Pair] = []
        for part in _batches(len(candidates)):
            first, second = self._signatures[candidates[part].T]
            found += [(a, b) for a, b in candidates[part][same_shot(first, second, warps[part])].tolist()]
        return found

    def _keys(self, pairs: Indices) -> Indices:
        return pairs[:, 0] * len(self._signatures) + pairs[:, 1]


def _searches(signatures: Signatures) -> list[_Search]:
    return [
        _Search(signatures, layouts, WarpBank(signatures, whole=True), neighbours=4),
        _Search(signatures, rings, WarpBank(signatures, whole=False), neighbours=8),
    ]


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]
