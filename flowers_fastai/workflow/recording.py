"""Puts models and their figures into a run folder. Every way of training writes through here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..datasets.photo_set import Photo, PhotoSet
from ..export.trained_model import TrainedModel, report
from ..export.writer import CHECKED_PHOTOS, Samples, to_onnx
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.logs import write_log
from ..runs.records import REFIT, STAGES, ModelRecord, RefitRecord, StageRecord
from ..settings.fields import MODEL_SHAPE, MachineSettings
from ..tasks.arrays import Floats
from ..tasks.scores import Scores
from ..training.learner import TransferLearner
from ..training.outputs import KNOWN_PHOTOS, calibrate, model_outputs
from .saved_models import saved_model


def validate(learn: TransferLearner, photos: list[Photo], known: int = KNOWN_PHOTOS) -> Scores:
    """Calibrates the Learner, and reports on its validation photos."""
    outputs = model_outputs(learn, learn.dls.valid)
    calibration = learn.model.calibration = calibrate(learn, learn.task, outputs, known)
    return report(learn.task, calibration, outputs.logits, outputs.features, photos)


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
    folder.update(refit=RefitRecord(stage=stage, photos=photos, seconds=seconds, epochs=epochs))


def _save(folder: RunFolder, name: str, learn: TransferLearner) -> TrainedModel:
    model = TrainedModel.of(learn)
    folder.manifest.write(folder.weights(name), model.to_weights())
    folder.manifest.write(folder.learner(name), learn.to_pickle())
    return model


def publish(
    folder: RunFolder,
    name: str,
    photos: PhotoSet,
    machine: MachineSettings,
    *,
    test: bool = True,
    samples: Samples | None = None,
    on_batch: Callable[[float], None] | None = None,
) -> None:
    """Makes a saved stage, or the refit, the run's model. With `test`, it is scored and the run is finished."""
    metrics = folder.metrics
    stage, model, held_out = metrics.stage_of(name), saved_model(folder, name), photos.split("valid")
    record = metrics.stages[stage]
    valid = record.valid or (model if name == stage else saved_model(folder, stage)).score(held_out, machine)
    scores = valid if valid.folds else None
    if test and photos.split("test"):
        scores = model.score(photos.split("test"), machine, on_batch, stored=not record.epochs)
    # A stage that is saved by hand may be saved again with other weights.
    is_exported = (
        name == metrics.published and metrics.valid and not metrics.by_hand and folder.manifest.checksum(folder.onnx)
    )
    if not (is_exported and folder.manifest.is_intact(folder.onnx)):
        content = to_onnx(model, samples or Samples((held_out or photos.photos)[:CHECKED_PHOTOS]))
        # Until the last lines, no figure may pass for that of the new file.
        folder.update(finished=False, test=None, valid=None)
        folder.manifest.remove(folder.variants())
        folder.manifest.write(folder.onnx, content)
    backbone = record.model.backbone if record.model else folder.metrics.backbone
    folder.update(chosen=stage, refitted=name != stage, backbone=backbone, valid=valid, test=scores)
    write_report(folder, model.licence)
    folder.update(finished=test)
