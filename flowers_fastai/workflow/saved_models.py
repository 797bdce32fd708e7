"""Builds a run's models again from their records, without loaders or photos."""

import torch

from ..backbones.build import build_network
from ..backbones.catalogue import find_backbone, preprocessing_for
from ..backbones.network import Network
from ..export.trained_model import TrainedModel, read_weights
from ..inference.onnx_classifier import OnnxClassifier
from ..runs.folder import RunFolder
from ..runs.records import ModelRecord
from ..settings.fields import MODEL_SHAPE, ModelSettings, Settings
from ..support.errors import FlowersError, UsageError
from ..tasks.choosing import make_task


def shape_of(folder: RunFolder, name: str) -> ModelSettings:
    """The settings that give the network of a stage, or of the refit."""
    record = folder.metrics.stages[folder.metrics.stage_of(name)].model
    return (
        record.settings()
        if record
        else ModelSettings(**folder.settings().model_dump(include=MODEL_SHAPE), weights="random")
    )


def saved_model(folder: RunFolder, name: str) -> TrainedModel:
    """A stage, or the refit."""
    metrics, record = folder.metrics, _record_of(folder, name)
    network = build_network(record.settings(), len(metrics.classes))
    resampling = load_weights(network, folder, name)
    assert network.calibration
    task = make_task(metrics.classes, metrics.multi_label)
    return TrainedModel(network, task, record.preprocessing, network.calibration, resampling, record.licence)


def load_weights(network: Network, folder: RunFolder, name: str) -> torch.Tensor | None:
    """Gives the network a saved model's weights and calibration, and returns that model's resampling."""
    tensors, calibration, resampling = read_weights(folder.verified(folder.weights(name)))
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise FlowersError(f'"{folder.weights(name)}" was saved from another backbone, or for other classes.') from None
    network.calibration = calibration
    return resampling


def run_to_inherit(settings: Settings) -> RunFolder | None:
    """The run whose model and splits a new one starts from.

    A cross-validated run has learned only a head. The preset auto solves that anew, so it may test on any photo.
    """
    if not settings.from_run:
        return None
    earlier = RunFolder(settings.from_run)
    chosen_stage(earlier)
    return None if settings.preset == "auto" and earlier.metrics.data.folds else earlier


@torch.no_grad()
def inherit(network: Network, classes: list[str], earlier: RunFolder) -> None:
    """Takes an earlier run's chosen weights, with the head's rows matched by class name."""
    state, *_ = read_weights(earlier.verified(earlier.weights(chosen_stage(earlier))))
    rows = {name: row for row, name in enumerate(earlier.metrics.classes)}
    for name, fresh in network.fc.named_parameters(prefix="fc"):
        state[name] = torch.stack([state[name][rows[c]] if c in rows else fresh[i] for i, c in enumerate(classes)])
    try:
        network.load_state_dict(state)
    except RuntimeError:
        raise UsageError(f'"{earlier.path}" was trained with another backbone or image size.') from None


def chosen_stage(folder: RunFolder) -> str:
    """The stage in the run's model.onnx. Refuses a run that has none yet."""
    if not folder.metrics.chosen:
        raise UsageError(f'"{folder.path}" has no model yet. Run its training command again.')
    return folder.metrics.chosen


def _record_of(folder: RunFolder, name: str) -> ModelRecord:
    if record := folder.metrics.stages[folder.metrics.stage_of(name)].model:
        return record
    # Format 1 has one model shape for a run. Only its export knows the preprocessing of a user's own DataBlock.
    shape = shape_of(folder, name)
    try:
        how = OnnxClassifier(folder.onnx).preprocessing if folder.metrics.by_hand else preprocessing_for(shape)
    except FlowersError:
        raise FlowersError(
            f'"{folder.onnx}" is missing or damaged, and nothing else in this run says how its photos are prepared. '
            "Save a stage again, with load_stage and save_stage."
        ) from None
    return ModelRecord(
        **shape.model_dump(include=MODEL_SHAPE), preprocessing=how, licence=find_backbone(shape.backbone).licence
    )
