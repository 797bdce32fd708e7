"""Puts a Learner's results into a run folder."""

from collections.abc import Callable

import numpy as np

from ..export.writer import to_onnx
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.records import REFIT, STAGES, RefitRecord, StageName, StageRecord
from ..support.files import write_file
from ..tasks.calibration import Calibration
from ..tasks.confusion import Confusion
from ..training.checkpoints import save_weights
from ..training.learner import TransferLearner
from ..training.outputs import Outputs, calibrate, known_features, model_outputs, score_loader


def record_stage(folder: RunFolder, stage: StageName, learn: TransferLearner) -> StageRecord:
    """metrics.json is written last: a stage that it names has all its files."""
    outputs, valid = _validate(learn)
    _save(folder, stage, learn, calibrate(learn, outputs))
    folder.write_log(stage, learn.history)
    record = StageRecord(
        valid_accuracy=valid.accuracy,
        valid_mean_class_accuracy=valid.mean_class_accuracy,
        seconds=sum(epoch.seconds for epoch in learn.history),
        epochs=len(learn.history),
        trainable=learn.parameter_counts()["trainable"],
    )
    stages = folder.metrics().stages | {stage: record}
    folder.update(stages={name: stages[name] for name in STAGES if name in stages})
    return record


def record_refit(folder: RunFolder, record: RefitRecord, learn: TransferLearner) -> bool:
    """`learn` has the refit's weights, with its stage's calibration and loaders. A refit that went wrong is dropped."""
    assert learn.calibration
    (outputs, seen), stage = _validate(learn), folder.metrics().stages[record.stage]
    if not np.isfinite(outputs.logits).all() or seen.mean_class_accuracy < stage.valid_mean_class_accuracy:
        return False
    _save(folder, REFIT, learn, learn.calibration.carried_over(known_features(learn)))
    folder.update(refit=record)
    return True


def _validate(learn: TransferLearner) -> tuple[Outputs, Confusion]:
    outputs = model_outputs(learn, learn.dls.valid)
    return outputs, Confusion.of(learn.dls.vocab, outputs.labels, outputs.logits.argmax(axis=1))


def _save(folder: RunFolder, name: str, learn: TransferLearner, calibration: Calibration) -> None:
    learn.calibration = calibration
    save_weights(learn, calibration, folder.weights(name))
    learn.export(folder.learner(name).absolute())


def publish(
    folder: RunFolder,
    stage: StageName,
    learn: TransferLearner,
    test: bool,
    on_batch: Callable[[float], None] | None = None,
    refit: TransferLearner | None = None,
) -> None:
    """Makes `learn`, which holds `stage`'s weights, the run's model; or its `refit`."""
    final, valid = refit or learn, score_loader(learn, learn.dls.valid)
    scores = score_loader(final, final.dls[2], on_batch) if test and len(final.dls.loaders) > 2 else None
    # Nothing is run on the photos after this, and the export needs the room.
    if test:
        learn.prefix_cache.tables.clear()
    content = to_onnx(final)
    # Until the last line, the figures must not pass for those of the new file.
    folder.update(finished=False, test=None)
    for int8, plain in ((True, False), (False, True), (True, True)):
        folder.variant(int8=int8, plain=plain).unlink(missing_ok=True)
    write_file(folder.onnx, content)
    folder.update(chosen=stage, refitted=refit is not None, valid=valid, test=scores)
    write_report(folder)
    folder.update(finished=test)
