"""The workflow step by step, as the notebooks do it: save a stage, take it up again, search, finish."""

import copy
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from fastai.data.core import DataLoaders

from ..backbones.catalogue import find_backbone
from ..batches.loaders import adapt_loaders, photos_of
from ..datasets.photo_set import PhotoSet
from ..export.writer import Samples
from ..inference.run import Run
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.locking import locked
from ..runs.logs import read_logs
from ..runs.opening import OpenRun, begin, check_same_photos, holds_work
from ..runs.records import BY_HAND_STAGES, SearchRecord
from ..searching.objectives import fingerprint
from ..searching.studies import Objective, SharedStudy
from ..searching.trials import run_trial, study_identity
from ..settings.fields import MODEL_SHAPE, MachineSettings, Settings
from ..support.errors import UsageError
from ..training.learner import TransferLearner
from ..training.transfer import transfer_learner
from .publishing import publish
from .recording import record_stage, validate
from .saved_models import load_weights, shape_of


def save_stage(learn: TransferLearner, run: str | Path, stage: str) -> Run:
    """Calibrates a Learner from `transfer_learner`, saves it as a stage of a run, and exports the best stage so far.

    `stage` is "feature_extract", "finetuned" or "best_optuna".
    """
    if stage not in BY_HAND_STAGES:
        raise UsageError(f'There is no stage "{stage}". Stages are {", ".join(BY_HAND_STAGES)}.')
    if not isinstance(learn, TransferLearner):
        raise UsageError("save_stage needs a Learner from transfer_learner. ExportOnnx exports any other.")
    photos = photos_of(learn.dls)
    with _opened(run, learn.settings, photos) as folder:
        if stage == folder.metrics.chosen:  # Its figures are about to be another model's.
            folder.update(finished=False, test=None)
        record_stage(folder, stage, learn, validate(learn, photos.split("valid")))
        if (best := folder.metrics.best_stage()) == stage or best != folder.metrics.chosen:
            samples = Samples.of(learn.dls.valid) if best == stage else None
            publish(folder, best, photos, learn.settings, test=False, samples=samples)
        else:
            write_report(folder, find_backbone(folder.metrics.backbone).licence)
    return Run(run)


def load_stage(dls: DataLoaders, run: str | Path, stage: str, *, views: int = 0, **settings: Any) -> TransferLearner:
    """A new Learner with a saved stage's weights, frozen but for the head. It takes what `transfer_learner` takes."""
    folder = RunFolder(run)
    if not has_stage(run, stage):
        raise UsageError(f'"{run}" has no stage "{stage}".')
    if folder.metrics.classes != [str(name) for name in dls.vocab]:
        raise UsageError(f'"{run}" was trained on other classes than these loaders have.')
    shape = shape_of(folder, stage).model_dump(include=MODEL_SHAPE)
    learn = transfer_learner(dls, views=views, **{**shape, **settings, "weights": "random"})
    load_weights(learn.model, folder, stage)
    learn.history = list(read_logs(folder)[0].get(stage, []))
    return learn


def has_stage(run: str | Path, stage: str) -> bool:
    """Whether the folder is a run in which that stage has been saved."""
    folder = RunFolder(run)
    return folder.exists() and stage in folder.metrics.stages


def finish_run(dls: DataLoaders, run: str | Path) -> Run:
    """Scores the stage that validation prefers on the loaders' test split, and writes the report."""
    folder, photos = RunFolder(run), photos_of(dls)
    if not folder.metrics.stages:
        raise UsageError(f'"{run}" has no stage yet. Save one with save_stage.')
    with locked(folder):
        check_same_photos(folder, photos)
        publish(folder, folder.metrics.best_model(), photos, getattr(dls, "settings", None) or MachineSettings())
    return Run(run)


def search(
    dls: DataLoaders,
    trials: int = 20,
    *,
    objective: Objective | None = None,
    run: str | Path | None = None,
    **settings: Any,
) -> optuna.Study:
    """A seeded, pruned Optuna search that maximises `objective`: by default, a short fit of `transfer_learner`.

    The study is kept in `run`, where the same call continues it; without `run`, in a new file under exports/studies.
    Another objective or other settings begin another study beside the old one.
    """
    settings, code = {**settings, "views": settings.get("views", 0), "search_head": "fresh"}, None
    if objective:
        (dls, chosen), code, metric = adapt_loaders(dls, settings), fingerprint(objective), None
    else:
        start = transfer_learner(dls, **settings)
        dls, chosen, metric = start.dls, start.settings, start.task.metric
        start.prefix_cache.also_keep = set()

        def objective(trial: optuna.Trial) -> float:
            return run_trial(trial, TransferLearner(dls, copy.deepcopy(start.model), chosen), None, [])

    photos = photos_of(dls)
    identity = study_identity(chosen, photos) | {"objective": code, "batch_size": chosen.batch_size}

    def work(file: Path) -> tuple[optuna.Study, SearchRecord]:
        name = f"search-{zlib.crc32(repr(sorted(identity.items())).encode()):08x}"
        shared = SharedStudy(file, name, identity, chosen.seed)
        return shared.study, shared.work(objective, trials, "local", metric)

    if run is None:
        return work(chosen.exports_dir / "studies" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.db")[0]
    with _opened(run, chosen, photos) as folder:
        study, found = work(folder.claim_study())
        folder.update(search=found)
    return study


@contextmanager
def _opened(run: str | Path, settings: Settings, photos: PhotoSet) -> Iterator[RunFolder]:
    with locked(folder := RunFolder(run)):
        if not holds_work(folder):
            begin(OpenRun(folder, settings, photos), by_hand=True)
        elif not folder.metrics.by_hand:
            raise UsageError(f'"{folder.path}" was made by train_all, and is not overwritten. Choose another folder.')
        elif folder.metrics.data.fingerprint != photos.fingerprint():
            raise UsageError(f'"{folder.path}" holds a run on other photos. Choose another folder, or delete this one.')
        yield folder
