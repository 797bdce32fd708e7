"""Likely wrong labels, from a pretrained backbone's features."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.audit import Finding
from ..datasets.photo_set import PhotoSet, natural_order, printable
from ..features.suspect_labels import LIKELY_WRONG, suspect_labels
from ..settings.fields import Settings
from ..tasks.choosing import make_task
from ..tasks.task import Task
from .gallery import Gallery, Seen

Labelled = Mapping[Path, tuple[str, ...]]


class Suspect(NamedTuple):
    """A photo whose labels may be wrong."""

    path: Path
    labels: tuple[str, ...]
    suggestion: tuple[str, ...]
    chance: float
    """That the labels are wrong."""

    @property
    def detail(self) -> str:
        """Such as "labelled rose, looks like tulip"."""
        given = f"labelled {'; '.join(self.labels) or 'with nothing'}"
        if added := set(self.suggestion) - set(self.labels):
            return f"{given}, looks like {added.pop()}"
        return f"{given}, does not look like {(set(self.labels) - set(self.suggestion)).pop()}"


def task_of(labelled: Labelled) -> Task | None:
    """None until the labels tell some photos from others."""
    classes = sorted({label for labels in labelled.values() for label in labels}, key=natural_order)
    if len(set(map(frozenset, labelled.values()))) < 2:
        return None
    return make_task(classes, any(len(labels) != 1 for labels in labelled.values()))


def find_suspects(seen: Seen, labelled: Labelled, at_least: float = LIKELY_WRONG) -> list[Suspect]:
    """The photos whose labels are wrong with at least that chance, the likeliest first."""
    labelled = {path: labels for path, labels in labelled.items() if path in seen.rows}
    if not (task := task_of(labelled)):
        return []
    paths = list(labelled)
    chances, suggested = suspect_labels(task, seen.of(paths), task.targets(labelled.values()))
    return [
        Suspect(paths[i], labelled[paths[i]], task.names(suggested[i]), float(chances[i]))
        for i in np.argsort(-chances, kind="stable").tolist()
        if chances[i] >= at_least
    ]


def wrong_labels(data: PhotoSet, settings: Settings) -> list[Finding]:
    """The audit's findings. The list stops where a label is about as likely to be right."""
    labelled = {photo.path: photo.labels for photo in data.photos}
    suspects = find_suspects(Gallery(list(labelled), settings).read(labelled), labelled)
    return [Finding("wrong_label", [printable(str(found.path))], found.detail, found.chance) for found in suspects]
