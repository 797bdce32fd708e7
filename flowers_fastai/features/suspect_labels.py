"""How likely each label is to be wrong.

A model that has not seen a photo gives its label some probability. A low one may be the model's fault or the label's.
The two are told apart by fitting how sharp the model is together with the share of labels that are slips: on hard
classes the model is blunt, and its disagreement counts for little.
"""

import numpy as np
from numpy.typing import NDArray

from ..tasks.arrays import Floats
from ..tasks.task import Targets, Task
from .ridge import left_out_scores

LIKELY_WRONG = 0.6
"""From this chance up, most suspects are really wrong."""
_PENALTY = 1.0
_FITTED_CELLS, _BLOCK = 2**19, 4096
_MOST_SLIPS = 0.3
# A yes or no has a single rival, so a slip looks much like a hard photo, and the fit alone would find none.
_FEWEST_SLIPS = {False: 1e-4, True: 0.005}


def suspect_labels(task: Task, inputs: Floats, targets: Targets) -> tuple[Floats, Targets]:
    """For each photo, the chance that its labels are wrong, and those that would suit it better.

    `inputs` are from `ridge_inputs`. With several labels a photo, the suggestion changes the most doubtful one.
    """
    from scipy.optimize import minimize

    counts = np.maximum(targets.sum(axis=0), 1)
    # Unweighted, the regression would doubt every photo of a rare class.
    rarity = np.where(
        targets.any(axis=1), (targets / np.sqrt(counts, dtype=np.float32)).max(axis=1), counts.max() ** -0.5
    )
    scores = left_out_scores(inputs, targets, rarity / rarity.mean(), _PENALTY)
    log_shares, rivals = np.log(counts / counts.mean()), task.decide(np.where(targets, -np.inf, scores))
    # The chance that a slip gives this very label. A common label is given by mistake more often than a rare one.
    reach = np.ones(len(targets)) if task.multi_label else targets @ counts / (counts.sum() - rivals @ counts)

    def explanations(values: Floats, rows: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """The probabilities of seeing each given label because it is true, and because of a slip."""
        slips, sharpness, threshold, prior = np.exp(values[0]), np.exp(values[1]), *values[2:]
        probabilities = task.activate(sharpness * (scores[rows] - threshold) + prior * log_shares)
        given, _ = task.claims(probabilities, targets[rows], targets[rows])
        return (1 - slips) * given, slips * (1 - given) * reach[rows, None]

    everyone = np.arange(len(targets))
    sample = np.random.default_rng(0).permutation(everyone)[: max(_BLOCK, _FITTED_CELLS // len(counts))]
    bounds = [np.log([_FEWEST_SLIPS[task.multi_label], _MOST_SLIPS]), (-3, 5), (0, 1), (-1, 1)]
    fitted = minimize(lambda v: -np.log(np.add(*explanations(v, sample))).mean(), [-3, 2, 0.5, 0], bounds=bounds).x
    blocks = (explanations(fitted, rows) for rows in np.split(everyone, range(_BLOCK, len(targets), _BLOCK)))
    chances = np.concatenate([slip / (true + slip) for true, slip in blocks])

    # A photo alone in its class has no other that could agree with it.
    is_alone = targets & (counts == 1)
    if task.multi_label:
        chances[is_alone] = 0
        return chances.max(axis=1), targets ^ (chances.argmax(axis=1)[:, None] == np.arange(len(counts)))
    return np.where(is_alone.any(axis=1), 0, chances[:, 0]), rivals
