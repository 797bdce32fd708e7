"""Which photos to ask a person about, and what to guess for the others. All `inputs` are from `ridge_inputs`."""

import warnings

import numpy as np
from numpy.typing import NDArray

from ..tasks.arrays import Floats
from ..tasks.task import Targets, Task
from .ridge import solve_ridge

Indices = NDArray[np.intp]

PAGES_OF_CANDIDATES = 5
_PENALTY = 0.3
_FAMILIARITY_WEIGHT = 0.3
_MOST_SAMPLED, _MOST_COMPARED = 4096, 1024
_ROUNDS, _GUESSED_WEIGHT = 2, 2.0
_SHARPNESS = 10.0


def typical(inputs: Floats, count: int, random: np.random.Generator) -> Indices:
    """The photos at the centres of `count` clusters: each stands for many, and no two are alike."""
    from sklearn.cluster import KMeans

    if not 0 < count < len(inputs):
        return np.arange(min(count, len(inputs)))
    sample = random.permutation(len(inputs))[: max(_MOST_SAMPLED, count)]
    clusters = KMeans(count, n_init=1, max_iter=20, random_state=random.integers(2**31))
    with warnings.catch_warnings(action="ignore"):  # Copies of a photo may leave fewer clusters than were asked for.
        distances = clusters.fit_transform(inputs[sample])
    chosen = []
    for from_centre in distances.T:
        chosen.append(from_centre.argmin())
        distances[chosen[-1]] = np.inf
    return sample[chosen]


def doubtful(
    task: Task, answered: Floats, targets: Targets, waiting: Floats, count: int, random: np.random.Generator
) -> Indices:
    """Varied photos among those of `waiting` that the answers so far leave most open."""
    # Not the guesser's scores: having learned from its own guesses, it is sure even of classes that nobody has named.
    scores = waiting @ solve_ridge(answered, targets, np.ones(len(answered)), _PENALTY)
    if task.multi_label:
        margins = np.abs(scores - 0.5).min(axis=1)
    else:
        margins = np.ptp(np.partition(scores, -2, axis=1)[:, -2:], axis=1)
    # A class that nobody has named yet may get a clear margin, but it looks like none of the answered photos.
    familiarity = (waiting @ answered[:: len(answered) // _MOST_COMPARED + 1].T).max(axis=1)
    candidates = np.argsort(margins + _FAMILIARITY_WEIGHT * familiarity, kind="stable")[: PAGES_OF_CANDIDATES * count]
    chosen: Indices = candidates[typical(waiting[candidates], count, random)]
    return chosen


class Guesser:
    """Learns from the answers. With one label a photo, it then also learns from its guesses for the waiting photos.

    Those show where each class lies far better than its few answers do, which were chosen for being hard.
    """

    def __init__(self, task: Task, answered: Floats, targets: Targets, waiting: Floats) -> None:
        self.task = task
        self._matrix = solve_ridge(answered, targets, np.ones(len(answered)), _PENALTY)
        sample = waiting[:: len(waiting) // _MOST_SAMPLED + 1]
        inputs = np.vstack([answered, sample])
        for _ in range(0 if task.multi_label else _ROUNDS):
            guessed = task.decide(sample @ self._matrix)
            # A class's guesses together weigh as much as a few answers, however many they are.
            weights = np.r_[np.ones(len(answered)), _GUESSED_WEIGHT / guessed.sum(axis=0)[guessed.argmax(axis=1)]]
            self._matrix = solve_ridge(inputs, np.vstack([targets, guessed]), weights, _PENALTY)

    def probabilities(self, inputs: Floats) -> Floats:
        """They rank the guesses, and are not calibrated."""
        return self.task.activate(_SHARPNESS * (inputs @ self._matrix - 0.5))
