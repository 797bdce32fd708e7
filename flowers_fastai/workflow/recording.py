"""Puts a Learner's results into a run folder."""

from collections.abc import Callable

from ..evaluation.confusion import Confusion
from ..export.writer import to_onnx
from ..files import write_file
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.records import STAGES, StageName, StageRecord
from ..training.checkpoints import save_weights
from ..training.learner import TransferLearner
from ..training.outputs import calibrate, model_outputs, score_loader


def record_stage(folder: RunFolder, stage: StageName, learn: TransferLearner) -> StageRecord:
    """metrics.json is written last: a stage that it names has all its files."""
    outputs = model_outputs(learn, learn.dls.valid)
    valid = Confusion.of(learn.dls.vocab, outputs.labels, outputs.logits.argmax(axis=1))
    learn.calibration = calibrate(learn, outputs)
    save_weights(learn, learn.calibration, folder.weights(stage))
    learn.export(folder.learner(stage).absolute())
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


def publish(
    folder: RunFolder,
    stage: StageName,
    learn: TransferLearner,
    test: bool,
    on_batch: Callable[[float], None] | None = None,
) -> None:
    """Makes `learn`, which holds `stage`'s weights, the run's model."""
    content, valid = to_onnx(learn), score_loader(learn, learn.dls.valid)
    scores = score_loader(learn, learn.dls[2], on_batch) if test and len(learn.dls.loaders) > 2 else None
    # Until the last line, the figures must not pass for those of the new file.
    folder.update(finished=False, test=None)
    for int8, plain in ((True, False), (False, True), (True, True)):
        folder.variant(int8=int8, plain=plain).unlink(missing_ok=True)
    write_file(folder.onnx, content)
    folder.update(chosen=stage, valid=valid, test=scores)
    write_report(folder)
    folder.update(finished=test)
