"""classes.json: an exported model's metadata, for the runtimes that cannot read it from the file."""

import json
from dataclasses import asdict
from typing import Any

import onnx

from ..photos.preprocessing import Preprocessing
from ..runs.folder import RunFolder
from ..support.errors import UsageError
from ..support.terminal import say


def facts_of(model: onnx.ModelProto) -> dict[str, Any]:
    """What it takes to feed the model and to read its outputs, with what a file of format 1 took for granted."""
    stored = {entry.key: entry.value for entry in model.metadata_props}

    def fact(name: str, default: object = None) -> Any:
        return json.loads(stored[name]) if name in stored else default

    return {
        "classes": fact("classes"),
        "multi_label": fact("multi_label", False),
        "thresholds": fact("thresholds", [1.0] * len(fact("classes"))),
        "preprocessing": asdict(Preprocessing.from_stored(fact("preprocessing"))),
        "licence": fact("licence", "unknown"),
    }


def classes_json(content: bytes) -> str:
    """The text of classes.json, from the bytes of an exported model."""
    return json.dumps(facts_of(onnx.load_from_string(content)), ensure_ascii=False, indent=1) + "\n"


def write_classes(folder: RunFolder, content: bytes) -> None:
    """Gives a run the classes.json of its model, `content`. In an older run, the user may have taken that name."""
    file, text = folder.classes_file, classes_json(content).encode()
    try:
        folder.manifest.check_free([file])
    except UsageError:
        say(f'"{file}" was not written by this run, and is left as it is.')
        return
    if not (file.exists() and file.read_bytes() == text):
        folder.manifest.write(file, text)
