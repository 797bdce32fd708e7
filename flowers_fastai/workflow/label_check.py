"""Likely wrong labels, from a pretrained backbone's features."""

import numpy as np

from ..datasets.audit import Finding
from ..datasets.photo_set import PhotoSet, printable
from ..export.torch_classifiers import BackboneClassifier
from ..features.suspect_labels import suspect_labels
from ..settings.fields import Settings
from ..support.errors import PhotoError
from ..support.terminal import tracking


def wrong_labels(data: PhotoSet, settings: Settings) -> list[Finding]:
    """The photos whose look-alikes mostly carry another label, the clearest case first."""
    vectors, count = [], len(data.photos)
    with tracking({"embed": count / 100}) as tracker:
        for path, vector in BackboneClassifier(settings).embed(photo.path for photo in data.photos):
            if isinstance(vector, PhotoError):
                raise vector.about(path)
            vectors.append(vector.astype(np.float16))
            tracker.update("embed", len(vectors) / count, f"{len(vectors):,} of {count:,} photos")
    numbers = {name: number for number, name in enumerate(data.classes)}
    suspicion, suggested = suspect_labels(np.stack(vectors), np.array([numbers[photo.label] for photo in data.photos]))
    return [
        Finding(
            "wrong_label",
            [printable(str(data.photos[i].path))],
            f"labelled {data.photos[i].label}, looks like {data.classes[suggested[i]]}",
            float(suspicion[i]),
        )
        for i in np.argsort(-suspicion, kind="stable")
        if suspicion[i] > 0
    ]
