"""Tells what a run is about to do, whether the disk has room for it, and what came of it."""

import shlex
import shutil

from ..backbones.build import remarks_on
from ..backbones.catalogue import preprocessing_for
from ..hardware.devices import describe_device
from ..report.findings import aim_of
from ..runs.folder import RunFolder
from ..runs.records import TITLES
from ..support.errors import FlowersError
from ..support.terminal import duration, say
from .plan import Stage
from .trainer import TEST, Trainer

_LONG_SECONDS = 15 * 60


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
    settings, learn, metrics = trainer.settings, trainer.learner(), trainer.folder.metrics
    device, size = describe_device(trainer.dls.device), preprocessing_for(settings).size
    say(f"Model   {settings.backbone} at {size} px, on {device}, in {learn.precision}")
    for remark in remarks_on(settings.backbone, learn.model):
        say(f"        {remark}")
    say(f"Aim     {aim_of(metrics)}")
    say(f"Run     {place.path}{' (continuing)' if metrics.stages or trainer.folder.resume_points() else ''}")
    if trainer.folder.path != place.path:
        say("        The run that is there stays until this one has finished.")
    left = {}
    for step in trainer.plan():
        line = f"Plan    {TITLES[step.name]}: {step}"
        if isinstance(step, Stage) and not step.summary:
            learn.unfreeze_from(step.recipe.unfreeze_from)
            line += "; " + ", ".join(f"{count:,} {kind}" for kind, count in learn.parameter_counts().items())
        say(f"{line} (done)" if metrics.has_done(step.name) else line)
        if not metrics.has_done(step.name):
            left[step.name] = trainer.estimate.seconds(step)
    left[TEST] = trainer.estimate.test_and_export()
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
        if metrics.data.caveat:
            say(f"        {metrics.data.caveat}")
    say(f"Report: {folder.report}")
    say(f"Next:   flowers predict {run} PHOTO")
    say(f"        flowers view {run}")
