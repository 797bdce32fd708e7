"""From pairs of related photos to groups of them. Photos are known by their positions in a list."""

from collections.abc import Iterable, Sequence

import numpy as np

from .similar.signatures import Indices

Pair = tuple[int, int]


def group_numbers(count: int, pairs: Sequence[Pair] | Indices) -> Indices:
    """A number for each of `count` photos, which is the same for all that a chain of `pairs` joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = np.array(pairs, np.int32).reshape(-1, 2).T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def connect(count: int, pairs: Sequence[Pair]) -> list[list[int]]:
    """The positions below `count`, in the groups that `pairs` join. A photo without relatives is a group of one."""
    groups: dict[int, list[int]] = {}
    for position, number in enumerate(group_numbers(count, pairs).tolist()):
        groups.setdefault(number, []).append(position)
    return list(groups.values())


def equal_pairs(keys: Iterable[object]) -> list[Pair]:
    """Pairs each position with the first that has its key. None equals nothing."""
    first: dict[object, int] = {}
    return [(a, b) for b, key in enumerate(keys) if key is not None and (a := first.setdefault(key, b)) != b]
