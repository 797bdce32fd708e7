"""Makes a saved model the run's model.onnx, with its figures and its report."""

from ..datasets.photo_set import Photo, PhotoSet
from ..export.facts import write_classes
from ..export.trained_model import TrainedModel
from ..export.writer import CHECKED_PHOTOS, Samples, to_onnx
from ..inference.evaluate import evaluate_photos
from ..inference.onnx_classifier import OnnxClassifier
from ..report.page import write_report
from ..runs.folder import RunFolder
from ..runs.records import STUDENT_STAGES, FormRecord
from ..settings.fields import MachineSettings
from ..support.errors import FlowersError
from ..tasks.scores import Scores
from ..training.extractor import Progress
from .saved_models import saved_model
from .shrinking import FP32, form_record, in_form, within


def publish(
    folder: RunFolder,
    name: str,
    photos: PhotoSet,
    machine: MachineSettings,
    *,
    test: bool = True,
    samples: Samples | None = None,
    on_batch: Progress = None,
) -> None:
    """Makes a saved stage, or the refit, the run's model. With `test`, it is scored and the run is finished."""
    metrics, model = folder.metrics, saved_model(folder, name)
    stage, samples = (
        metrics.stage_of(name),
        samples or Samples((photos.split("valid") or photos.photos)[:CHECKED_PHOTOS]),
    )
    record, is_exported = metrics.stages[stage], _is_exported(folder, name)
    valid = record.valid or saved_model(folder, stage).score(photos.split("valid"), machine)
    content, forms = b"" if is_exported else to_onnx(model, samples), metrics.forms
    if metrics.max_mb and is_exported:
        content, valid = folder.onnx.read_bytes(), metrics.valid or valid
    elif metrics.max_mb:
        content, valid, forms = _weigh(folder, name, content, valid, photos)

    scores = valid if valid.folds else None
    if test and (tested := photos.split("test")):
        # A refit that has seen the test photos leaves them to its stage.
        by_stage = name != stage and bool(metrics.refit and metrics.refit.saw_test)
        judged = saved_model(folder, stage) if by_stage else model
        if method := next((form.method for form in forms if form.shipped), None):
            file = in_form(to_onnx(judged, samples), method) if by_stage else content
            scores = _score_file(file, tested, on_batch)
        else:
            scores = judged.score(tested, machine, on_batch, stored=not record.epochs)
    if test and metrics.max_mb:
        forms = _with_teacher(folder, forms, photos, samples)
    _install(folder, name, model, None if is_exported else content, valid, scores, forms)
    folder.update(finished=test)


def _is_exported(folder: RunFolder, name: str) -> bool:
    """A stage that is saved by hand may be saved again with other weights."""
    metrics, manifest = folder.metrics, folder.manifest
    is_current = name == metrics.published and metrics.valid and not metrics.by_hand
    return bool(is_current and manifest.checksum(folder.onnx) and manifest.is_intact(folder.onnx))


def _weigh(
    folder: RunFolder, name: str, original: bytes, valid: Scores, photos: PhotoSet
) -> tuple[bytes, Scores, list[FormRecord]]:
    """The file that meets the limit, its validation figures, and every form that the run has weighed."""
    metrics, held_out = folder.metrics, photos.split("valid")
    stage, score = metrics.stage_of(name), getattr(valid, metrics.metric)
    assert metrics.max_mb
    content, method = within(metrics.max_mb, original, [photo for photo in photos.photos if photo.split != "test"])
    forms = [form.model_copy(update={"shipped": False}) for form in metrics.forms if form.stage != stage]
    forms.append(form_record(stage, FP32, original, score, photos))
    if method != FP32:
        if held_out and name == stage:  # A refit, or a cross-validated head, has been trained on them.
            valid = _score_file(content, held_out)
        forms.append(form_record(stage, method, content, getattr(valid, metrics.metric), photos))
    forms[-1].shipped = True
    return content, valid, forms


def _with_teacher(folder: RunFolder, forms: list[FormRecord], photos: PhotoSet, samples: Samples) -> list[FormRecord]:
    """So that the report can show what the limit has cost."""
    metrics = folder.metrics
    best = max((name for name in metrics.stages if name not in STUDENT_STAGES), key=metrics.score_of, default=None)
    if not best or any(form.stage == best for form in forms):
        return forms
    return [
        form_record(best, FP32, to_onnx(saved_model(folder, best), samples), metrics.score_of(best), photos),
        *forms,
    ]


def _score_file(content: bytes, photos: list[Photo], on_batch: Progress = None) -> Scores:
    scores, unreadable = evaluate_photos(OnnxClassifier(content), photos, on_batch)
    for path, cause in unreadable.items():
        raise FlowersError(f'"{path}" has changed since the run began: {cause}.')
    return scores


def _install(
    folder: RunFolder,
    name: str,
    model: TrainedModel,
    content: bytes | None,
    valid: Scores,
    test: Scores | None,
    forms: list[FormRecord],
) -> None:
    if content:
        # Until the last lines, no figure may pass for that of the new file.
        folder.update(finished=False, test=None, valid=None)
        folder.manifest.remove(folder.variants())
        folder.manifest.write(folder.onnx, content)
        write_classes(folder, content)
    stage = folder.metrics.stage_of(name)
    shape = folder.metrics.stages[stage].model
    backbone = shape.backbone if shape else folder.metrics.backbone
    folder.update(chosen=stage, refitted=name != stage, backbone=backbone, valid=valid, test=test, forms=forms)
    write_report(folder, model.licence)
