import numpy as np
import pytest
import torch
from helpers import SPECIES, noise

from flowers_fastai.backbones.build import build_network
from flowers_fastai.backbones.catalogue import preprocessing_for
from flowers_fastai.export import writer
from flowers_fastai.export.trained_model import TrainedModel
from flowers_fastai.features.heads import Head
from flowers_fastai.settings.fields import ModelSettings
from flowers_fastai.tasks.calibration import Calibration
from flowers_fastai.tasks.choosing import make_task
from flowers_fastai.training.extractor import Pipeline, give_head, normalised


@pytest.fixture(scope="session")
def tagger_model(photos):
    """A model with several labels a photo: the species, and for asters and poppies one more, which looks like HTML.

    EdgeNeXt has convolutions, attention, GELU and computed positions, and so all that other runtimes trip over.
    """
    settings = ModelSettings(backbone="edgenext_xx_small.in1k", image_size=64)
    task = make_task([*SPECIES, "<img src=x> & é"], multi_label=True)
    network, how = build_network(settings, len(task.classes)).eval(), preprocessing_for(settings)
    paths = sorted(photos.glob("*/*.jpg"))
    targets = task.targets([p.parent.name, *([] if p.parent.name == "tulip" else task.classes[3:])] for p in paths)
    with torch.no_grad():
        _, *depths = Pipeline(network, None)(normalised(np.stack([how.crop(path) for path in paths]), how))
    train, valid = ([depth.numpy()[start::2] for depth in depths] for start in (0, 1))
    weight = np.linalg.lstsq(train[0], 2.0 * targets[::2] - 1)[0].T.astype(np.float32)
    give_head(network, Head(weight, np.zeros(len(weight), np.float32), penalty=0.0))
    calibration = Calibration.fit(task, valid[0] @ weight.T, targets[1::2], valid, train)
    return TrainedModel(network, task, how, calibration)


@pytest.fixture(scope="session")
def tagger(tagger_model):
    """Its export, which must not need the slow exporter."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(writer, "captured")
        return writer.to_onnx(tagger_model, writer.Samples.drawn())


@pytest.fixture
def varied_photos(photos):
    """One of each class, and one of none."""
    return [*sorted(photos.glob("*/2.jpg")), noise("static.png", size=(90, 70)).absolute()]
