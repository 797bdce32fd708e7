"""What the report and the viewer point out."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageOps

from ..photos.decoding import open_photo
from ..runs.records import Epoch
from ..support.errors import PhotoError
from ..tasks.scores import ClassRow, Scores

_OVERFIT_RISE = 0.05


def worst_classes(scores: Scores, top: int = 10) -> list[ClassRow]:
    missed = [row for row in scores.per_class if row.recall is not None and row.recall < 1]
    return sorted(missed, key=lambda row: row.recall or 0)[:top]


def overfitting_remark(epochs: Sequence[Epoch]) -> str | None:
    """When validation loss has turned upwards for good while training loss went on falling."""
    lowest, last = min(epochs, key=lambda epoch: epoch.valid_loss), epochs[-1]
    rose = all(epoch.valid_loss > lowest.valid_loss + _OVERFIT_RISE for epoch in epochs[-2:])
    if not (rose and last.train_loss < lowest.train_loss):
        return None
    return (
        f"overfits: validation loss was lowest at epoch {lowest.epoch} ({lowest.valid_loss:.2f}) and rose to "
        f"{last.valid_loss:.2f} while training loss kept falling. More photos, more augmentation or fewer epochs help."
    )


def thumbnail(path: str | Path, side: int) -> Image.Image | None:
    """None if the photo is gone."""
    try:
        return ImageOps.fit(open_photo(path, at_least=side), (side, side))
    except PhotoError:
        return None
