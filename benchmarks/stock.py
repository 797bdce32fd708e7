"""The peer: the same model and photos in stock fastai, with nothing of this package in the Learner."""

from pathlib import Path

import pandas as pd
import torch
from fastai.vision import all as fv
from safetensors.torch import load_file
from torchvision.models import resnet50

from flowers_fastai import load


def groups(model):
    early = [model.conv1, model.bn1, model.layer1, model.layer2]
    return [
        fv.params(torch.nn.Sequential(*early)),
        *(fv.params(part) for part in (model.layer3, model.layer4, model.fc)),
    ]


def stock_learner(run: Path, stage: str) -> fv.Learner:
    """Holds the weights of one stage of a ResNet-50 run."""
    table = pd.read_csv(run / "splits.csv").query("split != 'test'").assign(is_valid=lambda t: t.split == "valid")
    dls = fv.DataBlock(
        blocks=(fv.ImageBlock, fv.CategoryBlock(load(run).classes, sort=False)),
        get_x=fv.ColReader("path"),
        get_y=fv.ColReader("label"),
        splitter=fv.ColSplitter(),
        item_tfms=fv.RandomResizedCrop(224, min_scale=0.25),
        batch_tfms=[fv.Flip(), fv.Normalize.from_stats(*fv.imagenet_stats)],
    ).dataloaders(table, bs=32)
    model = resnet50(num_classes=len(dls.vocab))
    weights = load_file(run / "checkpoints" / f"{stage}.safetensors")
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return fv.Learner(dls, model, splitter=groups, metrics=fv.accuracy, train_bn=False)
