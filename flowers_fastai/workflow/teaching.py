"""Gets a student ready: its photos, and its teacher's answers to them."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..datasets.photo_set import Photo, PhotoSet
from ..datasets.seen import SeenPhotos
from ..photos.pixel_store import PixelStore
from ..runs.folder import RunFolder
from ..training.distillation import Distil, best_linear_start, soft_targets
from ..training.extractor import Extractor, Progress, head_of
from ..training.tokens import TokenExtractor
from .saved_models import saved_model
from .steps import Stage

_START_PHOTOS = 2048
_SOUND_TEACHER = 0.9
_FEATURE_WEIGHT, _WEAK_FEATURE_WEIGHT = 10.0, 1.0


def lesson(
    folder: RunFolder, stage: Stage, student: Extractor, photos: PhotoSet, on_batch: Progress
) -> tuple[PhotoSet, Distil]:
    """`photos` with the unlabelled ones for training too, and the callback that teaches them.

    The teacher sees each photo once, as validation would. The student sees other crops in each epoch.
    """
    assert stage.teacher
    labelled, store = photos.split("train"), PixelStore(stage.settings.cache_gb)
    if unlabelled := [Photo(path, (), "train") for path in photos.unlabelled[: stage.unlabelled]]:
        # So that no later test takes them for new photos.
        seen = SeenPhotos.of(replace(photos, photos=unlabelled), store, folder.seen_photos(store))
        folder.manifest.write(folder.seen_file, seen.to_bytes())
    teacher = saved_model(folder, stage.teacher.name)
    task, calibration = teacher.task, teacher.calibration
    kind = TokenExtractor if stage.teacher.by_tokens and stage.teacher.recipe else partial(Extractor, stored=True)
    extractor = kind(teacher.network, teacher.preprocessing, stage.settings)  # type: ignore[arg-type]
    features = extractor.features(labelled + unlabelled, on_batch)[0]
    logits = head_of(teacher.network).logits(features)  # type: ignore[arg-type]
    answers = task.decide(calibration.probabilities(task, logits), calibration.thresholds)[len(labelled) :]
    # A loader wants a label for each photo. The loss reads only the soft targets.
    training = labelled + [replace(p, labels=task.names(row)) for p, row in zip(unlabelled, answers, strict=True)]
    calibrated, sample = (
        logits * calibration.scale + calibration.bias,
        slice(None, len(labelled), len(labelled) // _START_PHOTOS + 1),
    )
    start = best_linear_start(student.features(labelled[sample])[0], calibrated[sample], features[sample])
    targets = soft_targets(
        task,
        calibrated,
        task.targets(photo.labels for photo in training),
        np.arange(len(training)) < len(labelled),
    )
    # Features that do not tell the classes apart would hold the student back, which can learn better ones itself.
    weight = _FEATURE_WEIGHT if folder.metrics.score_of(stage.teacher.name) >= _SOUND_TEACHER else _WEAK_FEATURE_WEIGHT
    return replace(photos, photos=training + photos.split("valid")), Distil(targets, features, start, weight)
