"""Several labels a photo work wherever one does."""

import csv
import json
import random

import numpy as np
import pytest
from fastai.vision import all as fv
from helpers import SMALL, SPECIES, THREE_STAGES, TINY, flags, interrupt_after, noise
from PIL import Image

from flowers_fastai import ConfusionStats, ExportOnnx, Settings, fast_dls, load, train_all, transfer_learner
from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.inference.runtime import onnxruntime
from flowers_fastai.viewer import dashboard_core

CORNERS = {"aster": (8, 8), "poppy": (64, 8), "tulip": (36, 64)}


def draw_bed(path, names):
    """Each kind of flower has its place on a blurred ground."""
    bed = Image.open(noise(path, int(path.stem), (6, 6))).resize((128, 128), Image.BICUBIC)
    for name in names:
        bed.paste(draw_flower(SPECIES[name], path.name).crop((40, 40, 160, 160)).resize((56, 56)), CORNERS[name])
    bed.save(path, "JPEG")
    return path


@pytest.fixture(scope="module")
def beds(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("data") / "beds", random.Random(0)
    labels = {f"{i}.jpg": tuple(name for name in SPECIES if chance.random() < 0.45) for i in range(120)}
    rows = [
        (draw_bed(folder / "images" / file, names).name, *(int(n in names) for n in SPECIES))
        for file, names in labels.items()
    ]
    with (folder / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("file", *SPECIES), *rows])
    return folder, labels


@pytest.fixture(scope="module")
def tagger(beds, tmp_path_factory):
    """Three stages and a refit, interrupted once."""
    schedule = {**SMALL, **THREE_STAGES, "trials": 2, "refit": True, "zoom": 1.0, "flip": "none", "head_lr": 1e-2}
    arguments = {"settings": Settings(), "out": tmp_path_factory.mktemp("runs") / "beds", **schedule}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, 7)
        train_all(beds[0], **arguments)
    return train_all(beds[0], **arguments)


def test_the_run_is_chosen_and_reported_by_mean_average_precision(tagger):
    metrics = tagger.metrics
    assert (
        metrics["classes"] == list(SPECIES)
        and metrics["metric"] == metrics["search"]["metric"] == "mean_average_precision"
    )
    assert metrics["test"]["mean_average_precision"] > 0.75 and metrics["test"]["f1"] > 0.6
    assert "Test mean average precision" in tagger.folder.report.read_text()
    curve = dashboard_core.get_training_comparison(tagger)["feature_extract"]
    assert max(curve) == pytest.approx(metrics["stages"]["feature_extract"]["valid_mean_average_precision"], abs=1e-3)


def test_every_form_gives_the_labels_that_pass_their_thresholds(tagger, beds, flowers):
    folder, labels = beds
    paths = [folder / "images" / file for file in labels]
    answers = tagger.predict(paths)
    assert np.mean([set(a.labels) == set(names) for a, names in zip(answers, labels.values(), strict=True)]) > 0.5
    assert {len(answer) for answer in answers} == {0, 1, 2, 3}
    session = onnxruntime.InferenceSession(tagger.folder.onnx)
    passed = session.run(["labels"], {"image": np.stack([tagger.prepare(path) for path in paths])})[0]
    assert [set(np.array(tagger.classes)[row]) for row in passed] == [set(answer.labels) for answer in answers]
    assert passed.tolist() == [
        [name in a.labels for name in SPECIES]
        for a in load(tagger.folder.learner(tagger.folder.metrics.published)).predict(paths)
    ]

    both, none = (next(p for p, a in zip(paths, answers, strict=True) if len(a) == n) for n in (2, 0))
    assert "no label applies" in flowers("predict", tagger.path, none, "--heatmaps", "why").out
    assert len(json.loads(flowers("predict", tagger.path, both, "--format", "json").out)["labels"]) == 2
    (wide,) = csv.DictReader(flowers("predict", tagger.path, both, "--format", "wide").out.splitlines())
    assert wide["label"].split("; ") == dashboard_core.predict_flower(both, tagger).labels and all(
        wide[n] for n in SPECIES
    )
    assert tagger.predict(noise("static.png", size=(90, 90))).unknown


def test_evaluate_and_the_audit_take_several_labels(tagger, beds, flowers):
    scores = json.loads(flowers("evaluate", tagger.path, tagger.folder.splits_file, "--format", "json").out)
    assert scores["mean_average_precision"] == pytest.approx(tagger.metrics["test"]["mean_average_precision"], abs=0.02)
    report = json.loads(flowers("audit", beds[0], "--format", "json", *flags(**SMALL)).out)
    assert report["classes"] == 3 and len(report["wrong_label"]) < 12 and not report["conflict"]


def test_a_multi_category_block_trains_on_the_fast_path_and_exports(beds):
    folder, labels = beds
    block = fv.DataBlock(
        (fv.ImageBlock, fv.MultiCategoryBlock), get_items=fv.get_image_files,
        get_y=lambda path: list(labels[path.name]), splitter=fv.RandomSplitter(seed=0), item_tfms=fv.Resize(32),
    )  # fmt: skip
    learn, stats = (
        transfer_learner(fast_dls(block, folder, bs=8), TINY["backbone"], weights="random", views=1),
        ConfusionStats(),
    )
    learn.fit(2, 1e-2, cbs=[ExportOnnx("m.onnx"), stats])
    assert (
        learn.prefix_cache.nbytes
        and learn.history[-1].valid_mean_average_precision
        and stats.confusion.matrix.shape == (3, 3)
    )
    assert load("m.onnx").task.multi_label and set(learn.predict(folder / "images/0.jpg")[0]) <= set(SPECIES)
