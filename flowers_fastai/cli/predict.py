"""`flowers predict` and `flowers embed`: a stream of photos in, a row for each out."""

import csv
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..inference.classifier import Classifier, Prediction
from ..inference.loading import load
from ..photos.finding import photos_under
from ..support.errors import FlowersError, PhotoError, UsageError
from ..support.files import replacing
from ..support.spreadsheet import to_cell
from ..support.wording import counted
from .printing import visible

_HEATMAP = ".heatmap.png"


def _each_photo(places: list[Path]) -> Iterator[Path]:
    found = False
    for place in places:
        for path in photos_under(place) if place.is_dir() else [place]:
            if path == place or not path.name.endswith(_HEATMAP):
                found = True
                yield path
    if not found:
        raise FlowersError(f'There are no photos in "{places[0]}".')


def print_answers(classifier: Classifier, places: list[Path], top: int, form: str, heatmaps: Path | None) -> int:
    """Returns the exit status."""
    top, failed = min(top, max(1, len(classifier.classes))), False
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if form == "csv":
        ranks = [f"{column}_{rank + 1}" for rank in range(top) for column in ("label", "probability")]
        writer.writerow(["path", *ranks, "unknown", "error"])
    for path, answer in classifier.stream(_each_photo(places), top):
        failed |= isinstance(answer, PhotoError)
        if form == "csv":
            writer.writerow([to_cell(str(path)), *_cells(answer, top)])
        elif form == "json":
            print(
                json.dumps(
                    {
                        "path": str(path),
                        **(asdict(answer) if isinstance(answer, Prediction) else {"error": str(answer)}),
                    }
                )
            )
        else:
            print(visible(f"{path}  {'error: ' * isinstance(answer, PhotoError)}{answer}"))
        if heatmaps and isinstance(answer, Prediction):
            names = (heatmaps / f"{path.stem}{f'-{n}' * (n > 1)}{_HEATMAP}" for n in count(1))
            with replacing(next(name for name in names if not name.exists()), durable=False) as file:
                classifier.heatmap(path).overlay().save(file, "PNG")
    return int(failed)


def _cells(answer: Prediction | PhotoError, top: int) -> list[str]:
    if isinstance(answer, PhotoError):
        return [""] * (2 * top + 1) + [str(answer)]
    ranks = [cell for label, probability in answer for cell in (to_cell(label), f"{probability:.6f}")]
    return [*ranks, str(answer.unknown).lower(), ""]


def write_features(model: str | None, backbone: dict[str, Any], places: list[Path], out: Path) -> int:
    """Returns the exit status."""
    if model and backbone:
        raise UsageError("Give either --model or a backbone's flags.")
    if out.suffix not in (".npz", ".csv"):
        raise UsageError(f'--out names an .npz or a .csv file, not "{out}".')
    paths, vectors, failed = [], [], False
    for path, result in (load(model) if model else _backbone(backbone)).embed(_each_photo(places)):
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

            frame = pd.DataFrame(np.stack(vectors), index=map(to_cell, paths)).add_prefix("feature_", axis=1)
            frame.to_csv(file, index_label="path", errors="backslashreplace")
    print(f"{counted(len(paths), 'photo')}, {len(vectors[0]):,} features each: {out}")
    return int(failed)


def _backbone(values: dict[str, Any]) -> Classifier:
    from ..export.torch_classifiers import BackboneClassifier
    from ..settings.ini_file import resolve_settings

    return BackboneClassifier(resolve_settings(values))
