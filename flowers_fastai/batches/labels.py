"""Reads the task and the targets off fastai's loaders."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..support.errors import FlowersError, UsageError
from ..tasks.choosing import make_task
from ..tasks.task import Targets, Task


def task_of(dls: Any, balance: bool = False) -> Task:
    """For loaders whose last block is a CategoryBlock or a MultiCategoryBlock."""
    counts = targets_in(dls.train_ds, len(dls.vocab)).sum(axis=0).tolist()
    return make_task(dls.vocab, dls.train_ds.tls[-1][0].ndim > 0, balance, counts)


def check_validation_labels(dls: Any) -> None:
    """fastai finds a label that only validation has at the end of the first epoch."""
    if not hasattr(dls, "vocab"):
        raise UsageError("These loaders have no classes. Their last block must be CategoryBlock or MultiCategoryBlock.")
    try:
        targets_in(dls.valid_ds, len(dls.vocab))
    except KeyError as error:
        raise FlowersError(
            f"{error.args[0]}, and a validation photo has it. Give the class training photos, or split by class."
        ) from None


def targets_in(dataset: Any, classes: int) -> Targets:
    """Of every item, without opening a photo."""
    labels = [label.as_subclass(Tensor) for label in dataset.tls[-1]]
    return as_targets(torch.stack(labels), classes) if labels else np.zeros((0, classes), np.bool_)


def as_targets(labels: Tensor, classes: int) -> Targets:
    """From a batch of class numbers, or of one-hot rows."""
    values = labels.as_subclass(Tensor).cpu().numpy()
    targets: Targets = values > 0.5 if values.shape[1:] == (classes,) else values.reshape(-1, 1) == np.arange(classes)
    return targets
