"""Tells what a run is about to do, whether the disk has room for it, and what came of it."""

import math
import shlex
import shutil

from ..backbones.build import remarks_on
from ..hardware.devices import describe_device, pick_device, pick_precision
from ..report.findings import aim_of
from ..runs.folder import RunFolder
from ..runs.records import NO_TIME, TITLES
from ..support.errors import FlowersError
from ..support.terminal import duration, say
from .bench import Bench
from .budget import DEFAULT_MINUTES, Budget
from .steps import Stage
from .trainer import TEST, Trainer

_LONG_SECONDS = 15 * 60
_NEARLY_PERFECT = 0.99


def check_disk(trainer: Trainer) -> None:
    """Two copies of the model for each stage, the export, and two resume points of four copies each."""
    model = sum(tensor.nbytes for tensor in trainer.network.state_dict().values())
    stages = sum(isinstance(step, Stage) for step in trainer.plan())
    written = sum(file.stat().st_size for file in trainer.folder.manifest.files() if file.exists())
    needed = model * (2 * stages + 1 + (8 if stages > 1 else 0)) - written
    if (free := shutil.disk_usage(trainer.folder.path).free) < needed:
        raise FlowersError(
            f'The disk of "{trainer.folder.path}" has {free / 1e6:,.0f} MB free; the run needs {needed / 1e6:,.0f} MB. '
            "Make room (`flowers cache --clear` may help), or choose another place with --out."
        )


def announce_plan(trainer: Trainer, place: RunFolder) -> dict[str, float]:
    """Prints the plan of the run that will lie at `place`. Returns the expected seconds of each phase that is left."""
    settings, metrics = trainer.settings, trainer.folder.metrics
    bench, device = trainer.bench(settings), pick_device(settings.device)
    model = settings.backbone if trainer.budget else f"{settings.backbone} at {bench.preprocessing.size} px"
    precision = pick_precision(device, settings.precision, settings.accelerate)
    say(f"Model   {model}, on {describe_device(device)}, in {precision}")
    for remark in remarks_on(settings.backbone, bench.network):
        say(f"        {remark}")
    say(f"Aim     {aim_of(metrics)}")
    say(f"Run     {place.path}{' (continuing)' if metrics.stages or trainer.folder.resume_points() else ''}")
    if trainer.folder.path != place.path:
        say("        The run that is there stays until this one has finished.")
    return _announce_budget(trainer, trainer.budget) if trainer.budget else _announce_steps(trainer, bench)


def _announce_budget(trainer: Trainer, budget: Budget) -> dict[str, float]:
    minutes, step = trainer.settings.minutes, trainer.next_step()
    if not trainer.photos.folds:
        titles = ", ".join(TITLES[step.name].lower() for step in trainer.plan())
        say(f"Plan    In turn, while validation shows something to gain and there is time: {titles}.")
    limit = duration(60 * (minutes or DEFAULT_MINUTES))
    least = trainer.closing_seconds() or (budget.cost(step, 0.0) if isinstance(step, Stage) else 0.0)
    if least > budget.left:
        say(f"Time    It cannot end within {limit}: one model, its test and its export need {duration(least)} more.")
    elif minutes:
        say(f"Time    at most {limit}.")
    else:
        say(f"Time    up to {limit}, or more for thousands of test photos; --minutes sets a firm limit.")
    return {}


def _announce_steps(trainer: Trainer, bench: Bench) -> dict[str, float]:
    settings, metrics, learn = trainer.settings, trainer.folder.metrics, bench.learner()
    left = {}
    for step in trainer.plan():
        line = f"Plan    {TITLES[step.name]}: {step}"
        if isinstance(step, Stage) and step.recipe and not step.summary:
            learn.unfreeze_from(step.recipe.unfreeze_from)
            line += "; " + ", ".join(f"{count:,} {kind}" for kind, count in learn.parameter_counts().items())
        say(f"{line} (done)" if metrics.has_done(step.name) else line)
        if not metrics.has_done(step.name):
            left[step.name] = bench.estimate.seconds(step)
    left[TEST] = bench.estimate.test_and_export()
    line = f"Time    about {duration(sum(left.values()))}"
    if settings.good_enough and len(left) > 2:
        line += f", or far less if validation reaches {settings.good_enough:.1%} early"
    if sum(left.values()) > _LONG_SECONDS and settings.preset != "quick":
        line += ". For a first result much sooner, add --preset quick"
    say(f"{line}.")
    return left


def conclude(folder: RunFolder) -> None:
    """Prints the test's figures, and what to do next."""
    metrics, run = folder.metrics, shlex.quote(folder.path.as_posix())
    say()
    if metrics.test and metrics.chosen:
        say(f"Chosen: {TITLES[metrics.chosen].lower()}{', refitted' if metrics.refitted else ''}")
        say(f"Test:   {metrics.data.name}, {metrics.test}")
        if metrics.refitted and metrics.refit and metrics.refit.saw_test:
            say("        That is before the refit, which has trained on these photos.")
        for caveat in metrics.data.caveats:
            say(f"        {caveat}")
    if form := metrics.shipped_form:
        say(f"Size:   {form.megabytes:.1f} MB, with {form.method}; {form.milliseconds:.0f} ms a photo")
    if metrics.minutes and NO_TIME in metrics.skipped.values():
        outlook = (
            "would probably help" if metrics.score_of(metrics.best_stage()) < _NEARLY_PERFECT else "can add little"
        )
        say(f"More:   More time {outlook}. The same command with --minutes {math.ceil(3 * metrics.minutes)} goes on.")
    say(f"Report: {folder.report}")
    say(f"Next:   flowers predict {run} PHOTO")
    say(f"        flowers view {run}")
