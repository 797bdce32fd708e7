from pathlib import Path

import pytest
import torch
from fastai.vision import all as fv
from helpers import TINY

from flowers_fastai import fast_dls, finish_run, load, save_stage, transfer_learner
from flowers_fastai.runs.folder import RunFolder


@pytest.mark.filterwarnings("ignore:load_learner")
@pytest.mark.parametrize(
    "transforms",
    [
        {"item_tfms": fv.Resize(48, "squish")},
        {"item_tfms": fv.Resize(99, "pad"), "batch_tfms": fv.aug_transforms(size=48, min_scale=0.75)},
    ],
    ids=["squish", "presized"],
)
def test_a_users_own_datablock_rolls_back_as_it_was_trained_on_any_machine(photos, flowers, transforms):
    block = fv.DataBlock(
        (fv.ImageBlock, fv.CategoryBlock), get_items=fv.get_image_files, get_y=fv.parent_label,
        splitter=fv.RandomSplitter(seed=0), **transforms,
    )  # fmt: skip
    dls, photo, answers = fast_dls(block, photos, bs=8), photos / "tulip/1.jpg", {}
    learn = transfer_learner(dls, TINY["backbone"], weights="random", precision="fp32")
    for stage in ("feature_extract", "finetuned"):
        learn.fit(1, 0.1)
        save_stage(learn, "run", stage)
        answers[stage] = dict(zip(dls.vocab, learn.predict(photo)[2].tolist(), strict=True))
    other = next(stage for stage in answers if stage != finish_run(dls, "run").metrics["chosen"])
    settings = Path("run/settings.ini")
    settings.write_text(settings.read_text().replace("device = auto", "device = cuda:7"))
    assert flowers("export", "run", "--stage", other).status == 0
    assert dict(load("run").predict(photo)) == pytest.approx(answers[other], abs=1e-3)
    assert load("run").classifier.preprocessing.mode == transforms["item_tfms"].method
    pickled = fv.load_learner(RunFolder("run").learner(other)).predict(photo)[2]
    assert pickled.tolist() == pytest.approx(list(answers[other].values()), abs=0.02)


def test_other_weights_void_the_calibration(dls):
    learn = transfer_learner(dls, path=Path())
    learn.save("untrained")
    raw = learn.get_preds()[0]
    learn.fit(1)
    save_stage(learn, "run", "feature_extract")
    assert learn.calibration
    learn.load("untrained")
    assert learn.calibration is None and torch.equal(learn.get_preds()[0], raw)
