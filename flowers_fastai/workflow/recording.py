"""Puts models and their figures into a run folder. Every way of training writes through here."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..datasets.photo_set import Photo, PhotoSet
from ..export.trained_model import TrainedModel
from ..export.writer import CHECKED_PHOTOS, Samples, to_onnx
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.logs import write_log
from ..runs.records import REFIT, STAGES, ModelRecord, RefitRecord, StageRecord
from ..settings.fields import MODEL_SHAPE, MachineSettings
from ..training.learner import TransferLearner
from ..training.outputs import calibrate, known_features, model_outputs
from .saved_models import saved_model


def record_stage(folder: RunFolder, stage: str, learn: TransferLearner, valid_photos: list[Photo]) -> StageRecord:
    """Calibrates the Learner and saves it. metrics.json is written last: a stage that it names has all its files."""
    outputs = model_outputs(learn, learn.dls.valid)
    learn.model.calibration = calibrate(learn, learn.task, outputs)
    model = _save(folder, stage, learn)
    valid = model.report(outputs.logits, outputs.features, valid_photos)
    record = StageRecord(
        valid_accuracy=valid.accuracy,
        valid_mean_class_accuracy=valid.mean_class_accuracy,
        valid_mean_average_precision=valid.mean_average_precision,
        seconds=sum(epoch.seconds for epoch in learn.history),
        epochs=len(learn.history),
        trainable=learn.parameter_counts()["trainable"],
        model=ModelRecord(
            **learn.settings.model_dump(include=MODEL_SHAPE), preprocessing=model.preprocessing, licence=model.licence
        ),
        valid=valid,
        history=learn.history,
    )
    write_log(folder, stage, learn.history)
    stages = folder.metrics.stages | {stage: record}
    folder.update(stages={name: stages[name] for name in STAGES if name in stages})
    return record


def record_refit(folder: RunFolder, stage: str, learn: TransferLearner, refitted: TransferLearner) -> bool:
    """Gives `learn`, which holds the stage, the weights of its refit. False if the refit went wrong, and is dropped."""
    calibration, task = learn.calibration, learn.task
    assert calibration
    learn.model.load_state_dict(refitted.model.state_dict())
    if not np.isfinite((seen := model_outputs(learn, learn.dls.valid)).logits).all():
        return False
    probabilities = calibration.probabilities(task, seen.logits)
    measures = task.measure(probabilities, task.decide(probabilities, calibration.thresholds), seen.targets)
    if getattr(measures, task.metric) < folder.metrics.score_of(stage):
        return False
    learn.model.calibration = replace(calibration, unknown=calibration.unknown.carried_over(known_features(learn)))
    _save(folder, REFIT, learn)
    seconds, epochs = sum(epoch.seconds for epoch in refitted.history), len(refitted.history)
    folder.update(refit=RefitRecord(stage=stage, photos=len(refitted.dls.train_ds), seconds=seconds, epochs=epochs))
    return True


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
    stage, model, held_out = folder.metrics.stage_of(name), saved_model(folder, name), photos.split("valid")
    record = folder.metrics.stages[stage]
    valid = record.valid or (model if name == stage else saved_model(folder, stage)).score(held_out, machine)
    scores = model.score(photos.split("test"), machine, on_batch) if test and photos.split("test") else None
    content = to_onnx(model, samples or Samples(held_out[:CHECKED_PHOTOS]))
    # Until the last line, the figures must not pass for those of the new file.
    folder.update(finished=False, test=None)
    folder.manifest.remove(folder.variants())
    folder.manifest.write(folder.onnx, content)
    backbone = record.model.backbone if record.model else folder.metrics.backbone
    folder.update(chosen=stage, refitted=name != stage, backbone=backbone, valid=valid, test=scores)
    write_report(folder, model.licence)
    folder.update(finished=test)
