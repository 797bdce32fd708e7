"""Named sets of other defaults."""

from typing import Any

SMALL_SIZE, FULL_SIZE = 126, 224
"""The sides, in pixels, at which the preset auto and the labeller show photos to DINOv2."""

PRESETS: dict[str, dict[str, Any]] = {
    # Its first step. workflow/ladder.py has the others.
    "auto": {
        "backbone": "dinov2", "image_size": SMALL_SIZE, "unfreeze_from": "layer4", "backbone_lr": None, "trials": 0,
    },
    "default": {},
    "full": {},
    "tutorial": {
        "batch_size": 32, "zoom": 3.54, "colour": 0.2, "views": 0, "label_smoothing": 0.0,
        "optimizer": "adam", "weight_decay": 0.0, "head_lr": 1e-3, "head_schedule": "constant",
        "finetune_schedule": "cosine", "head_keep": 1.0,
        "search_lr_min": 1e-6, "search_lr_max": 1e-4, "search_head": "fresh",
    },
    "quick": {"finetune_epochs": 8, "unfreeze_from": "layer4", "backbone_lr": None, "trials": 0},
    "best": {"backbone": "dinov2-base", "good_enough": 0.995},
    "demo": {
        "image_size": 128, "head_epochs": 10, "finetune_epochs": 10, "trials": 6, "trial_epochs": 3,
        "retrain_epochs": 12,
    },
}  # fmt: skip
