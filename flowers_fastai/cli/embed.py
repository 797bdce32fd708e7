"""`flowers embed`: a feature vector for each photo."""

import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.photo_set import printable
from ..inference.classifier import Classifier
from ..inference.loading import load
from ..support.errors import FlowersError, PhotoError, UsageError
from ..support.files import replacing
from ..support.spreadsheet import to_cell
from ..support.wording import counted, visible
from .predict import each_photo


def write_features(model: str | None, backbone: dict[str, Any], places: list[Path], out: Path) -> int:
    """Returns the exit status."""
    if model and backbone:
        raise UsageError("Give either --model or a backbone's flags.")
    if out.suffix not in (".npz", ".csv"):
        raise UsageError(f'--out names an .npz or a .csv file, not "{out}".')
    if out.exists() and not _holds_features(out):
        raise UsageError(
            f'"{out}" is not a file of features from this command, and is not replaced. Choose another --out.'
        )
    paths, vectors, failed = [], [], False
    for path, result in (load(model) if model else _backbone(backbone)).embed(each_photo(places)):
        if isinstance(result, PhotoError):
            failed = True
            print(visible(f"Left out {result.about(path)}"), file=sys.stderr)
        else:
            paths.append(str(path))
            vectors.append(result)
    if not paths:
        raise FlowersError("None of the photos can be read.")
    with replacing(out) as file:
        if out.suffix == ".npz":
            np.savez(file, paths=paths, features=vectors)
        else:
            import pandas as pd

            frame = pd.DataFrame(np.stack(vectors), index=[to_cell(printable(path)) for path in paths])
            frame.add_prefix("feature_", axis=1).to_csv(file, index_label="path")
    print(f"{counted(len(paths), 'photo')}, {len(vectors[0]):,} features each: {out}")
    return int(failed)


def _holds_features(file: Path) -> bool:
    """Whether it has our columns or arrays, and nothing that a user has added."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as arrays:
            return sorted(arrays.namelist()) == ["features.npy", "paths.npy"]
    with file.open("rb") as table:
        return bool(re.fullmatch(rb"path(,feature_\d+)+\r?\n|", table.readline()))


def _backbone(values: dict[str, Any]) -> Classifier:
    from ..export.backbone_classifier import BackboneClassifier
    from ..settings.ini_file import resolve_settings

    return BackboneClassifier(resolve_settings(values))
