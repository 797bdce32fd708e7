"""The workflow step by step, as the notebooks do it: save a stage, take it up again, search, finish."""

import copy
import inspect
import time
import uuid
import zlib
from pathlib import Path
from typing import Any

import optuna
from fastai.data.core import DataLoaders

from ..backbones.catalogue import preprocessing_for
from ..batches.loaders import adapt_loaders, photos_of
from ..inference.loading import Run
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.records import STAGES, StageName
from ..searching.studies import Objective, SharedStudy, summarise_study
from ..searching.trials import run_trial, study_identity
from ..settings.fields import MODEL_SHAPE, Settings
from ..support.errors import UsageError
from ..training.checkpoints import load_weights
from ..training.learner import TransferLearner, transfer_learner
from .recording import publish, record_stage


def save_stage(learn: TransferLearner, run: str | Path, stage: StageName) -> Run:
    """Saves a Learner from `transfer_learner` as a stage of a run, and exports the best stage so far."""
    if stage not in STAGES:
        raise UsageError(f'There is no stage "{stage}". Stages are {", ".join(STAGES)}.')
    if not isinstance(learn, TransferLearner):
        raise UsageError("save_stage needs a Learner from transfer_learner. ExportOnnx exports any other.")
    folder = RunFolder(run)
    with folder.locked():
        _open(folder, learn.dls, learn.settings)
        record_stage(folder, stage, learn)
        metrics = folder.metrics()
        if (best := metrics.best_stage()) == stage or best != metrics.chosen:
            publish(folder, best, learn if best == stage else load_stage(learn.dls, run, best), test=False)
        else:
            write_report(folder)
    return Run(run)


def load_stage(
    dls: DataLoaders, run: str | Path, stage: StageName, *, views: int = 0, **settings: Any
) -> TransferLearner:
    """A new Learner with a saved stage's weights, frozen but for the head."""
    folder = RunFolder(run)
    if not has_stage(run, stage):
        raise UsageError(f'"{run}" has no stage "{stage}".')
    if folder.metrics().classes != [str(name) for name in dls.vocab]:
        raise UsageError(f'"{run}" was trained on other classes than these loaders have.')
    saved = folder.settings().model_dump(include=MODEL_SHAPE)
    learn = transfer_learner(dls, views=views, **{**saved, **settings, "weights": "random"})
    load_weights(learn, folder.weights(stage))
    learn.history = folder.logs().get(stage, [])
    return learn


def has_stage(run: str | Path, stage: StageName) -> bool:
    folder = RunFolder(run)
    return folder.exists() and stage in folder.metrics().stages


def finish_run(dls: DataLoaders, run: str | Path) -> Run:
    """Scores the stage that validation prefers on the test split, and writes the report."""
    folder = RunFolder(run)
    if not folder.metrics().stages:
        raise UsageError(f'"{run}" has no stage yet. Save one with save_stage.')
    with folder.locked():
        folder.check_same(None, photos_of(dls))
        best = folder.metrics().best_stage()
        publish(folder, best, load_stage(dls, run, best), test=True)
    return Run(run)


def search(
    dls: DataLoaders,
    trials: int = 20,
    *,
    objective: Objective | None = None,
    run: str | Path | None = None,
    **settings: Any,
) -> optuna.Study:
    """A seeded, pruned Optuna search around `fit_one_cycle`, maximising `objective`.

    The study is kept in `run`, where the same call continues it; without `run`, in a new file under exports/studies.
    """
    dls, chosen = adapt_loaders(dls, {"views": 0, **settings, "search_head": "fresh"})
    identity = study_identity(chosen, photos_of(dls)) | {"objective": _code_of(objective) if objective else None}
    if not objective:
        network = transfer_learner(dls, **{**settings, "views": 0}).model

        def objective(trial: optuna.Trial) -> float:
            return run_trial(trial, TransferLearner(dls, copy.deepcopy(network), chosen), None, [])

    def work(file: Path) -> optuna.Study:
        # Another objective or other settings begin another study beside the old one.
        shared = SharedStudy(file, f"search-{zlib.crc32(repr(identity).encode()):08x}", identity, chosen.seed)
        shared.work(objective, trials, worker="local")
        return shared.study

    if run is None:
        study = work(chosen.exports_dir / "studies" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.db")
        summarise_study(study)  # Raises if every trial failed.
        return study
    folder = RunFolder(run)
    with folder.locked():
        _open(folder, dls, chosen)
        study = work(folder.study)
        folder.update(search=summarise_study(study))
    return study


def _open(folder: RunFolder, dls: DataLoaders, settings: Settings) -> None:
    photos = photos_of(dls)
    if not folder.exists():
        folder.create(settings, photos, by_hand=True)
    elif not folder.metrics().by_hand:
        raise UsageError(f'"{folder.path}" was made by train_all, and is not overwritten. Choose another folder.')
    elif folder.metrics().data.fingerprint != photos.fingerprint():
        raise UsageError(f'"{folder.path}" holds a run on other photos. Choose another folder, or delete this one.')
    elif (
        preprocessing_for(folder.settings()) != preprocessing_for(settings)
        or folder.metrics().backbone != settings.backbone
    ):
        raise UsageError(f'"{folder.path}" holds a run of another backbone or image size. Choose another folder.')


def _code_of(objective: Objective) -> str:
    """Changes with the function's source and with the plain values that it reads."""
    try:
        scope = inspect.getclosurevars(objective)
        values = {k: v for k, v in {**scope.globals, **scope.nonlocals}.items() if isinstance(v, int | float | str)}
        return f"{zlib.crc32((inspect.getsource(objective) + repr(sorted(values.items()))).encode()):08x}"
    except (OSError, TypeError):
        return uuid.uuid4().hex  # It cannot be told from any other, so it continues no study.
