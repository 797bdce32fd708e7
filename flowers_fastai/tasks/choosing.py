"""Which task a set of classes is."""

from collections.abc import Iterable, Sequence

from .one_label import OneLabel
from .several_labels import SeveralLabels
from .task import Task


def make_task(classes: Iterable[object], multi_label: bool, balance: bool = False, counts: Sequence[int] = ()) -> Task:
    """`classes` are in the order of the model's outputs."""
    return (SeveralLabels if multi_label else OneLabel)([str(name) for name in classes], balance, counts)
