"""Likely wrong labels, from a pretrained backbone's features."""

import numpy as np

from ..datasets.audit import Finding
from ..datasets.photo_set import PhotoSet, printable
from ..export.torch_classifiers import BackboneClassifier
from ..features.suspect_labels import suspect_labels, suspect_tags
from ..settings.fields import Settings
from ..support.errors import PhotoError
from ..support.terminal import tracking
from ..tasks.choosing import make_task


def wrong_labels(data: PhotoSet, settings: Settings) -> list[Finding]:
    """The photos whose look-alikes mostly carry another label, the clearest case first."""
    vectors, count = [], len(data.photos)
    with tracking({"embed": count / 100}) as tracker:
        for path, vector in BackboneClassifier(settings).embed(photo.path for photo in data.photos):
            if isinstance(vector, PhotoError):
                raise vector.about(path)
            vectors.append(vector.astype(np.float16))
            tracker.update("embed", len(vectors) / count, f"{len(vectors):,} of {count:,} photos")
    targets = make_task(data.classes, data.multi_label).targets(photo.labels for photo in data.photos)
    suspicion, suggested = (suspect_tags if data.multi_label else suspect_labels)(np.stack(vectors), targets)

    def detail(i: int) -> str:
        name, labels = data.classes[suggested[i]], data.photos[i].label or "with nothing"
        return f"labelled {labels}, {'does not look' if targets[i, suggested[i]] else 'looks'} like {name}"

    return [
        Finding("wrong_label", [printable(str(data.photos[i].path))], detail(i), float(suspicion[i]))
        for i in np.argsort(-suspicion, kind="stable").tolist()
        if suspicion[i] > 0
    ]
