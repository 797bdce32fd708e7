"""What metrics.json and the logs hold."""

import math
import time
import uuid
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..photos.preprocessing import Preprocessing
from ..settings.fields import MODEL_SHAPE, ModelSettings
from ..tasks.measures import Metric, validation_score
from ..tasks.scores import Scores

FORMAT = 2
FEATURE_EXTRACT, FINETUNED, SEARCH, BEST_OPTUNA, REFIT = (
    "feature_extract",
    "finetuned",
    "search",
    "best_optuna",
    "refit",
)
SMALL_HEAD, WHOLE_HEAD, DEEPER, LARGE_HEAD = "small_head", "whole_head", "finetuned_deeper", "large_head"
SMALL_LAST_BLOCK, LAST_BLOCK = "small_last_block", "last_block"
STUDENT_HEAD, STUDENT, LONGER_STUDENT = "student_head", "student", "student_longer"
BY_HAND_STAGES = (FEATURE_EXTRACT, FINETUNED, BEST_OPTUNA)
STUDENT_STAGES = (STUDENT_HEAD, STUDENT, LONGER_STUDENT)
STAGES = (
    STUDENT_HEAD, SMALL_HEAD, SMALL_LAST_BLOCK, WHOLE_HEAD, FEATURE_EXTRACT, LAST_BLOCK, FINETUNED, DEEPER, LARGE_HEAD,
    STUDENT, LONGER_STUDENT, BEST_OPTUNA,
)  # fmt: skip
"""Those that validation chooses among, in their order."""
NO_TIME = "there was no time for it"
TITLES = {
    SMALL_HEAD: "First head",
    SMALL_LAST_BLOCK: "First tuning",
    LAST_BLOCK: "Tuning the last block",
    WHOLE_HEAD: "Head on whole photos",
    DEEPER: "Deeper fine-tuning",
    LARGE_HEAD: "Head on a larger backbone",
    STUDENT_HEAD: "Head on a small network",
    STUDENT: "Student",
    LONGER_STUDENT: "Longer student",
    FEATURE_EXTRACT: "Feature extraction",
    FINETUNED: "Fine-tuning",
    SEARCH: "Search",
    BEST_OPTUNA: "Best of the search",
    REFIT: "Refit",
}


class Epoch(NamedTuple):
    epoch: int
    train_loss: float
    valid_loss: float
    valid_accuracy: float
    valid_mean_class_accuracy: float
    seconds: float
    valid_mean_average_precision: float | None = None


class ModelRecord(BaseModel):
    """With the stage's file of weights and calibration, all that it takes to build its model again."""

    backbone: str
    image_size: int | None
    resize: str
    preprocessing: Preprocessing
    licence: str
    """Of the backbone's weights."""

    def settings(self) -> ModelSettings:
        """For a network of this shape, without pretrained weights."""
        return ModelSettings(**self.model_dump(include=MODEL_SHAPE), weights="random")


class StageRecord(BaseModel):
    """Format 1 has no `model`, `valid` or `history`."""

    model_config = ConfigDict(ser_json_inf_nan="strings")  # The losses of a diverged epoch.

    valid_accuracy: float
    valid_mean_class_accuracy: float
    valid_mean_average_precision: float | None = None
    seconds: float
    epochs: int
    trainable: int
    model: ModelRecord | None = None
    valid: Scores | None = None
    history: list[Epoch] = []
    summary: str = ""
    """What was tried, in words."""
    mirrored: float | None = None
    """The run's metric on mirrored validation photos, if that was tried."""
    smallest_mb: float | None = None
    """The most that its smallest export takes."""


class FormRecord(BaseModel):
    """One export of a stage's model, as it was weighed under a limit of size."""

    stage: str
    method: str
    megabytes: float
    valid_score: float
    """The run's metric."""
    milliseconds: float
    """For one photo, decoding included."""
    shipped: bool = False


class RefitRecord(BaseModel):
    """It has no validation figures: it was trained on those photos."""

    stage: str
    photos: int
    seconds: float
    epochs: int
    saw_test: bool = False
    """It was trained on the test photos too, so the run's test figures are its stage's."""


class TrialRecord(BaseModel):
    number: int
    state: str
    value: float | None
    params: dict[str, Any]


class SearchRecord(BaseModel):
    best_params: dict[str, Any]
    best_value: float
    importance: dict[str, float]
    trials: list[TrialRecord]
    seconds: float
    metric: Metric | None = None
    """What the values are; None for a user's own objective."""


class DataRecord(BaseModel):
    name: str
    fingerprint: str
    counts: dict[str, list[int]]
    photos: dict[str, int]
    """In each split."""
    unreadable: dict[str, str]
    notes: list[str]
    reading: list[str] = []
    caveat: str | None = None
    chosen_as_hard: bool = False
    unlabelled: int = 0
    short_side: int | None = None
    """Of a typical photo, in pixels."""
    oblong_share: float = 1.0
    """Of a sample of the photos, those that a centre crop would visibly cut."""
    folds: int | None = None
    """For a run that is cross-validated, and has no validation or test split."""

    @property
    def sample_caveat(self) -> str | None:
        """Why the test figure may be too low."""
        hard = "These photos were picked for labelling because they are hard, so expect better on typical ones."
        return hard if self.chosen_as_hard else None

    @property
    def caveats(self) -> list[str]:
        """What has to stand beside the test figure."""
        return [caveat for caveat in (self.caveat, self.sample_caveat) if caveat]


class Metrics(BaseModel):
    format: int = FORMAT
    began_in_format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Names the run to a shared search, in every copy of the folder."""
    began: float = Field(default_factory=time.time)
    finished: bool = False
    by_hand: bool = False
    """Made by `save_stage`, so the settings do not say how it was trained."""
    backbone: str
    multi_label: bool = False
    metric: Metric
    """What the stages are chosen by."""
    chosen: str | None = None
    stages: dict[str, StageRecord] = {}
    skipped: dict[str, str] = {}
    """Why, for each step of the plan that left no model."""
    minutes: float | None = None
    """The most that a command has given to the preset auto."""
    max_mb: float | None = None
    """The limit on the size of model.onnx."""
    forms: list[FormRecord] = []
    epochs_allowed: dict[str, int] = {}
    """What time allowed each stage when it began. A resumed stage keeps it."""
    unlabelled_allowed: dict[str, int] = {}
    """Likewise, how many unlabelled photos each student learns from."""
    refit: RefitRecord | None = None
    refitted: bool = False
    """model.onnx and `test` are of the chosen stage's refit. `valid` is always of the stage itself."""
    test: Scores | None = None
    valid: Scores | None = None
    search: SearchRecord | None = None
    versions: dict[str, str] = {}
    classes: list[str]
    data: DataRecord

    def score_of(self, stage: str) -> float:
        return validation_score(self.stages[stage], self.metric)

    def best_stage(self) -> str:
        """By validation, among those that can meet `max_mb`. A later stage must do better, not just as well."""
        return max(self.shippable or self.stages, key=self.score_of)

    @property
    def shippable(self) -> list[str]:
        """The stages that can be exported within `max_mb`."""
        limit = self.max_mb or math.inf
        return [name for name, stage in self.stages.items() if (stage.smallest_mb or math.inf) <= limit]

    @property
    def shipped_form(self) -> FormRecord | None:
        """What model.onnx is, under a limit of size."""
        return next((form for form in self.forms if form.shipped), None)

    def best_model(self) -> str:
        """The name of the best stage, or of its refit."""
        return REFIT if self.refit and self.refit.stage == self.best_stage() else self.best_stage()

    @property
    def published(self) -> str | None:
        """The name of the model in model.onnx."""
        return REFIT if self.refitted else self.chosen

    @property
    def models(self) -> list[str]:
        return [*self.stages, REFIT] if self.refit else list(self.stages)

    def stage_of(self, model: str) -> str:
        """The stage that a model is, or that it is the refit of."""
        return self.refit.stage if self.refit and model == REFIT else model

    def has_done(self, step: str) -> bool:
        """A refit is due again when more minutes have brought a better stage."""
        has_result = {SEARCH: self.search is not None, REFIT: bool(self.refit) and self.best_model() == REFIT}
        return step in self.skipped or has_result.get(step, step in self.stages)
