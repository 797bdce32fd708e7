"""Ridge regression on labels. It has a closed form, so it suits work that must answer at once."""

import numpy as np

from ..tasks.arrays import Floats, unit_rows
from ..tasks.task import Targets


def ridge_inputs(features: Floats) -> Floats:
    """Centred rows of unit length, with a constant for the intercept."""
    rows = unit_rows(features - features.mean(axis=0, dtype=np.float32))
    return np.hstack([rows, np.ones((len(rows), 1), np.float32)])


def solve_ridge(inputs: Floats, targets: Targets | Floats, weights: Floats, penalty: float) -> Floats:
    """The matrix that maps inputs to scores, which are near 1 where a class applies and near 0 elsewhere."""
    weighted = inputs * weights[:, None].astype(np.float32)
    return np.linalg.solve(_gram(inputs, weighted, penalty), weighted.T @ targets).astype(np.float32)


def left_out_scores(inputs: Floats, targets: Targets, weights: Floats, penalty: float) -> Floats:
    """Each photo's scores from the regression on all the other photos."""
    weighted = inputs * weights[:, None].astype(np.float32)
    influence = weighted @ np.linalg.inv(_gram(inputs, weighted, penalty)).astype(np.float32)
    on_itself = np.einsum("pf,pf->p", influence, inputs)[:, None]
    scores: Floats = (inputs @ (influence.T @ targets) - on_itself * targets) / (1 - on_itself)
    return scores


def _gram(inputs: Floats, weighted: Floats, penalty: float) -> Floats:
    gram: Floats = weighted.T @ inputs + penalty * np.eye(inputs.shape[1])
    return gram
