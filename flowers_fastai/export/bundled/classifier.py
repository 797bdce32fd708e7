"""Answers photos with the model in this folder. It needs only Python 3.14 and what requirements.txt lists.

    from classifier import Classifier

    answer = Classifier().predict("photo.jpg")
    answer.label, answer.labels, answer.probabilities, answer.unknown

From a shell: python classifier.py PHOTO...

`flowers export` made this file of the code that read the photos in training. `Classifier` is at its end.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

from ...inference.classifier import Prediction
from ...inference.runtime import onnxruntime
from ...inference.seal import is_intact
from ...photos.decoding import PhotoSource
from ...photos.preprocessing import Preprocessing
from ...support.errors import FlowersError, PhotoError, named


class Classifier:
    """`folder` holds model.onnx and classes.json. Make one and keep it: it is safe to share between threads."""

    def __init__(self, folder: str | os.PathLike[str] = Path(__file__).parent) -> None:
        file = Path(folder, "model.onnx")
        if not is_intact(model := file.read_bytes()):
            raise FlowersError(f'"{file}" is damaged. Copy it again.')
        self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        facts = json.loads(Path(folder, "classes.json").read_bytes())
        self.classes: list[str] = facts["classes"]
        self.multi_label: bool = facts["multi_label"]
        self._thresholds = facts["thresholds"]
        self._preprocessing = Preprocessing.from_stored(facts["preprocessing"])

    def predict(self, photo: PhotoSource, top: int | None = None) -> Prediction:
        """The answer for a path, bytes, an open file, a PIL image or a uint8 array. A bad one raises `PhotoError`.

        `top` is the most labels to give: by default three, or with several labels a photo all that apply.
        """
        if top is not None and top < 1:
            raise ValueError(f"top must be at least 1, not {top}.")
        image = named(self._preprocessing.square, photo)[None]
        probabilities, unknown, *labels = (output[0] for output in self._session.run(None, {"image": image}))
        if self.multi_label:
            best = [i for i in np.argsort(-probabilities, kind="stable") if labels[0][i]][:top]
        else:
            best = list(np.argsort(-probabilities / self._thresholds, kind="stable")[: top or 3])
        return Prediction([self.classes[i] for i in best], probabilities[best].tolist(), bool(unknown))


def main(photos: list[str]) -> int | str:
    """Prints a line for each photo, and returns what `sys.exit` takes."""
    if not photos:
        return "Usage: python classifier.py PHOTO..."
    classifier, status = Classifier(), 0
    for photo in photos:
        try:
            print(f"{photo}: {classifier.predict(photo)}")
        except PhotoError as error:
            print(error, file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
