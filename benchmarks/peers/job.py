"""A training job, as every engine is given it."""

import json
import sys
import time
from dataclasses import dataclass

import pandas as pd
import psutil
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

GROUPS = ("layer3", "layer4", "head")
ON_GPU = torch.cuda.is_available()


@dataclass
class Fit:
    """One cycle. `rates` are those of the last groups of GROUPS; all before them is frozen."""

    epochs: int
    rates: list[float]
    head_keep: float = 1.0
    pct_start: float = 0.25

    @property
    def fastai_rates(self):
        """fastai wants one for each group, the early layers and other frozen ones included."""
        return [self.rates[0]] * (len(GROUPS) + 1 - len(self.rates)) + self.rates


@dataclass
class Job:
    table: str
    fits: list[Fit]
    label_smoothing: float = 0.0
    batch_size: int = 32
    views: int = 0
    """Ours alone can reuse them."""

    def photos(self):
        return pd.read_csv(self.table).query("split != 'test'").reset_index(drop=True)


def pretrained_backbone():
    weights = load_file(hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors"))
    return {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}


def start_of_clock():
    """The process's start. On a GPU, imports would outweigh the job, so it is now."""
    return time.time() if ON_GPU else psutil.Process().create_time()


def serve(engine):
    """Runs the job given as JSON. `engine(job, report)` calls `report(accuracy)` when ready, and after each epoch."""
    given, began, marks = json.loads(sys.argv[1]), start_of_clock(), []
    torch.manual_seed(0)
    job = Job(**{**given, "fits": [Fit(**fit) for fit in given["fits"]]})
    engine(job, lambda accuracy: marks.append({"at": time.time() - began, "accuracy": accuracy}))
    print(json.dumps(marks))
