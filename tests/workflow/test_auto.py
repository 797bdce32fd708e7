"""The preset auto. Time is played by estimates, so no test waits for a clock."""

import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from fastai.callback.core import CancelFitException
from helpers import TINY, draw_set, interrupt_after

from flowers_fastai import Settings, load, train_all
from flowers_fastai.batches.fast_dl import FastDL
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.inference.evaluate import evaluate_photos
from flowers_fastai.inference.onnx_classifier import OnnxClassifier
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.records import NO_TIME, Metrics, StageRecord
from flowers_fastai.support.errors import UsageError
from flowers_fastai.training.extractor import Extractor
from flowers_fastai.workflow import ladder, solving
from flowers_fastai.workflow.budget import Budget
from flowers_fastai.workflow.estimate import Estimate
from flowers_fastai.workflow.plan import plan
from flowers_fastai.workflow.request import Request
from flowers_fastai.workflow.saved_models import saved_model

TRANSFORMER = SimpleNamespace(rate_share=0.03, last_block_layer=92)


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(ladder, "SMALL_SIZE", 42)
    monkeypatch.setattr(ladder, "FULL_SIZE", 70)


@pytest.mark.parametrize(
    ("data", "values", "preset"),
    [
        ("photos", {}, "auto"),
        ("photos", {"seed": 1, "balance": True, "batch_size": 8}, "auto"),
        ("photos", {"backbone": "resnet50"}, "default"),
        ("photos", {"trials": 2}, "default"),
        ("photos", {"preset": "full"}, "full"),
        ("flowers102", {}, "default"),
        ("flowers102", {"minutes": 3}, "auto"),
    ],
)
@pytest.mark.parametrize("base", [None, Settings()])
def test_own_data_gets_auto_unless_a_model_or_a_recipe_is_named(data, values, preset, base):
    assert Request.of(data, base, values).settings.preset == preset


@pytest.mark.parametrize("values", [{"preset": "auto", "head_epochs": 3}, {"preset": "quick", "minutes": 3}])
def test_a_flag_that_cannot_apply_is_refused(values):
    with pytest.raises(UsageError, match="preset auto"):
        Request.of("photos", None, values)


def results(run, train=2000, valid=1000, mirrored=None, skipped=(), oblong_share=1, **scores):
    stages = {
        name: StageRecord(
            valid_accuracy=s,
            valid_mean_class_accuracy=s,
            seconds=1,
            epochs=0,
            trainable=1,
            smallest_mb=23,
            mirrored=mirrored,
        )
        for name, s in scores.items()
    }
    shape = {"photos": {"train": train, "valid": valid}, "short_side": 500, "oblong_share": oblong_share}
    data = run.folder.metrics.data.model_copy(update=shape)
    changes = {"stages": stages, "data": data, "skipped": dict.fromkeys(skipped, NO_TIME), "refit": None}
    return run.folder.metrics.model_copy(update=changes)


def to_come(metrics):
    steps = plan(Settings(preset="auto"), TRANSFORMER, metrics)
    return {step.name: step for step in steps if not step.skip and not metrics.has_done(step.name)}


HEADS = {"small_head": 0.7, "whole_head": 0.7, "feature_extract": 0.78}
TUNING_HELPS = HEADS | {"small_last_block": 0.8, "last_block": 0.88}
TUNING_DOES_NOT = HEADS | {"small_last_block": 0.71, "last_block": 0.79}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"small_head": 0.996}, []),
        ({"small_head": 0.98, "feature_extract": 0.992}, []),
        ({"small_head": 0.9, "whole_head": 0.9, "feature_extract": 0.94, "valid": 50}, []),
        ({"small_head": 0.7}, ["small_last_block", "whole_head", "feature_extract", "last_block"]),
        ({"small_head": 0.7, "oblong_share": 0.1}, ["small_last_block", "feature_extract", "last_block"]),
        ({"small_head": 0.7, "small_last_block": 0.8, "skipped": ["whole_head", "feature_extract"]}, ["finetuned"]),
        (TUNING_HELPS, ["finetuned"]),
        (TUNING_HELPS | {"finetuned": 0.9}, ["finetuned_deeper"]),
        (TUNING_HELPS | {"finetuned": 0.79}, []),
        (TUNING_DOES_NOT, ["large_head"]),
        (TUNING_DOES_NOT | {"feature_extract": 0.71, "last_block": 0.72}, []),
    ],
)
def test_it_climbs_only_while_a_gain_could_be_told_from_chance(run, scores, expected):
    assert list(to_come(results(run, **scores))) == expected


@pytest.mark.parametrize(("other", "is_clear"), [(0.01, False), (0.08, True)])
def test_the_framing_and_the_mirror_follow_validation(run, other, is_clear):
    metrics = results(run, small_head=0.7, small_last_block=0.8, whole_head=0.7 + other, mirrored=0.7 - other)
    settings = to_come(metrics)["finetuned"].settings
    assert (settings.resize, settings.flip) == (("whole", "none") if is_clear else ("auto", "horizontal"))


@pytest.mark.parametrize(("train", "group"), [(300, "layer3"), (2000, "layer4")])
def test_a_small_set_tunes_four_blocks_at_once(run, train, group):
    assert to_come(results(run, train=train, **TUNING_HELPS))["finetuned"].recipe.unfreeze_from == group


@pytest.mark.parametrize(("left", "epochs"), [(1000, 6), (475, 4), (300, None)])
def test_a_stage_is_shortened_or_skipped_to_leave_time_for_the_test(run, left, epochs):
    metrics = results(run, **TUNING_HELPS)
    estimate = SimpleNamespace(seconds=lambda stage: 100 * stage.recipe.epochs, test_and_export=lambda *_: 50)
    budget, stage = Budget(time.monotonic() + left, lambda _: estimate), to_come(metrics)["finetuned"]
    fitted = budget.fit(stage, metrics, closing=20)
    assert (fitted.recipe.epochs if epochs else fitted.skip) == (epochs or NO_TIME)
    assert budget.fit(stage, metrics.model_copy(update={"epochs_allowed": {"finetuned": 5}}), 20).recipe.epochs == 5


@pytest.mark.parametrize(("is_firm", "skip"), [(True, NO_TIME), (False, None)])
def test_a_large_test_costs_a_stage_only_under_a_limit_that_the_user_set(run, is_firm, skip):
    metrics = results(run, small_head=0.98)
    estimate = SimpleNamespace(seconds=lambda _: 150, test_and_export=lambda *_: 460)
    budget = Budget(time.monotonic() + 500, lambda _: estimate, is_firm=is_firm)
    assert budget.fit(to_come(metrics)["feature_extract"], metrics, closing=150).skip == skip


@pytest.mark.parametrize(("tuned", "left", "skip"), [(0.8, 400, NO_TIME), (0.8, 450, None), (0.71, 400, None)])
def test_where_tuning_is_what_helps_a_long_pass_begins_only_if_tuning_can_follow(run, tuned, left, skip):
    metrics = results(run, small_head=0.7, small_last_block=tuned)
    estimate = SimpleNamespace(
        seconds=lambda stage: 330 + (20 * stage.recipe.epochs if stage.recipe else 0), test_and_export=lambda *_: 50
    )
    budget = Budget(time.monotonic() + left, lambda _: estimate)
    assert budget.fit(to_come(metrics)["feature_extract"], metrics, closing=20).skip == skip


@pytest.mark.parametrize(("is_firm", "skip"), [(True, NO_TIME), (False, None)])
def test_a_pass_that_ran_late_is_still_followed_by_its_tuning_unless_the_user_set_the_limit(run, is_firm, skip):
    metrics = results(run, small_last_block=0.8, **HEADS)
    estimate = SimpleNamespace(
        seconds=lambda _: 60, test_and_export=lambda *_: 50, calibration=lambda _: 0, epochs=lambda _: []
    )
    budget, stages = Budget(time.monotonic() + 10, lambda _: estimate, is_firm=is_firm), to_come(metrics)
    assert budget.fit(stages["last_block"], metrics, closing=20).skip == skip
    assert budget.fit(stages["finetuned"], metrics, closing=20).skip == NO_TIME
    assert is_stopped(budget.stop(stages["last_block"], 20), epochs=[]) == is_firm


def is_stopped(callback, epochs):
    callback.learn = SimpleNamespace(training=True, history=[SimpleNamespace(seconds=taken) for taken in epochs])
    try:
        callback.after_batch()
    except CancelFitException:
        return True
    return False


@pytest.mark.parametrize(
    ("epochs", "calibration", "expected"),
    [([500, 500], 0, False), ([500, 500], 600, True), ([900, 900], 0, True), ([100, 100], 600, True)],
)
def test_a_fit_stops_in_time_for_its_calibration_and_for_a_test_at_its_own_pace(run, epochs, calibration, expected):
    estimate = SimpleNamespace(
        seconds=lambda _: 3000, epochs=lambda _: [500] * 6, calibration=lambda _: calibration,
        test_and_export=lambda *_: 1000,
    )  # fmt: skip
    budget, stage = Budget(time.monotonic() + 1300, lambda _: estimate), to_come(results(run, **TUNING_HELPS))
    assert is_stopped(budget.stop(stage["finetuned"], closing=20), epochs) == expected


@pytest.mark.parametrize(
    ("weighing", "seconds", "is_first", "expected"),
    [(0, 20, True, True), (0, 20, False, False), (90, 60, True, False), (90, 200, False, True), (90, 900, True, False)],
)
def test_an_early_export_neither_outlasts_the_next_stage_nor_takes_its_time(weighing, seconds, is_first, expected):
    estimate = SimpleNamespace(seconds=lambda _: seconds, weighing=lambda: weighing, test_and_export=lambda *_: 50)
    budget, stage = Budget(time.monotonic() + 1000, lambda _: estimate), ladder.head_stage("small_head", Settings())
    assert budget.allows_export(stage, before=stage, is_first=is_first) == expected


def test_more_minutes_go_on_a_model_is_there_meanwhile_and_new_photos_cost_only_themselves(flowers, monkeypatch):
    draw_set(Path("d/train"), count=10), draw_set(Path("d/val"), count=4, start=20)
    photo, computed, compute = "d/val/poppy/20.jpg", [], Extractor._compute
    monkeypatch.setattr(ladder, "_is_at", lambda *_: None)
    monkeypatch.setattr(ladder, "_FEWEST_MISTAKES", 0)
    monkeypatch.setattr(ladder, "_gained", lambda _, stage, over: stage == "last_block")
    monkeypatch.setattr(ladder, "_FEW_OBLONG", 0)
    monkeypatch.setattr(Estimate, "seconds", lambda *_: 600)
    short = flowers("train", "d", "--minutes", 1)
    assert short.out == "exports/d-auto\n" and "cannot end within 60 s" in short.err and "--minutes 3" in short.err
    assert list(load("exports/d-auto").metrics["stages"]) == ["small_head"]

    later = Path("d/train/aster/new.jpg")
    monkeypatch.setattr(
        Extractor,
        "_compute",
        lambda self, net, crops, **k: computed.extend(crops) or compute(self, net, crops, **k),
    )
    shutil.copy(draw_set(Path("new"), count=1, start=70) / "aster/70.jpg", later)
    again = train_all("d", from_run="exports/d-auto")
    assert len(computed) == 1 and again.metrics["skipped"] == {"finetuned": "a head was enough for the earlier run"}
    later.unlink()

    epochs = interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train_all("d", minutes=600)
    assert flowers("export", "exports/d-auto", "--plain").status == 0
    assert load("exports/d-auto").predict(photo).label == "poppy" and not RunFolder("exports/d-auto").metrics.finished
    run = train_all("d", minutes=600, preset="auto", refit=True)
    assert epochs[:6] == list(range(6)) and run.metrics["finished"] and run.metrics["refitted"]
    assert list(run.metrics["stages"]) == [
        "small_head", "small_last_block", "whole_head", "feature_extract", "last_block", "finetuned",
    ]  # fmt: skip
    assert "on the whole photo" in run.folder.report.read_text()
    assert load(run.folder.learner("feature_extract")).predict(photo).label == "poppy"


@pytest.fixture
def last_block_wins(monkeypatch):
    """Draws photos in "d", and returns the list of crops that pass through the backbone."""
    for split, count, start in (("train", 10, 0), ("val", 4, 20), ("test", 2, 30)):
        draw_set(Path("d", split), count, start=start)
    monkeypatch.setenv("FLOWERS_CACHE", str(Path("cache").absolute()))
    monkeypatch.setattr(ladder, "nothing_to_gain", lambda *_, **__: None)
    monkeypatch.setattr(ladder, "_is_at", lambda *_: "this test needs only the first size")
    monkeypatch.setattr(ladder, "_gained", lambda *_, **__: False)
    monkeypatch.setattr(ladder, "_FEW_OBLONG", 2)
    monkeypatch.setattr(Metrics, "best_stage", lambda self: list(self.stages)[-1])
    computed, compute = [], Extractor._compute
    monkeypatch.setattr(
        Extractor, "_compute", lambda self, net, crops, **k: computed.extend(crops) or compute(self, net, crops, **k)
    )
    monkeypatch.setattr(solving, "_NO_TUNING_FOLLOWS", 0)
    monkeypatch.setattr(FastDL, "batch_of", lambda *_: pytest.fail("The Learner has read pixels."))
    return computed


def weights_of(run, stage):
    return saved_model(run.folder, stage).network.state_dict()


def test_the_last_block_is_tuned_without_a_second_pass_over_the_photos_and_so_is_a_rerun(last_block_wins):
    run = train_all("d", minutes=600, precision="fp32")
    assert run.metrics["chosen"] == "small_last_block" and len(last_block_wins) == 3 * (10 + 4 + 2)
    before, after = weights_of(run, "small_head"), weights_of(run, "small_last_block")
    moved = {".".join(name.split(".")[:2]) for name in before if not before[name].equal(after[name])}
    assert moved == {"blocks.11", "norm.weight", "norm.bias", "fc.weight", "fc.bias"}
    from_pixels, _ = evaluate_photos(OnnxClassifier(run.folder.onnx), run.folder.photos().split("valid"))
    assert from_pixels.calibration_error == pytest.approx(run.folder.metrics.valid.calibration_error, abs=1e-3)

    last_block_wins.clear()
    shutil.copy(draw_set(Path("new"), count=1, start=70) / "aster/70.jpg", "d/train/aster/new.jpg")
    again = train_all("d", from_run=run.path, minutes=600, precision="fp32")
    assert again.metrics["chosen"] == "last_block" and len(last_block_wins) == 1 + 3 * 2


def test_with_no_room_for_tokens_the_weights_are_the_same_and_each_epoch_costs_a_pass(last_block_wins, monkeypatch):
    expected, seconds = [], Estimate.epochs
    monkeypatch.setattr(Estimate, "epochs", lambda *given: expected.append(seconds(*given)) or expected[-1])
    without = train_all("d", minutes=600, cache_gb=0, out="without")
    assert len(last_block_wins) > 6 * 3 * 10 and len(set(expected[-1])) == 1
    cached = train_all("d", minutes=600, out="cached")
    torch.testing.assert_close(weights_of(without, "small_last_block"), weights_of(cached, "small_last_block"))


@pytest.mark.parametrize(("oblong_share", "rivals"), [(0.1, []), (0.9, ["whole"])])
def test_few_photos_get_a_second_pass_only_if_the_crop_cuts_them(run, oblong_share, rivals):
    metrics = results(run, oblong_share=oblong_share)
    metrics.data.folds = 5
    assert [rival.resize for rival in to_come(metrics)["feature_extract"].rivals] == rivals


def test_two_photos_a_class_are_each_tested_once_and_all_trained_on(flowers, monkeypatch):
    monkeypatch.setattr(ladder, "_FEW_OBLONG", 0)
    for path in list(draw_set(Path("d"), count=2).glob("*/0.jpg")):
        shutil.copy(path, path.with_name("copy.jpg"))
    photos = prepare_photos("d", Settings(), fold_under=500)
    folds = dict(zip((photo.path.parts[-2:] for photo in photos.photos), photos.folds, strict=True))
    assert all(folds[name, "0.jpg"] == folds[name, "copy.jpg"] != folds[name, "1.jpg"] for name in photos.classes)
    run = train_all("d")
    test = run.metrics["test"]
    assert (test["images"], test["folds"], run.metrics["data"]["photos"]["train"]) == (9, 5, 9)
    assert [run.predict(photo).label for photo in photos.photos] == [photo.label for photo in photos.photos]
    assert max(run.predict("d/poppy/0.jpg").probabilities) < 0.95
    assert "trained on all 9" in flowers("evaluate", run.path, "d").err
    assert "too few distinct" in flowers("train", "d", "--backbone", TINY["backbone"]).err
