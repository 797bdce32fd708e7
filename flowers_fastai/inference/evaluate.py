"""Scores a classifier on labelled photos."""

from collections.abc import Callable, Sequence

import numpy as np

from ..datasets.photo_set import Photo, printable
from ..support.errors import FlowersError, PhotoError, did_you_mean
from ..tasks.scores import Scores, score
from .classifier import Classifier


def evaluate_photos(
    classifier: Classifier, photos: Sequence[Photo], on_photo: Callable[[float], None] | None = None
) -> tuple[Scores, dict[str, str]]:
    """The scores, and the cause for each photo that could not be read. Labels are matched by name.

    `on_photo` is told the share that is done.
    """
    task = classifier.task
    if new := sorted({label for photo in photos for label in photo.labels} - set(task.classes)):
        raise FlowersError(
            f'The model has no class "{new[0]}" ({len(new)} labels are new to it).{did_you_mean(new[0], task.classes)}'
        )
    if not task.multi_label and (odd := next((photo for photo in photos if len(photo.labels) != 1), None)):
        raise FlowersError(f'The model gives one label a photo, and "{odd.path}" has {len(odd.labels)}.')
    rows, unreadable = [], {}
    for photo, result in classifier.stream_scores(photos):
        if isinstance(result, PhotoError):
            unreadable[printable(str(photo.path))] = str(result)
        else:
            rows.append((*result, photo.labels, printable(str(photo.path))))
        if on_photo:
            on_photo((len(rows) + len(unreadable)) / len(photos))
    if not rows:
        raise FlowersError(f'None of the {len(photos)} photos can be read, such as "{photos[0].path}".')
    probabilities, unknown, labels, paths = zip(*rows, strict=True)
    stated = np.stack(probabilities)
    answers, targets = task.decide(stated, classifier.thresholds), task.targets(labels)
    return score(task, stated, answers, np.array(unknown), targets, paths), unreadable
