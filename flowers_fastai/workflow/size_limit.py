"""What `--max-mb` adds to the plan of the preset auto: a student, where the best model is too large."""

import math
from dataclasses import replace

from ..datasets.photo_set import PhotoSet
from ..export.sizes import shape_of_backbone, smallest_mb
from ..runs.records import LONGER_STUDENT, NO_TIME, STUDENT, STUDENT_HEAD, STUDENT_STAGES, Metrics
from ..settings.fields import Settings
from ..support.errors import UsageError
from ..training.outputs import count_known
from ..training.recipes import Recipe
from .ladder import as_the_data_asks, head_stage, is_clear, nothing_to_gain
from .steps import Stage

_STUDENTS = ("edgenext_small.usi_in1k", "edgenext_xx_small.in1k")
"""The largest that fits is taken."""
_SIZE = 160
_KNOWN_PHOTOS = 512
_EPOCHS, _LONGER_EPOCHS = 50, 200
_GOOD_TEACHER = 0.98
_RATES = [1e-3, 1e-3, 1e-3, 3e-3]


def check_limit(settings: Settings, photos: PhotoSet) -> None:
    """Refuses a size that no model can meet."""
    stage = _small_head(settings, _STUDENTS[-1])
    least = _size(stage, len(photos.classes), len(photos.split("train")), bool(photos.folds))
    if settings.max_mb and settings.max_mb < least:
        raise UsageError(
            f"No model of these photos fits in {settings.max_mb:g} MB. "
            f"The smallest takes --max-mb {math.ceil(10 * least) / 10:g}."
        )


def needs_student(settings: Settings) -> bool:
    """Whether the preset's own backbone is too large, even for a few photos in a few classes."""
    return bool(settings.max_mb) and _size(Stage("", settings), 10, 500, is_folded=True) > (settings.max_mb or 0)


def within_limit(teachers: list[Stage], settings: Settings, results: Metrics) -> list[Stage]:
    """`teachers` is the plan without a limit."""
    classes, photos, limit = len(results.classes), results.data.photos["train"], results.max_mb or math.inf

    def fits(stage: Stage) -> bool:
        return _size(stage, classes, photos, bool(results.data.folds)) <= limit

    small = next(filter(fits, (_small_head(settings, backbone) for backbone in _STUDENTS)))
    if results.data.folds:  # A student could not be tested on photos that it has not seen.
        return teachers if fits(teachers[0]) else [small]
    students = _students(small, teachers, results)
    if not fits(teachers[0]):
        return [small, *(_as_teacher(stage, results) for stage in teachers), *students]
    too_large = f"it cannot fit in {limit:g} MB"
    teachers = [stage if stage.skip or fits(stage) else replace(stage, skip=too_large) for stage in teachers]
    skip = nothing_to_gain(results, enough=0.99)
    if not skip and not results.data.unlabelled:
        skip = "its teacher fits, and there are no unlabelled photos to learn more from"
    return [*teachers, replace(students[0], skip=skip or students[0].skip)]


def _as_teacher(stage: Stage, results: Metrics) -> Stage:
    """Without unlabelled photos a student stays well behind a good teacher, and has more use for the time."""
    scores = [results.score_of(name) for name in results.stages if name not in STUDENT_STAGES]
    is_enough = not results.data.unlabelled and max(scores, default=0) >= _GOOD_TEACHER
    skip = stage.skip or ("the time is better spent on the student" if is_enough else None)
    return replace(stage, only_teaches=True, skip=skip)


def _small_head(settings: Settings, backbone: str) -> Stage:
    changes = {"backbone": backbone, "image_size": _SIZE, "resize": "auto", "from_run": None}
    return replace(head_stage(STUDENT_HEAD, settings.model_copy(update=changes)), known_photos=_KNOWN_PHOTOS)


def _students(small: Stage, teachers: list[Stage], results: Metrics) -> list[Stage]:
    trained = [stage for stage in teachers if stage.name in results.stages]
    teacher = max(trained, key=lambda stage: results.score_of(stage.name), default=teachers[0])
    settings, remarks = as_the_data_asks(small.settings.model_copy(update={"resize": teacher.settings.resize}), results)
    recipe = Recipe(_EPOCHS, "layer3", _RATES, "one_cycle", views=0, dropout=0.0)
    student = replace(
        small, name=STUDENT, settings=settings, recipe=recipe, teacher=teacher, fewest_epochs=1,
        unlabelled=results.data.unlabelled, skip=None if trained else NO_TIME,
        summary=f"{settings.backbone} at {_SIZE} px, taught by {teacher.settings.backbone}{remarks}",
    )  # fmt: skip
    longer = replace(student.lasting(_LONGER_EPOCHS), name=LONGER_STUDENT, skip=NO_TIME)
    if first := results.stages.get(STUDENT):
        lags = is_clear(results, results.score_of(teacher.name), results.score_of(STUDENT))
        skip = None if lags else "the student is as good as its teacher, as far as validation can tell"
        longer = replace(longer, fewest_epochs=2 * first.epochs, skip=skip)
    return [student, longer]


def _size(stage: Stage, classes: int, photos: int, is_folded: bool) -> float:
    known = photos if is_folded else count_known(photos, classes + 1, stage.known_photos)
    return smallest_mb(shape_of_backbone(stage.settings.backbone, stage.settings.image_size), classes, known)
