"""Puts models and their figures into a run folder. Every way of training writes through here."""

from dataclasses import replace
from typing import Any

from ..datasets.photo_set import Photo, PhotoSet
from ..export.sizes import smallest_mb
from ..export.trained_model import TrainedModel, report
from ..runs.folder import RunFolder
from ..runs.logs import write_log
from ..runs.records import REFIT, STAGES, ModelRecord, RefitRecord, StageRecord
from ..settings.fields import MODEL_SHAPE
from ..tasks.arrays import Floats
from ..tasks.calibration import Calibration
from ..tasks.scores import Scores
from ..training.extractor import Extractor, head_of
from ..training.learner import TransferLearner
from ..training.outputs import KNOWN_PHOTOS, calibrate, known_positions, model_outputs


def validate(learn: TransferLearner, photos: list[Photo], known: int = KNOWN_PHOTOS) -> Scores:
    """Calibrates the Learner, and reports on its validation photos."""
    outputs = model_outputs(learn, learn.dls.valid)
    calibration = learn.model.calibration = calibrate(learn, learn.task, outputs, known)
    return report(learn.task, calibration, outputs.logits, outputs.features, photos)


def validate_on_features(learn: TransferLearner, extractor: Extractor, photos: PhotoSet, known: int) -> Scores:
    """The same from an extractor of the Learner's backbone, which may have its work on disk."""
    task, training, held_out = learn.task, photos.split("train"), photos.split("valid")
    compared = [training[i] for i in known_positions(task.targets(photo.labels for photo in training), known)]
    features, targets = extractor.features(held_out), task.targets(photo.labels for photo in held_out)
    logits = head_of(learn.model).logits(features[0])
    calibration = Calibration.fit(task, logits, targets, features, extractor.features(compared))
    learn.model.calibration = calibration
    return report(task, calibration, logits, features, held_out)


def record_stage(folder: RunFolder, stage: str, learn: TransferLearner, valid: Scores, **facts: Any) -> None:
    """Saves a calibrated Learner. metrics.json is written last: a stage that it names has all its files."""
    model = _save(folder, stage, learn)
    record = StageRecord(
        valid_accuracy=valid.accuracy,
        valid_mean_class_accuracy=valid.mean_class_accuracy,
        valid_mean_average_precision=valid.mean_average_precision,
        epochs=len(learn.history),
        trainable=learn.parameter_counts()["trainable"],
        model=ModelRecord(
            **learn.settings.model_dump(include=MODEL_SHAPE), preprocessing=model.preprocessing, licence=model.licence
        ),
        smallest_mb=smallest_mb(learn.model, len(model.task.classes), len(model.calibration.unknown.known[0])),
        valid=valid,
        history=learn.history,
        **{"seconds": sum(epoch.seconds for epoch in learn.history), **facts},
    )
    if learn.history:
        write_log(folder, stage, learn.history)
    stages = folder.metrics.stages | {stage: record}
    folder.update(stages={name: stages[name] for name in STAGES if name in stages})


def record_refit(
    folder: RunFolder, stage: str, learn: TransferLearner, known: list[Floats], photos: int, seconds: float, epochs: int
) -> None:
    """`learn` has the refit's weights, with its stage's calibration and loaders. `known` are its training features."""
    assert learn.calibration
    learn.model.calibration = replace(learn.calibration, unknown=learn.calibration.unknown.carried_over(known))
    if folder.metrics.refitted:  # model.onnx holds an earlier refit, whose figures must go with it.
        folder.update(valid=None, test=None)
    _save(folder, REFIT, learn)
    saw_test = learn.settings.refit_all
    folder.update(refit=RefitRecord(stage=stage, photos=photos, seconds=seconds, epochs=epochs, saw_test=saw_test))


def _save(folder: RunFolder, name: str, learn: TransferLearner) -> TrainedModel:
    model = TrainedModel.of(learn)
    folder.manifest.write(folder.weights(name), model.to_weights())
    folder.manifest.write(folder.learner(name), learn.to_pickle())
    return model
