"""What it takes to open a run folder of format 1, which has no manifest and knows less about its stages."""

from pathlib import Path
from typing import Any

from ..support.own_files import FORMAT_1_FILE

FORMER_DEFAULTS = ("balance", "resize")
"""Their defaults have changed, so a run that began in format 1 goes on with its own unless the user names them."""


def own_files(folder: Path) -> list[str]:
    """The names of the files in a run that format 1 writes."""
    found = (path for pattern in ("*", "*/*", "logs/*/*") for path in folder.glob(pattern))
    return [name for path in found if FORMAT_1_FILE.fullmatch(name := path.relative_to(folder).as_posix())]


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Its metrics.json, with what format 1 took for granted."""
    metric, data, search = "mean_class_accuracy", stored["data"], stored["search"]
    return stored | {
        "began_in_format": 1,
        "began": 0.0,
        "metric": metric,
        "search": search and search | {"metric": None if stored["by_hand"] else metric},
        "data": data | {"photos": {split: sum(counts) for split, counts in data["counts"].items()}},
    }
