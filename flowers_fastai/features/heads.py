"""A linear head, solved directly on frozen features."""

from typing import NamedTuple

import numpy as np

from ..tasks.arrays import Floats
from ..tasks.task import Targets, Task

PENALTIES = (1.0, 0.1, 0.01, 0.001)
"""On the squared weights, for features of unit spread. The strongest first."""
_ITERATIONS = 100


class Head(NamedTuple):
    weight: Floats
    """A row for each class."""
    bias: Floats
    penalty: float

    def logits(self, features: Floats) -> Floats:
        logits: Floats = features @ self.weight.T + self.bias
        return logits


def solve_head(task: Task, features: Floats, targets: Targets, penalty: float, start: Head | None = None) -> Head:
    """Logistic regression. Photos are weighted to the mix of `task.counts`, or with `task.balance` to an even one."""
    from scipy.optimize import minimize

    centre = features.mean(axis=0)
    spread = max(float(np.sqrt(((features - centre) ** 2).sum(axis=1).mean())), 1e-6)
    inputs = np.c_[(features - centre) / spread, np.ones(len(features))].astype(np.float32)
    weights = _photo_weights(task, targets).astype(np.float32)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        matrix = flat.reshape(len(task.classes), -1).astype(np.float32)
        logits = inputs @ matrix.T
        gradient = ((task.activate(logits) - targets) * weights[:, None]).T @ inputs + penalty * matrix
        loss = task.losses(logits, targets).astype(np.float64) @ weights + penalty * (flat @ flat) / 2
        return float(loss), gradient.ravel().astype(np.float64)

    first = np.zeros((len(task.classes), inputs.shape[1]))
    if start:
        first = np.c_[start.weight * spread, start.logits(centre[None])[0]]
    options = {"maxiter": _ITERATIONS, "ftol": 1e-4, "maxcor": 5}
    solved = minimize(loss_and_gradient, first.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(
        first.shape
    )
    weight = (solved[:, :-1] / spread).astype(np.float32)
    return Head(weight, (solved[:, -1] - weight @ centre).astype(np.float32), penalty)


def solve_heads(task: Task, features: Floats, targets: Targets) -> list[Head]:
    """One for each of the `PENALTIES`, each starting from the one before."""
    heads: list[Head] = []
    for penalty in PENALTIES:
        heads.append(solve_head(task, features, targets, penalty, heads[-1] if heads else None))
    return heads


def misfit(task: Task, logits: Floats, targets: Targets) -> float:
    """The loss on held-out photos after calibration. On few photos it ranks heads more steadily than accuracy does."""
    scale, bias = task.fit_scaling(logits.astype(np.float64), targets, 1 / (len(targets) + 2))
    return float(task.losses(logits * scale + bias, targets).mean())


def best_head(task: Task, training: tuple[Floats, Targets], valid: tuple[Floats, Targets]) -> Head:
    """With the penalty that suits the validation photos."""
    return min(solve_heads(task, *training), key=lambda head: misfit(task, head.logits(valid[0]), valid[1]))


def _photo_weights(task: Task, targets: Targets) -> Floats:
    """A fold that is held out takes much of a small class with it, which would count against that very class."""
    wanted = np.ones(len(task.classes)) if task.balance or not len(task.counts) else np.array(task.counts, float)
    of_class = wanted / wanted.sum() * targets.sum() / np.maximum(targets.sum(axis=0), 1)
    weights: Floats = np.where(targets.any(axis=1), targets @ of_class / np.maximum(targets.sum(axis=1), 1), 1.0)
    return weights
