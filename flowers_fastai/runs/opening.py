"""Decides whether a training command begins a run, continues it or replaces it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from ..datasets.photo_set import PhotoSet
from ..datasets.seen import SeenPhotos
from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from ..support.errors import FlowersError, UsageError
from ..support.wording import counted
from .folder import RunFolder
from .format_1 import FORMER_DEFAULTS
from .locking import discard, locked, replacement_of, swap_in
from .records import NO_TIME, REFIT, STAGES, STUDENT, STUDENT_STAGES


class OpenRun(NamedTuple):
    """A locked folder, and what is trained in it."""

    folder: RunFolder
    settings: Settings
    photos: PhotoSet


@contextmanager
def open_run(wanted: OpenRun, earlier: SeenPhotos | None, overwrite: bool) -> Iterator[OpenRun]:
    """The run to work on. A replacement takes the old run's place only when the block ends well."""
    folder = wanted.folder
    with locked(folder):
        replacement = replacement_of(folder)
        run = _choose(wanted, wanted._replace(folder=replacement), earlier, overwrite)
        try:
            if not run.folder.metrics.finished:
                _check_names(folder)
            yield run
        except BaseException:
            if not holds_work(run.folder):
                discard(run.folder)
            raise
        if run.folder is replacement:
            swap_in(folder, replacement)


def holds_work(folder: RunFolder) -> bool:
    """Whether anything has been trained or searched there."""
    first_files = (folder.metrics_file, folder.settings_file, folder.splits_file, folder.seen_file)
    logs = [file for stage in STAGES for file in (folder.log(stage), folder.events(stage))]
    return any(file.exists() for file in folder.manifest.files() if file not in (*first_files, *logs))


def check_same_photos(folder: RunFolder, photos: PhotoSet) -> None:
    """Names what has changed since the run began."""
    if folder.metrics.data.fingerprint == photos.fingerprint():
        return
    changes = []
    with suppress(FlowersError):
        before, now = ({(p.sha256, p.label): p.path for p in each.photos} for each in (folder.photos(), photos))
        for what, keys, paths in (("new or changed", now.keys() - before, now), ("gone", before.keys() - now, before)):
            if keys:
                changes.append(f'{counted(len(keys), "photo")} {what}, such as "{min(paths[key] for key in keys)}"')
    raise _another_run(folder, changes or ["the photos or their splits differ"])


def _choose(wanted: OpenRun, beside: OpenRun, earlier: SeenPhotos | None, overwrite: bool) -> OpenRun:
    if not holds_work(wanted.folder):
        return begin(wanted, earlier)
    if run := _if_continuable(beside, even_finished=True):
        return run
    if not overwrite:
        return _take_up(wanted)
    return _if_continuable(wanted, even_finished=False) or begin(beside, earlier)


def begin(run: OpenRun, earlier: SeenPhotos | None = None, by_hand: bool = False) -> OpenRun:
    """Starts a run in a locked folder, in place of what of ours is there."""
    seen = SeenPhotos.of(run.photos, PixelStore(run.settings.cache_gb), earlier)
    run.folder.manifest.remove_all()
    try:
        run.folder.create(run.settings, run.photos, seen, by_hand)
    except BaseException:
        discard(run.folder)
        raise
    return run


def _if_continuable(run: OpenRun, even_finished: bool) -> OpenRun | None:
    """The run, if it is this very one, was interrupted, and is whole. Starting afresh would only repeat its work."""
    with suppress(FlowersError):
        folder = run.folder
        is_open = even_finished or not folder.metrics.finished
        if is_open and all(folder.manifest.is_intact(folder.weights(name)) for name in folder.metrics.models):
            return _take_up(run)
    return None


def _take_up(run: OpenRun) -> OpenRun:
    """Refuses anything but the run that began here."""
    if not run.folder.exists():
        raise UsageError(f'The run in "{run.folder.path}" has lost its metrics.json. --overwrite trains it afresh.')
    if run.folder.metrics.began_in_format == 1:
        run = _as_in_format_1(run)
    folder, settings, photos = run
    saved = folder.settings()
    changes = saved.differences(settings)
    metrics, has_student = folder.metrics, not folder.metrics.stages.keys().isdisjoint(STUDENT_STAGES)
    # A refit changes no stage. A smaller batch is the way out of a lack of memory.
    adds_refit = settings.refits and not saved.refits
    allowed = {"refit", "refit_all"} if adds_refit else set()
    if not metrics.finished or adds_refit:
        allowed.add("batch_size")
    if STUDENT not in metrics.stages and not folder.resume_point(STUDENT).path.exists():
        allowed.add("unlabelled")
    refused = [phrase for name, phrase in changes.items() if name not in allowed]
    if has_student and settings.max_mb != metrics.max_mb:  # The limit chose the student's network.
        refused.append(f"max_mb was {metrics.max_mb} and is now {settings.max_mb}")
    if refused:
        raise _another_run(folder, refused)
    check_same_photos(folder, photos)
    if adds_refit:
        folder.update(finished=False)
    if "unlabelled" in changes or settings.max_mb != metrics.max_mb:
        data = metrics.data.model_copy(update={"unlabelled": len(photos.unlabelled), "notes": photos.notes})
        folder.update(finished=False, skipped={}, data=data)
    if (settings.minutes or 0) > (metrics.minutes or math.inf) and NO_TIME in metrics.skipped.values():
        folder.update(finished=False, skipped={})
    if settings.max_mb != metrics.max_mb:  # Without `valid`, model.onnx is written anew.
        folder.update(max_mb=settings.max_mb, forms=[], valid=None, test=None)
    if changes or settings.max_mb != saved.max_mb:
        folder.write_settings(saved.model_copy(update=settings.model_dump(include={"max_mb", *changes})))
    with suppress(FlowersError):
        if [photo.path for photo in folder.photos().photos] == [photo.path for photo in photos.photos]:
            return run
    folder.write_photos(photos)  # The photos have moved, or their list is damaged.
    return run


def _as_in_format_1(run: OpenRun) -> OpenRun:
    """It had other defaults and found fewer near-duplicates, so it may have split the same photos otherwise."""
    folder, settings, photos = run
    own = folder.settings().model_dump(include=set(FORMER_DEFAULTS) - settings.model_fields_set)
    with suppress(FlowersError):
        stored, paths = folder.photos(), {(p.sha256, p.labels): p.path for p in photos.photos}
        if paths.keys() == {(p.sha256, p.labels) for p in stored.photos}:
            photos = replace(stored, photos=[replace(p, path=paths[p.sha256, p.labels]) for p in stored.photos])
    return OpenRun(folder, settings.model_copy(update=own), photos)


def _check_names(folder: RunFolder) -> None:
    """Before the training, so that none is lost to a user's file that has the name of one of ours."""
    models = [file for name in (*STAGES, REFIT) for file in (folder.learner(name), folder.weights(name))]
    folder.manifest.check_free([folder.onnx, folder.report, folder.study, folder.seen_file, *models])


def _another_run(folder: RunFolder, changes: list[str]) -> UsageError:
    return UsageError(
        f'"{folder.path}" holds another run: {"; ".join(changes)}. '
        "Choose another folder with --out, or replace it with --overwrite."
    )
