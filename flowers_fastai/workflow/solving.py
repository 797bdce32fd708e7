"""Stages whose head is solved directly on frozen features, with no epochs."""

import time
from collections.abc import Sequence

import numpy as np

from ..datasets.photo_set import printable
from ..export.trained_model import report
from ..features.cross_validation import cross_validate
from ..features.heads import best_head, solve_head
from ..runs.folder import RunFolder
from ..tasks.arrays import Floats
from ..tasks.calibration import Calibration
from ..tasks.scores import score
from ..training.extractor import Progress, give_head
from ..training.outputs import known_positions
from .bench import Bench
from .recording import record_refit, record_stage
from .saved_models import load_weights
from .steps import Stage

_NO_TUNING_FOLLOWS = 0.98


def solve_stage(folder: RunFolder, stage: Stage, bench: Bench, on_batch: Progress) -> None:
    """Validation chooses the penalty. A refit solves again with that penalty, on the validation photos too."""
    began, learn = time.monotonic(), bench.learner()
    extractor = bench.token_extractor if stage.by_tokens else bench.extractor
    task, training, held_out = learn.task, bench.photos.split("train"), bench.photos.split("valid")
    features, targets = (
        extractor.features(training + held_out, on_batch),
        task.targets(p.labels for p in training + held_out),
    )
    train, valid = slice(len(training)), slice(len(training), None)
    head = best_head(task, (features[0][train], targets[train]), (features[0][valid], targets[valid]))
    if stage.repeats:
        load_weights(learn.model, folder, stage.repeats)
        known, rows = _rows(features, known_positions(targets[train], stage.known_photos)), features[0]
        if stage.settings.refit_all:
            tested = bench.photos.split("test")
            rows = np.r_[rows, extractor.features(tested, on_batch)[0]]
            targets = np.r_[targets, task.targets(photo.labels for photo in tested)]
        give_head(learn.model, solve_head(task, rows, targets, head.penalty, head))
        record_refit(folder, stage.repeats, learn, known, len(targets), time.monotonic() - began, epochs=0)
        return
    give_head(learn.model, head)
    logits = head.logits(features[0][valid])
    known = _rows(features, known_positions(targets[train], stage.known_photos))
    calibration = learn.model.calibration = Calibration.fit(task, logits, targets[valid], _rows(features, valid), known)

    def score_of(rows: Floats) -> float:
        return task.score_of(calibration.probabilities(task, head.logits(rows)), targets[valid], calibration.thresholds)

    mirrored = None
    if stage.tries_mirror and score_of(features[0][valid]) < _NO_TUNING_FOLLOWS:
        mirrored = score_of(bench.extractor.features(held_out, mirrored=True)[0])
    scores = report(task, calibration, logits, _rows(features, valid), held_out)
    record_stage(
        folder, stage.name, learn, scores, seconds=time.monotonic() - began, summary=str(stage), mirrored=mirrored
    )


def cross_validate_stage(folder: RunFolder, stage: Stage, benches: Sequence[Bench], on_batch: Progress) -> None:
    """The stage's figures are those of the nested cross-validation, and its model is fitted to every photo."""
    began, photos, folds = time.monotonic(), benches[0].photos.photos, np.array(benches[0].photos.folds)
    candidates = [bench.extractor.features(photos, on_batch) for bench in benches]
    task = (learn := benches[0].learner()).task
    targets = task.targets(photo.labels for photo in photos)
    found = cross_validate(task, [features[0] for features in candidates], targets, folds)
    if found.candidate:
        learn = benches[found.candidate].learner()
    give_head(learn.model, found.head)
    features = candidates[found.candidate]
    calibration = learn.model.calibration = Calibration.fit(task, found.logits, targets, features, features, folds)
    unknown, paths = (
        calibration.unknown.flags(found.probabilities, features, folds),
        [printable(str(p.path)) for p in photos],
    )
    scores = score(task, found.probabilities, found.answers, unknown, targets, paths)
    scores.folds = len(set(folds))
    choice = f"; it chose {'the whole photo' if found.candidate else 'the centre'}" if stage.rivals else ""
    record_stage(folder, stage.name, learn, scores, seconds=time.monotonic() - began, summary=f"{stage}{choice}")


def _rows(depths: list[Floats], rows: slice | list[int]) -> list[Floats]:
    return [depth[rows] for depth in depths]
