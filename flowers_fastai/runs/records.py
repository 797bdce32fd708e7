"""What metrics.json and the logs hold."""

import uuid
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from ..tasks.scores import Scores

FORMAT = 1
StageName = Literal["feature_extract", "finetuned", "best_optuna"]
STAGES: tuple[StageName, ...] = get_args(StageName)
REFIT = "refit"
STAGE_TITLES = {
    "feature_extract": "Feature extraction",
    "finetuned": "Fine-tuning",
    "best_optuna": "Best of the search",
    REFIT: "Refit",
}


class Epoch(NamedTuple):
    epoch: int
    train_loss: float
    valid_loss: float
    valid_accuracy: float
    valid_mean_class_accuracy: float
    seconds: float


class StageRecord(BaseModel):
    valid_accuracy: float
    valid_mean_class_accuracy: float
    seconds: float
    epochs: int
    trainable: int


class RefitRecord(BaseModel):
    """It has no validation figures: it was trained on those photos."""

    stage: StageName
    photos: int
    seconds: float
    epochs: int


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


class DataRecord(BaseModel):
    name: str
    fingerprint: str
    counts: dict[str, list[int]]
    unreadable: dict[str, str]
    notes: list[str]


class Metrics(BaseModel):
    format: int = FORMAT
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """Names the run to a shared search, in every copy of the folder."""
    finished: bool = False
    by_hand: bool = False
    """Made by `save_stage`, so the settings do not say how it was trained."""
    backbone: str
    chosen: StageName | None = None
    stages: dict[StageName, StageRecord] = {}
    refit: RefitRecord | None = None
    refitted: bool = False
    """model.onnx and `test` are of the chosen stage's refit. `valid` is always of the stage itself."""
    test: Scores | None = None
    valid: Scores | None = None
    search: SearchRecord | None = None
    versions: dict[str, str] = {}
    classes: list[str]
    data: DataRecord

    def best_stage(self) -> StageName:
        """By mean per-class accuracy on validation. A later stage must do better, not just as well."""
        return max((s for s in STAGES if s in self.stages), key=lambda s: self.stages[s].valid_mean_class_accuracy)
