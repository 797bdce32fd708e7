"""`flowers export`: restoring a run's model, rolling back to a stage, its other forms, and the hand-over."""

import zipfile
from functools import cache
from pathlib import Path

from ..datasets.photo_set import PhotoSet
from ..export.bundle import check_bundle_folder, write_bundle
from ..export.facts import write_classes
from ..export.portable import portable_model
from ..export.variants import bare_network
from ..runs.folder import RunFolder
from ..runs.locking import locked
from ..settings.ini_file import resolve_settings
from ..support.errors import FlowersError, UsageError
from ..support.terminal import say
from ..training import pickling
from .reopen import photos_of_run
from .shrinking import in_form, in_int8


def export_run(
    run: Path,
    stage: str | None = None,
    *,
    int8: bool = False,
    plain: bool = False,
    portable: bool = False,
    bundle: Path | None = None,
    data: str | None = None,
    data_dir: Path | None = None,
) -> list[Path]:
    """Returns what was asked for. `data` and `data_dir` say where the run's photos are, if they have moved."""
    folder = RunFolder(run)
    if stage and stage not in folder.metrics.models:
        raise UsageError(f'"{run}" has no stage "{stage}". It has: {", ".join(folder.metrics.models) or "none yet"}.')
    if stage and (limit := folder.metrics.max_mb) and folder.metrics.stage_of(stage) not in folder.metrics.shippable:
        fitting = ", ".join(folder.metrics.shippable)
        raise UsageError(f'The stage "{stage}" cannot fit in the run\'s {limit:g} MB. These can: {fitting}.')
    if bundle:
        check_bundle_folder(bundle)
    photos = cache(lambda: photos_of_run(folder, data, data_dir))
    with locked(folder):
        metrics = folder.metrics
        if not (published := metrics.published):
            raise FlowersError(f'"{run}" has not finished. Run its training command again.')
        if not metrics.valid:  # An export was interrupted, so model.onnx may be either model.
            _roll_back(folder, stage or published, photos())
        elif stage and stage != published:
            if not (metrics.finished or metrics.by_hand):
                raise FlowersError(f'"{run}" has not finished. Run its training command again, and then roll back.')
            _roll_back(folder, stage, photos())
        elif not folder.manifest.checksum(folder.onnx) or not folder.manifest.is_intact(folder.onnx):
            _restore(folder, published)
        _update_pickles(folder)
        content = folder.onnx.read_bytes()
        write_classes(folder, content)
        if int8:
            content = in_int8(folder, content, photos())
        forms = {}
        if plain:
            forms[folder.variant(int8=int8, plain=True)] = bare_network(content)
        if portable:
            forms[folder.variant(int8=int8, portable=True)] = portable_model(content)
        if int8 and not (forms or bundle):
            forms[folder.variant(int8=True)] = content
        for file, form in forms.items():
            folder.manifest.write(file, form)
    if bundle:
        write_bundle(bundle, content)
        return [*forms, bundle]
    return list(forms) or [folder.onnx]


def _roll_back(folder: RunFolder, name: str, photos: PhotoSet) -> None:
    from .publishing import publish  # Only some exports need torch.

    publish(folder, name, photos, resolve_settings({}))
    metrics = folder.metrics
    say(f"The run's model is now {metrics.chosen}{', refitted' if metrics.refitted else ''}.")
    if metrics.test:
        say(" ".join([f"Test: {metrics.test}.", *metrics.data.caveats]))


def _restore(folder: RunFolder, name: str) -> None:
    """The model is the same, so its figures hold and no photo is needed."""
    if not folder.onnx.exists():
        cause = "was missing"
    else:
        cause = "was damaged" if folder.manifest.checksum(folder.onnx) else "had no checksum"
    folder.manifest.write(folder.onnx, _exported(folder, name))
    folder.update()
    say(f'"{folder.onnx}" {cause}, and has been restored from the weights of {name}.')


def _exported(folder: RunFolder, name: str) -> bytes:
    from ..export.writer import Samples, to_onnx
    from .saved_models import saved_model

    content, form = to_onnx(saved_model(folder, name), Samples.drawn()), folder.metrics.shipped_form
    return in_form(content, form.method) if form else content


def _update_pickles(folder: RunFolder) -> None:
    """Older ones name modules that have moved or changed, so fastai's `load_learner` could not open them."""
    for file in map(folder.learner, folder.metrics.models):
        if folder.manifest.is_intact(file):
            try:
                if (updated := pickling.portable(saved := file.read_bytes())) != saved:
                    folder.manifest.write(file, updated)
            except zipfile.BadZipFile, ValueError:
                say(f'"{file}" is damaged, and is left as it is.')
