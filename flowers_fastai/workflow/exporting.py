"""`flowers export`: rolling back to a stage, INT8, and the bare network."""

from pathlib import Path

from ..errors import FlowersError, UsageError
from ..export.variants import bare_network, quantise
from ..files import write_file
from ..runs.folder import RunFolder
from ..terminal import say
from .reopen import photos_of_run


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
    if stage and stage not in metrics.stages:
        raise UsageError(f'"{run}" has no stage "{stage}". It has: {", ".join(metrics.stages) or "none yet"}.')
    if not metrics.chosen:
        raise FlowersError(f'"{run}" has not finished. Run its training command again.')
    with folder.locked():
        wanted = next((name for name in metrics.stages if name == stage), metrics.chosen)
        if wanted != metrics.chosen or not folder.onnx.exists() or not (metrics.finished or metrics.by_hand):
            from .trainer import Trainer

            Trainer(folder, folder.settings(), photos_of_run(folder, data, data_dir), pretrained=False).publish(wanted)
            say(f"The run's model is now {wanted}. Test: {folder.metrics().test}")
        if not (int8 or plain):
            return folder.onnx
        content = folder.onnx.read_bytes()
        if int8:
            result = quantise(folder.onnx, photos_of_run(folder, data, data_dir))
            say(
                f"Validation accuracy {result.accuracy_before:.1%} in fp32, {result.accuracy_after:.1%} in INT8; "
                f"{len(content) / 1e6:.0f} MB to {len(result.content) / 1e6:.0f} MB"
            )
            content = result.content
        write_file(file := folder.variant(int8=int8, plain=plain), bare_network(content) if plain else content)
    return file
