"""Answering beside stock fastai on ResNet-50: python benchmarks/peers/answers.py RUN, a run on Flowers102."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from fastai.torch_core import trainable_params
from job import pretrained_backbone
from stock_fastai import stock_learner

from flowers_fastai import load
from flowers_fastai.workflow.exporting import export_run

STOCK_COLD = "import sys; from fastai.vision.all import *; print(load_learner(sys.argv[1]).predict(sys.argv[2])[0])"


def seconds(job):
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def compare(title, jobs, rounds):
    """Sides take turns, so that a noisy moment falls on all of them."""
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            times[name].append(job())
    stock = median(times["stock"])
    print(
        title,
        *(f"{name} {median(t):.4f} s ({stock / median(t):.2f}x)" for name, t in times.items()),
        sep="  ",
        flush=True,
    )


def main(path):
    run = load(path)
    files = {"model.onnx": run.folder.onnx}
    if not run.metrics["max_mb"]:
        files["int8"] = export_run(path, int8=True)[0]
    ours = {name: load(file) for name, file in files.items()}
    photos = [photo.path for photo in run.folder.photos().split("test")[::6][:1000]]
    table = pd.read_csv(path / "splits.csv").query("split != 'test'")
    learn = stock_learner(table, run.classes, pretrained_backbone())
    learn.splitter = trainable_params  # A new process could not import ours, and answering needs none.

    def warm(predict):
        return median(seconds(partial(predict, photo)) for photo in photos[::25])

    def process(*arguments):
        return seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))

    with learn.no_bar(), tempfile.TemporaryDirectory() as folder:
        compare("one photo, warm", {n: partial(warm, m.predict) for n, m in {"stock": learn, **ours}.items()}, 5)
        learn.export(pickled := Path(folder, "stock.pkl"))
        cold = {
            name: partial(process, "-m", "flowers_fastai", "predict", file, photos[0]) for name, file in files.items()
        }
        compare("a new process", {"stock": partial(process, "-c", STOCK_COLD, pickled, photos[0]), **cold}, 5)
        many = {name: partial(seconds, partial(model.predict, photos)) for name, model in ours.items()}
        stock = partial(seconds, lambda: learn.get_preds(dl=learn.dls.test_dl(photos)))
        compare(f"{len(photos):,} photos", {"stock": stock, **many}, 1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
