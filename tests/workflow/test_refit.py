import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SMALL, THREE_STAGES, flags

from flowers_fastai import Settings, load, train_all
from flowers_fastai.backbones.build import build_network
from flowers_fastai.export.trained_model import read_weights
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.settings.checking import make_settings
from flowers_fastai.support.errors import UsageError
from flowers_fastai.training import recipes

SCHEDULE = {**SMALL, **THREE_STAGES}


@pytest.fixture(scope="module")
def refitted(run, photos, tmp_path_factory):
    """The shared run with a refit added, and the photos of each fit that this took."""
    out, fits, follow = shutil.copytree(run.path, tmp_path_factory.mktemp("refit") / "run"), [], recipes.follow

    def noting(recipe, learn, *arguments, **options):
        fits.append({photo.sha256 for photo in learn.dls.train_ds.items})
        follow(recipe, learn, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "follow", noting)
        return train_all(photos, settings=Settings(), out=out, refit=True, **SCHEDULE), fits


def test_a_refit_is_one_more_fit_on_all_but_the_test_photos(run, refitted):
    after, fits = refitted
    assert fits == [{photo.sha256 for photo in run.folder.photos().photos if photo.split != "test"}]
    assert after.metrics["refitted"] and after.metrics["refit"]["photos"] == len(fits[0])
    assert "Its refit" in after.folder.report.read_text()


def test_it_keeps_what_validation_said_before(run, refitted):
    after = refitted[0]
    assert all(after.metrics[key] == run.metrics[key] for key in ("chosen", "stages", "valid"))
    (old, before, _), (new, kept, _) = (read_weights(after.folder.weights(n)) for n in (run.metrics["chosen"], "refit"))
    assert kept.to_stored() | {"known": None} == before.to_stored() | {"known": None}
    assert not torch.equal(old["fc.weight"], new["fc.weight"])


def test_the_export_is_the_refit_and_can_be_rolled_back_and_forth(run, refitted, photos, flowers):
    def answer(model):
        return load(model).predict(photos / "tulip/3.jpg").probabilities

    copy = shutil.copytree(refitted[0].path, "copy")
    refits = answer(copy)
    assert refits != answer(run.path) and np.allclose(refits, answer("copy/models/refit.pkl"), atol=1e-3)
    assert flowers("export", copy, "--stage", run.metrics["chosen"]).status == 0
    assert answer(copy) == answer(run.path) and RunFolder(copy).metrics.test == run.folder.metrics.test
    result = flowers("export", copy, "--stage", "refit", "--int8")
    assert result.status == 0 and answer(copy) == refits
    small = np.array(answer("copy/model.int8.onnx"))
    assert np.abs(small - refits).max() < 0.05
    assert "Left out: 60" in flowers("evaluate", copy, photos).out


def test_a_refit_on_every_photo_keeps_the_test_figures_of_its_stage(run, run_copy, photos, flowers):
    result = flowers("train", photos, "--refit-all", *flags(out=run_copy, **SCHEDULE))
    folder = RunFolder(run_copy)
    assert folder.metrics.refitted and folder.metrics.refit.photos == 72 and "before the refit" in result.err
    assert folder.metrics.test == run.folder.metrics.test and "on every photo" in folder.report.read_text()
    assert folder.onnx.read_bytes() != run.folder.onnx.read_bytes()
    assert "trained on all 72" in flowers("evaluate", run_copy, photos).err


def test_a_refit_is_not_taken_back_silently(refitted, photos):
    with pytest.raises(UsageError, match="refit was True and is now False"):
        train_all(photos, out=refitted[0].path, **SCHEDULE)


def test_a_refit_that_diverges_is_not_kept(run, run_copy, photos, flowers, monkeypatch):
    follow = recipes.follow
    monkeypatch.setattr(recipes, "follow", lambda recipe, *a, **k: follow(replace(recipe, lr=float("nan")), *a, **k))
    result = flowers("train", photos, "--refit", *flags(out=run_copy, **SCHEDULE))
    metrics = RunFolder(run_copy).metrics
    assert result.status == 0 and "is not kept" in result.err
    assert metrics.finished and not metrics.refitted and metrics.test == run.folder.metrics.test


@pytest.mark.parametrize(
    ("values", "backbone", "rate"),
    [({}, "dinov2-base", 5e-4), ({"backbone": "resnet50"}, "resnet50", 3e-3), ({"head_lr": 0.1}, "dinov2-base", 0.1)],
)
def test_best_picks_its_backbone_and_a_rate_that_suits_it(values, backbone, rate):
    settings = make_settings({"preset": "best", "weights": "random", **values})
    assert settings.backbone == backbone
    assert recipes.feature_extraction(settings, build_network(settings, 2)).lr == rate


def test_later_stages_are_skipped_once_validation_is_good_enough(run, photos):
    reached = run.metrics["stages"]["feature_extract"]["valid_accuracy"]
    short = train_all(photos, out="short", good_enough=reached, **SCHEDULE)
    assert list(short.metrics["stages"]) == ["feature_extract"] and short.metrics["finished"]
