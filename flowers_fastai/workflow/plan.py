"""What a run is about to do, whether the disk has room for it, and what came of it."""

import shlex
import shutil
from statistics import fmean

from ..backbones.catalogue import preprocessing_for
from ..datasets.photo_set import SPLITS, PhotoSet
from ..hardware.devices import describe_device
from ..runs.folder import RunFolder
from ..runs.records import REFIT, STAGE_TITLES
from ..support.errors import FlowersError
from ..support.files import size_of
from ..support.terminal import duration, say
from ..support.wording import counted
from ..training.learner import unsplittable_note
from ..training.recipes import from_trial
from .trainer import Trainer

_LONG_SECONDS = 15 * 60
_UNPRUNED_SHARE = 0.6
_EXPORT_SECONDS = 10
_LISTED = 20


def describe_data(photos: PhotoSet) -> None:
    counts = ", ".join(f"{len(photos.split(split)):,} {split}" for split in SPLITS)
    say(f"Data    {photos.name}: {len(photos.classes):,} classes; {counts} photos")
    for path, cause in list(photos.unreadable.items())[:_LISTED]:
        say(f'        Left out "{path}": {cause}')
    if len(photos.unreadable) > _LISTED:
        say(f"        and {len(photos.unreadable) - _LISTED} more, which metrics.json lists.")
    for note in photos.notes:
        say(f"        {note}")


def check_disk(trainer: Trainer) -> None:
    """Two copies of the model for each stage, the export, and two resume points of four copies each."""
    model = sum(tensor.nbytes for tensor in trainer.network.state_dict().values())
    stages = len(trainer.recipes) + bool(trainer.settings.trials) + trainer.settings.refit
    path = trainer.folder.path.absolute()
    needed = model * (2 * stages + 1 + 8 * (stages > 1)) - (size_of(path) if path.exists() else 0)
    free = shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
    if free < needed:
        raise FlowersError(
            f'The disk of "{trainer.folder.path}" has {free / 1e6:,.0f} MB free; the run needs {needed / 1e6:,.0f} MB. '
            "Make room (`flowers cache --clear` may help), or choose another place with --out."
        )


def announce(trainer: Trainer) -> dict[str, float]:
    """Prints the plan, and returns the expected seconds of each phase that is left."""
    settings, learn, metrics = trainer.settings, trainer.learner(), trainer.folder.metrics()
    size = preprocessing_for(settings).size
    timing, expected = trainer.timing, dict[str, float]()
    begun = trainer.folder.logs()
    say(f"Model   {settings.backbone} at {size} px, on {describe_device(trainer.dls.device)}, in {learn.precision}")
    if not learn.model.can_split:
        say(f"        {unsplittable_note(settings.backbone)}")
    say(f"Run     {trainer.folder.path}{' (continuing)' if begun else ''}")
    for stage, recipe in trainer.recipes.items():
        learn.unfreeze_from(recipe.unfreeze_from)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in learn.parameter_counts().items())
        say(f"Plan    {STAGE_TITLES[stage]}: {recipe}; {counts}{' (done)' if stage in metrics.stages else ''}")
        expected[stage] = timing.fit(recipe)
    expected["feature_extract"] += timing.whole_model(min(2048, len(trainer.dls.train_ds)))
    if settings.trials:
        trials = f"{counted(settings.trials, 'trial')} of {counted(settings.trial_epochs, 'epoch')}"
        say(f"Plan    Search: {trials}, then {counted(settings.retrain_epochs, 'epoch')} with the best")
        expected |= {"search": search_seconds(trainer), "best_optuna": _typical_fit(trainer, retrain=True)}
    if settings.refit and not metrics.refit:
        photos = len(trainer.dls.train_ds), len(trainer.dls.valid_ds)
        say(f"Plan    Refit: the winning stage again, on {sum(photos):,} photos")
        expected[REFIT] = list(expected.values())[-1] * sum(photos) / photos[0]
    expected["test"] = _EXPORT_SECONDS + timing.whole_model(len(trainer.photos.split("test")))
    left = {phase: seconds for phase, seconds in expected.items() if phase not in metrics.stages}
    if metrics.search:
        left.pop("search", None)
    total = sum(left.values())
    may_skip = settings.good_enough and left.keys() & {"finetuned", "best_optuna"}
    unless = f", or far less if validation reaches {settings.good_enough:.1%} early" if may_skip else ""
    is_long = total > _LONG_SECONDS and settings.preset != "quick"
    say(f"Time    about {duration(total)}{unless}.{' For a first result much sooner, add --preset quick.' * is_long}")
    return left


def search_seconds(trainer: Trainer) -> float:
    return trainer.settings.trials * _UNPRUNED_SHARE * _typical_fit(trainer, retrain=False)


def _typical_fit(trainer: Trainer, retrain: bool) -> float:
    choices = [{"lr_fc": 0, "lr_backbone": 0, "dropout": 0, "unfreeze_from": group} for group in ("layer3", "layer4")]
    return fmean(trainer.timing.fit(from_trial(trainer.settings, params, retrain)) for params in choices)


def conclude(folder: RunFolder) -> None:
    metrics = folder.metrics()
    if metrics.test and metrics.chosen:
        say(f"\nChosen: {STAGE_TITLES[metrics.chosen].lower()}{', refitted' * metrics.refitted}")
        say(f"Test:   {metrics.data.name}, {metrics.test}")
    run = shlex.quote(folder.path.as_posix())
    say(f"Report: {folder.report}\nNext:   flowers predict {run} PHOTO\n        flowers view {run}")
