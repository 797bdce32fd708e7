"""`flowers export`: rolling back to a stage, INT8, and the bare network."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..datasets.photo_set import PhotoSet
from ..export.variants import bare_network, check_quantised, quantise
from ..runs.folder import RunFolder
from ..runs.records import REFIT
from ..support.errors import FlowersError, UsageError
from ..support.files import write_file
from ..support.terminal import say
from .reopen import photos_of_run

if TYPE_CHECKING:
    from .trainer import Trainer


def export_run(
    run: Path,
    stage: str | None = None,
    int8: bool = False,
    plain: bool = False,
    data: str | None = None,
    data_dir: Path | None = None,
) -> Path:
    """Returns the file that was written."""
    folder = RunFolder(run)
    metrics = folder.metrics()
    known = [*metrics.stages, *[REFIT] * bool(metrics.refit)]
    if stage and stage not in known:
        raise UsageError(f'"{run}" has no stage "{stage}". It has: {", ".join(known) or "none yet"}.')
    if not metrics.chosen:
        raise FlowersError(f'"{run}" has not finished. Run its training command again.')
    photos = cache(lambda: photos_of_run(folder, data, data_dir))
    with folder.locked():
        refitted = stage == REFIT if stage else metrics.refitted
        named = next((name for name in metrics.stages if name == stage), metrics.chosen)
        wanted = metrics.refit.stage if metrics.refit and refitted else named
        is_published = folder.onnx.exists() and (metrics.finished or metrics.by_hand)
        if (wanted, refitted) != (metrics.chosen, metrics.refitted) or not is_published:
            _trainer(folder, photos()).publish(wanted, refitted)
            say(f"The run's model is now {wanted}{', refitted' * refitted}. Test: {folder.metrics().test}")
        if not (int8 or plain):
            return folder.onnx
        content = folder.onnx.read_bytes()
        if int8:
            content = _in_int8(folder, content, photos())
        write_file(file := folder.variant(int8=int8, plain=plain), bare_network(content) if plain else content)
    return file


def _in_int8(folder: RunFolder, content: bytes, photos: PhotoSet) -> bytes:
    metrics, judged = folder.metrics(), content
    if metrics.refitted:  # It has trained on the validation photos, so they judge its stage in its place.
        from ..export.writer import to_onnx

        judged = to_onnx(_trainer(folder, photos).learner(metrics.chosen))
    small = quantise(judged, photos)
    before, after = check_quantised(judged, small, photos)
    say(
        f"Validation accuracy {before:.1%} in fp32, {after:.1%} in INT8{', before the refit' * metrics.refitted}; "
        f"{len(judged) / 1e6:.0f} MB to {len(small) / 1e6:.0f} MB"
    )
    return quantise(content, photos) if metrics.refitted else small


def _trainer(folder: RunFolder, photos: PhotoSet) -> "Trainer":
    from .trainer import Trainer  # Only some exports need torch.

    return Trainer(folder, folder.settings(), photos, pretrained=False)
