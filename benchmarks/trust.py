"""How far a run's export can be trusted.

python benchmarks/trust.py agreement RUN        model.onnx, and model.int8.onnx if it is there, against the Learner
python benchmarks/trust.py unknown RUN FOLDER   the share of up to 1,000 photos in FOLDER that is marked unknown
python benchmarks/trust.py heatmaps RUN         hiding the hottest square against hiding a random one
"""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flowers_fastai import load
from flowers_fastai.inference.heatmap import GRID, hide
from flowers_fastai.photos.finding import photos_under
from flowers_fastai.tasks.reliability import calibration_error, reliability


def spread(items, count):
    return items[:: max(1, len(items) // count)][:count]


def agreement(run):
    from fastai.learner import load_learner

    photos = run.folder.photos().split("test")
    paths, true = [photo.path for photo in photos], np.array([photo.label for photo in photos])
    learn = load_learner(run.folder.learner("refit" if run.metrics["refitted"] else run.metrics["chosen"]))
    learners = np.array(run.classes)[learn.get_preds(dl=learn.dls.test_dl(paths))[0].argmax(dim=1)]
    print(f"Learner, {learn.precision}: accuracy {(learners == true).mean():.2%}", flush=True)
    for file in filter(Path.exists, (run.folder.onnx, run.folder.variant(int8=True, plain=False))):
        answers = load(file).predict(paths)
        labels, confidence = np.array([a.label for a in answers]), np.array([a.probabilities[0] for a in answers])
        print(
            f"{file.name}: accuracy {(labels == true).mean():.2%}, agrees on {(labels == learners).mean():.2%}, "
            f"calibration error {calibration_error(reliability(confidence, labels == true)):.4f}, "
            f"kept {1 - np.mean([a.unknown for a in answers]):.2%}",
            flush=True,
        )


def unknown(run, folder):
    answers = run.predict(spread(list(photos_under(Path(folder))), 1000))
    print(f"{np.mean([answer.unknown for answer in answers]):.1%} of {len(answers):,} marked unknown")


def heatmaps(run, cells=3):
    """The hidden square is larger than those that made the map."""
    random, falls = np.random.default_rng(0), []
    for photo in spread(run.folder.photos().split("test"), 30):
        heat = run.heatmap(photo.path)
        pixels, sums = np.asarray(heat.photo), sliding_window_view(heat.values, (cells, cells)).sum(axis=(2, 3))
        corners = [np.unravel_index(sums.argmax(), sums.shape), *random.integers(0, GRID - cells + 1, (4, 2))]
        answers = run.predict([pixels, *(hide(pixels, *corner, cells) for corner in corners)], top=len(run.classes))
        whole, hottest, *others = (dict(answer)[heat.label] for answer in answers)
        falls.append((whole - hottest, whole - np.mean(others)))
    hottest, other = np.array(falls).T
    print(
        f"probability falls by {hottest.mean():.3f} for the hottest square and {other.mean():.3f} for a random one; "
        f"more on {(hottest > other).sum()} of {len(falls)} photos"
    )


if __name__ == "__main__":
    {"agreement": agreement, "unknown": unknown, "heatmaps": heatmaps}[sys.argv[1]](load(sys.argv[2]), *sys.argv[3:])
