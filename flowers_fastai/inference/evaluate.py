"""Scores a classifier on labelled photos."""

from collections.abc import Sequence

import numpy as np

from ..datasets.photo_set import Photo, printable
from ..support.errors import FlowersError, PhotoError, did_you_mean
from ..tasks.confusion import Confusion
from ..tasks.scores import Scores, score
from .classifier import Classifier


def evaluate_photos(classifier: Classifier, photos: Sequence[Photo]) -> tuple[Scores, dict[str, str]]:
    """The scores, and the cause for each photo that could not be read. Labels are matched by name."""
    numbers = {name: number for number, name in enumerate(classifier.classes)}
    if strangers := sorted({photo.label for photo in photos} - set(numbers)):
        raise FlowersError(
            f'The model has no class "{strangers[0]}" ({len(strangers)} labels are new to it).'
            f"{did_you_mean(strangers[0], numbers)}"
        )
    rows, unreadable = [], {}
    for photo, (_, answer) in zip(photos, classifier.stream((photo.path for photo in photos), top=1), strict=True):
        path = printable(str(photo.path))
        if isinstance(answer, PhotoError):
            unreadable[path] = str(answer)
        else:
            rows.append((numbers[photo.label], numbers[answer.label], answer.probabilities[0], answer.unknown, path))
    if not rows:
        raise FlowersError(f'None of the {len(photos)} photos can be read, such as "{photos[0].path}".')
    true, predicted, confidence, unknown, paths = zip(*rows, strict=True)
    confusion = Confusion.of(classifier.classes, true, predicted)
    return score(confusion, np.array(confidence), np.array(unknown), paths), unreadable
