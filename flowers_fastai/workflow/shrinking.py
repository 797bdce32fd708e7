"""A run's model in 8 bits."""

from ..datasets.photo_set import PhotoSet
from ..export.quantising import check_quantised, quantise
from ..runs.folder import RunFolder
from ..support.terminal import say


def in_int8(folder: RunFolder, content: bytes, photos: PhotoSet) -> bytes:
    """`content` is the run's model.onnx."""
    small = quantise(content, photos)
    before, after = check_quantised(content, small, photos)
    say(f"Validation accuracy {before:.1%} in fp32, {after:.1%} in INT8")
    return small
