"""Every setting, with its default and its help. A module takes the one section that it needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from .presets import PRESETS

Preset = Literal["auto", "default", "full", "tutorial", "quick", "best", "demo"]
Schedule = Literal["one_cycle", "cosine", "constant"]
Optimizer = Literal["adam", "adamw", "sgd", "rmsprop"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
GROUPS = ("early", "layer3", "layer4", "head")


def _setting(default: Any, help: str, **limits: Any) -> Any:
    return Field(default, description=help, **limits)


class DataSettings(BaseModel):
    """Data"""

    data: str = _setting("flowers102", "flowers102, demo, or your own folder, archive or table.")
    data_dir: Path = _setting(Path("data"), "Where Flowers102 is found, or downloaded to.")
    unlabelled: Path | None = _setting(None, "More photos, without labels, for the student that --max-mb trains.")
    valid_fraction: float = _setting(0.15, "Share held out for validation if none is given.", gt=0, lt=0.5)
    test_fraction: float = _setting(0.15, "Share held out for the test if none is given.", gt=0, lt=0.5)
    valid_as_test: bool = _setting(False, "Make the given validation photos the test split.")
    fraction: float = _setting(1.0, "Use this share of each split, for a first try.", gt=0, le=1)
    path_column: str | None = _setting(None, "A table's column of photos; found by its values if unset.")
    label_column: str | None = _setting(None, "A table's column of labels, where more than one could be.")
    label_pattern: str | None = _setting(None, "Take labels from file names: a regular expression's first group.")
    multi_label: bool | None = _setting(None, "Several labels a photo, where the table does not show it by itself.")
    group_column: str | None = _setting(None, "Photos that agree in this column stay in one split.")
    group_similar: bool = _setting(True, "Keep near-duplicates in one split, as exact copies are.")
    balance: bool = _setting(False, "Make every class count alike, and not every photo: in loss, choices and answers.")


class ModelSettings(BaseModel):
    """Model"""

    backbone: str = _setting("resnet50", "resnet50, dinov2, dinov2-base, any timm name, or hf-hub:OWNER/NAME.")
    weights: str | None = _setting(None, "A local weights file, or 'random'; pretrained if unset.")
    from_run: Path | None = _setting(None, "Continue from this run's model and splits.")
    image_size: int | None = _setting(None, "Side of the input in pixels; the backbone's own if unset.", ge=32, le=2048)
    resize: Literal["auto", "crop", "whole"] = _setting(
        "auto", "crop the centre, or keep the whole photo and pad it; auto is the backbone's own way."
    )


class AugmentationSettings(BaseModel):
    """Augmentation"""

    flip: Literal["none", "horizontal", "both"] = _setting("horizontal", "Mirror: none, horizontal or both.")
    rotation: float = _setting(0.0, "Turn by up to this many degrees.", ge=0, le=180)
    zoom: float = _setting(2.0, "Zoom in by up to this factor; 2 shows a quarter of the photo.", ge=1, le=10)
    stretch: float = _setting(1.33, "Change the aspect by up to this factor.", ge=1, le=4)
    colour: float = _setting(0.0, "Vary brightness, contrast and saturation by up to this share.", ge=0, lt=1)
    views: int = _setting(3, "Reuse this many augmented copies of a photo; 0 draws anew each epoch.", ge=0)


class TrainingSettings(BaseModel):
    """Feature extraction and fine-tuning"""

    seed: int = _setting(0, "Seeds the splits, the augmentation, the head and the search.", ge=0)
    batch_size: int | None = _setting(None, "Photos a step; if unset 32, or fewer for a small set.", ge=2)
    optimizer: Optimizer = _setting("adamw", "adam, adamw, sgd or rmsprop.")
    weight_decay: float = _setting(0.01, "Decay of weights, but not of biases and norms.", ge=0)
    label_smoothing: float = _setting(0.5, "Share of each target spread over all classes.", ge=0, lt=1)
    dropout: float = _setting(0.0, "Dropout before the head.", ge=0, lt=1)
    head_epochs: int = _setting(20, "Epochs of feature extraction.", ge=1)
    head_lr: float | None = _setting(None, "The head's rate in feature extraction; auto suits the backbone.", gt=0)
    head_schedule: Schedule = _setting("one_cycle", "one_cycle, cosine or constant.")
    finetune_epochs: int = _setting(30, "Epochs of fine-tuning; 0 skips it.", ge=0)
    finetune_lr: float = _setting(1e-3, "The head's rate in fine-tuning: the end of the slice.", gt=0)
    backbone_lr: float | None = _setting(
        1e-5, "The start of the slice; auto is one rate that suits the backbone.", gt=0
    )
    finetune_schedule: Schedule = _setting("one_cycle", "one_cycle, cosine or constant.")
    unfreeze_from: str = _setting(
        "layer3", "Fine-tune from a group (early, layer3, layer4) or a layer number.",
        pattern=r"^(early|layer3|layer4|\d+)$",
    )  # fmt: skip
    unfreeze_last: int | None = _setting(None, "Fine-tune the backbone's last N layers instead.", ge=1)
    update_batchnorm: bool = _setting(True, "Let unfrozen BatchNorm statistics move; off suits very low rates.")
    head_keep: float = _setting(0.1, "Scale the trained head by this before fine-tuning; 1 keeps it.", gt=0, le=1)
    good_enough: float | None = _setting(None, "Skip later stages once validation reaches this score.", gt=0, le=1)
    refit: bool = _setting(False, "At the end, train the winning stage again on the validation photos too.")
    refit_all: bool = _setting(False, "As refit, on the test photos too. The test figure is then the stage's.")

    @property
    def unfreeze_place(self) -> str | int:
        """A group, a layer number, or -N for the last N layers."""
        return -self.unfreeze_last if self.unfreeze_last else self.unfreeze_from


class SearchSettings(BaseModel):
    """Search"""

    trials: int = _setting(20, "Optuna trials; 0 skips the search and the retrain.", ge=0)
    trial_epochs: int = _setting(5, "Epochs in a trial.", ge=1)
    search_lr_min: float | None = _setting(None, "Lowest backbone rate tried; suits the backbone if unset.", gt=0)
    search_lr_max: float | None = _setting(None, "Highest backbone rate tried; suits the backbone if unset.", gt=0)
    search_head: Literal["trained", "fresh"] = _setting("trained", "Trials start with the trained head or a fresh one.")
    retrain_epochs: int = _setting(30, "Epochs with the best trial's values.", ge=1)
    retrain_views: int = _setting(0, "As views, for the retrain.", ge=0)


class MachineSettings(BaseModel):
    """Machine"""

    minutes: float | None = _setting(None, "The preset auto's limit on the whole command; 10 if unset.", gt=0)
    max_mb: float | None = _setting(None, "The preset auto's limit on the size of model.onnx, in megabytes.", gt=0)
    exports_dir: Path = _setting(Path("exports"), "Where run folders go.")
    out: Path | None = _setting(None, "The run folder; named after data, backbone and preset if unset.")
    device: str = _setting("auto", "auto, cpu, mps, cuda or cuda:N.", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    precision: Precision = _setting("auto", "auto, fp32, bf16 or fp16.")
    accelerate: bool = _setting(True, "Use the pixel store, the prefix cache, half precision and fused kernels.")
    memory_gb: float | None = _setting(None, "The prefix cache's budget; fitted to free memory if unset.", ge=0)
    cache_gb: float = _setting(20.0, "Size cap of the caches on disk.", ge=0)


SECTIONS = (DataSettings, ModelSettings, AugmentationSettings, TrainingSettings, SearchSettings, MachineSettings)
MODEL_SHAPE = {"backbone", "image_size", "resize"}
"""What saved weights depend on."""
RECIPE = {
    name
    for section in (ModelSettings, AugmentationSettings, TrainingSettings, SearchSettings)
    for name in section.model_fields
} - {"from_run", "seed", "batch_size", "refit", "refit_all"}
"""The model and how it is trained: what the preset auto chooses."""
PLACES = {"data", "data_dir", "exports_dir", "out", "from_run", "weights", "unlabelled"}
"""The settings that name a file or a folder."""


class Experiment(SearchSettings, TrainingSettings, AugmentationSettings, ModelSettings, DataSettings):
    """What a run is, on whatever machine it trains."""

    preset: Preset = _setting(
        "default",
        "auto, full, tutorial, quick, best or demo. Your own data gets auto, unless you set a model or a recipe.",
    )

    def differences(self, other: Experiment) -> dict[str, str]:
        """A phrase for each setting that would make `other` another run. Photos are compared by content, elsewhere."""
        return {
            name: f"{name} was {getattr(self, name)} and is now {getattr(other, name)}"
            for name in Experiment.model_fields
            if name not in ("data", "data_dir") and getattr(self, name) != getattr(other, name)
        }


class Settings(MachineSettings, Experiment):
    """An experiment, and the machine that runs it. `Settings(preset="quick", seed=1)` is the preset with that seed."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _under_the_preset(cls, values: Any) -> Any:
        return {**PRESETS.get(str(values.get("preset")), {}), **values} if isinstance(values, Mapping) else values

    @property
    def refits(self) -> bool:
        return self.refit or self.refit_all

    def on(self, machine: MachineSettings) -> Settings:
        """The same experiment on another machine."""
        return self.model_copy(update={name: getattr(machine, name) for name in MachineSettings.model_fields})
