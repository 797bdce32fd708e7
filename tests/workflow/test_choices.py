"""What each setting that steers a run really does."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import HEAD_ONLY, TINY, draw_set, flags

from flowers_fastai import image_dls, load, transfer_learner
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.export.trained_model import read_weights
from flowers_fastai.runs.best_epoch import best_epoch
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.opening import OpenRun
from flowers_fastai.runs.records import Epoch
from flowers_fastai.training import recipes
from flowers_fastai.workflow.trainer import Trainer


@pytest.mark.parametrize(("balance", "winner"), [(False, 0), (True, 1)])
def test_on_uneven_classes_epochs_and_stages_are_chosen_by_the_announced_metric(flowers, balance, winner):
    draw_set(Path("d"), count=7), draw_set(Path("d"), count=30, names=["aster"])
    result = flowers(
        "train", "d", "--out", "run", "--balance" if balance else "--no-balance", *flags(**TINY, **HEAD_ONLY)
    )
    said = "every class counts alike" if balance else "every photo counts alike"
    assert said in result.err and said in Path("run/report.html").read_text()
    metrics, scores = RunFolder("run").metrics, [(0.8, 0.4), (0.6, 0.7)]
    metrics.stages = {
        stage: metrics.stages["feature_extract"].model_copy(
            update={"valid_accuracy": a, "valid_mean_class_accuracy": b}
        )
        for stage, (a, b) in zip(("feature_extract", "finetuned"), scores, strict=True)
    }
    assert metrics.best_stage() == list(metrics.stages)[winner]
    assert best_epoch([Epoch(i, 1, 1, *pair, 1) for i, pair in enumerate(scores)], metrics.metric).epoch == winner
    common, *rare = load("run").thresholds
    assert common > 2 * max(rare) if balance else common == max(rare)


@pytest.mark.parametrize("update", [True, False])
def test_update_batchnorm_decides_whether_unfrozen_statistics_move(photos, update):
    learn = transfer_learner(image_dls(photos, **TINY), update_batchnorm=update)
    norm = learn.model.layer4[0].bn1
    mean, weight = norm.running_mean.clone(), norm.weight.clone()
    learn.freeze_to(-2)
    learn.fit(1)
    assert torch.equal(norm.running_mean, mean) != update and not torch.equal(norm.weight, weight)


@pytest.mark.parametrize(
    ("step", "changes", "share"),
    [(1, {}, 0.1), (1, {"head_keep": 1.0}, 1.0), (3, {"head_keep": 0.5}, 0.5), (3, {"search_head": "fresh"}, None)],
)
def test_head_keep_and_search_head_decide_the_head_that_a_stage_starts_with(
    run, photos, monkeypatch, step, changes, share
):
    settings = run.folder.settings().model_copy(update=changes)
    trainer = Trainer(OpenRun(RunFolder(shutil.copytree(run.path, "run")), settings, prepare_photos(photos, settings)))

    def look(callback):
        raise KeyboardInterrupt(callback.model.fc.weight.detach().cpu().flatten())

    monkeypatch.setattr(recipes.SeedEpochs, "before_epoch", look)
    with pytest.raises(KeyboardInterrupt) as start:
        trainer.execute(trainer.plan()[step])
    head, trained = start.value.args[0], read_weights(run.folder.weights("feature_extract"))[0]["fc.weight"].flatten()
    assert torch.allclose(head, share * trained) if share else torch.cosine_similarity(head, trained, dim=0) < 0.3


def test_a_leak_that_the_data_brings_is_said_beside_the_figure(flowers):
    draw_set(Path("d/train"), count=8), draw_set(Path("d/test"), count=2)
    result = flowers("train", "d", "--out", "run", *flags(**TINY, **HEAD_ONLY))
    assert "of the 6 test photos have a copy" in result.err.split("Test:")[1]
    assert "so the figure may flatter" in Path("run/report.html").read_text()
