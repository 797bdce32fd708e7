"""Tests every photo once, with a head that was fitted, chosen and calibrated without that photo's fold."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tasks.arrays import Floats
from ..tasks.task import Targets, Task
from .heads import PENALTIES, Head, misfit, solve_head, solve_heads


class CrossValidated(NamedTuple):
    candidate: int
    """Which features the head is for."""
    head: Head
    """Fitted to all photos."""
    logits: Floats
    """Of heads like it, for the photos that each did not see. They are what it is calibrated on."""
    probabilities: Floats
    answers: Targets
    """With `probabilities`, the test: not even the choices behind them saw the photo."""


def cross_validate(
    task: Task, candidates: Sequence[Floats], targets: Targets, folds: NDArray[np.intp]
) -> CrossValidated:
    """Chooses among the penalties and the `candidates`, which are several kinds of features of the same photos."""
    numbers, choices = np.unique(folds).tolist(), list(product(range(len(candidates)), range(len(PENALTIES))))
    # Leaving out a pair of folds serves twice: each is the inner validation of the other.
    logits: dict[tuple[frozenset[int], int], list[Floats]] = {}
    for left_out in map(frozenset, (*combinations(numbers, 1), *combinations(numbers, 2))):
        kept = ~np.isin(folds, list(left_out))
        solved = [(features, solve_heads(task, features[kept], targets[kept])) for features in candidates]
        for fold in left_out:
            logits[left_out, fold] = [
                head.logits(features[folds == fold]) for features, heads in solved for head in heads
            ]

    def choose(tested: set[int]) -> tuple[int, Floats, Targets]:
        """The best choice on the other folds, with its logits for them and their targets."""
        others = [fold for fold in numbers if fold not in tested]
        truth = np.concatenate([targets[folds == fold] for fold in others])
        tried = [
            np.concatenate(rows) for rows in zip(*(logits[frozenset({*tested, f}), f] for f in others), strict=True)
        ]
        best = min(range(len(tried)), key=lambda choice: misfit(task, tried[choice], truth))
        return best, tried[best], truth

    probabilities, answers = np.zeros(targets.shape), np.zeros_like(targets)
    for fold in numbers:
        choice, inner, truth = choose({fold})
        smoothing = 1 / (len(truth) + 2)
        scale, bias = task.fit_scaling(inner.astype(np.float64), truth, smoothing)
        thresholds = task.fit_thresholds(task.probabilities(inner * scale + bias, smoothing), truth)
        stated = task.probabilities(logits[frozenset({fold}), fold][choice] * scale + bias, smoothing)
        probabilities[folds == fold], answers[folds == fold] = stated, task.decide(stated, thresholds)

    choice, by_fold, _ = choose(set())
    candidate, penalty = choices[choice]
    held_out = np.empty_like(by_fold)
    held_out[np.argsort(folds, kind="stable")] = by_fold
    head = solve_head(task, candidates[candidate], targets, PENALTIES[penalty])
    return CrossValidated(candidate, head, held_out, probabilities, answers)
