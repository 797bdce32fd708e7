"""Spreads a slice of learning rates over the groups that train."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from torch import Tensor


def spread(lr: Any, groups: Sequence[Sequence[Tensor]]) -> Any:
    """For a slice with both ends, a rate for each group. Anything else is left to fastai."""
    if not (isinstance(lr, slice) and lr.start):
        return lr
    # fastai spreads a slice over frozen groups too, which would give layer3 4.6e-5.
    moving = [i for i, group in enumerate(groups) if any(weight.requires_grad for weight in group)]
    rates = dict(zip(reversed(moving), np.geomspace(lr.stop, lr.start, len(moving)), strict=True))
    return [float(f"{rates.get(i, lr.start):.12g}") for i in range(len(groups))]


def spreading(fit: Callable[..., None], parameter: str) -> Callable[..., None]:
    """One of fastai's fit methods, with the rate in `parameter` passed through the Learner's `rates`."""
    signature = inspect.signature(fit)

    @wraps(fit)
    def spread_and_fit(learn: Any, *arguments: Any, **options: Any) -> None:
        call = signature.bind(learn, *arguments, **options)
        given = call.arguments.get(parameter)
        call.arguments[parameter] = learn.rates(learn.lr if given is None else given)
        fit(*call.args, **call.kwargs)

    return spread_and_fit
