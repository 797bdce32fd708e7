"""How to tell the files that this program wrote, both to keep them out of the data and to leave all others alone."""

import json
import re
from pathlib import Path
from typing import Any

from .files import is_inside

MANIFEST, PROGRAM = "flowers-manifest.json", "flowers_fastai"
SORTED = "sorted"
"""The key that is true in the manifest of a folder of sorted photos, which is no run."""

_STAGE = "(feature_extract|finetuned|best_optuna|refit)"
_CHART = "(class_balance|accuracy|loss|reliability|worst_classes|search_history|search_importance)"
FORMAT_1_FILE = re.compile(
    r"metrics\.json|settings\.ini|splits\.csv|inherited\.csv|report\.html|study\.db(-journal|\.lock)?"
    rf"|model(\.int8)?(\.plain)?\.onnx|models/{_STAGE}\.pkl|charts/{_CHART}\.png"
    rf"|checkpoints/({_STAGE}(\.resume)?|trial-\d+\.resume)\.safetensors"
    rf"|logs/{_STAGE}(\.csv|/events\.out\.tfevents\.0)"
)
"""A run of format 1 has no manifest, so its files are known by these names."""


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """Its "files" has a checksum for each name below the folder. None if the folder has no manifest of ours."""
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        files = {name: checksum for name, checksum in stored["files"].items() if is_inside(name)}
        return {**stored, "files": files} if stored["program"] == PROGRAM else None
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None
