"""What a fastai user types from habit works, and their process stays as they left it."""

import pickletools
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import optuna
import pytest
import torch
from fastai.vision import all as fv
from helpers import HEAD_ONLY, TINY, draw_set
from PIL import Image

import flowers_fastai
from flowers_fastai import ConfusionStats, FlowersError, PruneTrial, fast_dls, image_dls, train_all, transfer_learner
from flowers_fastai.hardware import devices, memory


@pytest.fixture(scope="module")
def tiny(photos):
    return image_dls(photos, **TINY)


def block(splitter=None):
    return fv.DataBlock(
        (fv.ImageBlock, fv.CategoryBlock), get_items=fv.get_image_files, get_y=fv.parent_label,
        splitter=splitter or fv.RandomSplitter(seed=0), item_tfms=fv.Resize(32),
    )  # fmt: skip


def test_metrics_callbacks_and_a_loss_are_taken(tiny):
    loss, stats = fv.LabelSmoothingCrossEntropy(), ConfusionStats()
    learn = transfer_learner(tiny, metrics=[fv.error_rate], cbs=stats, loss_func=loss, lr=0.01)
    learn.fit(1)
    assert (
        learn.loss_func is loss
        and learn.recorder.metric_names[3] == "error_rate"
        and learn.opt.param_groups[-1]["lr"] == 0.01
    )
    assert learn.recorder.values[0][2] == pytest.approx(1 - stats.confusion.accuracy)
    assert Path(tiny.valid_ds.items[0]).is_file()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_to_fp16_steps_once(tiny, monkeypatch, precision):
    monkeypatch.setattr(
        "fastai.callback.fp16.GradScaler", lambda _, **options: torch.amp.GradScaler("cpu", 8, **options)
    )

    def trained(learn):
        tiny.train.rng = random.Random(0)
        learn.fit(1, 0.01)
        return learn.model.fc.weight

    plain, mixed = (transfer_learner(tiny, views=1, precision=precision, optimizer="sgd") for _ in range(2))
    assert torch.allclose(trained(mixed.to_fp16()), trained(plain), atol=1e-4)


def test_a_callback_may_run_a_batch_of_its_own_after_validation(tiny):
    learn, stats = transfer_learner(tiny), ConfusionStats()
    extra = fv.Callback(after_epoch=lambda callback: callback.learn.one_batch(0, tiny.valid.one_batch()))
    learn.fit(2, cbs=[extra, stats])
    assert len(learn.history) == 2 and stats.confusion.matrix.sum() == len(tiny.valid_ds)


def test_a_stock_learner_can_be_pruned(photos):
    dls = block().dataloaders(photos, bs=8, num_workers=0)
    learn, study = fv.vision_learner(dls, "test_resnet", pretrained=False, metrics=fv.accuracy), optuna.create_study()
    learn.fit(2, cbs=PruneTrial(study.ask()))
    assert study.trials[0].intermediate_values == pytest.approx(
        {i + 1: row[-1] for i, row in enumerate(learn.recorder.values)}
    )


def test_a_label_that_only_validation_has_is_named_before_the_fit():
    photos = draw_set(Path("d"), count=4)
    dls = fast_dls(block(fv.FuncSplitter(lambda path: "tulip" in path.parts or path.stem == "0")), photos, bs=2)
    with pytest.raises(FlowersError, match="tulip"):
        transfer_learner(dls, **TINY)


@pytest.mark.filterwarnings("ignore:load_learner")
@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_a_pickle_names_only_the_top_level_and_no_path(tiny, photos, backbone):
    learn = transfer_learner(tiny, backbone)
    learn.fit(1)
    learn.export("m.pkl")
    with zipfile.ZipFile("m.pkl") as archive:
        pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    texts = [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]
    assert {text.split()[0] for text in texts if "flowers_fastai" in text} == {"flowers_fastai"}
    for path in ("site-packages", sys.prefix, str(Path(flowers_fastai.__file__).parent), str(photos)):
        assert path.encode() not in Path("m.pkl").read_bytes()
    assert fv.load_learner("m.pkl").predict(photos / "aster/0.jpg")[0] == learn.predict(photos / "aster/0.jpg")[0]


def test_a_training_leaves_the_users_process_as_it_was(photos, monkeypatch):
    def state():
        return random.getstate(), torch.get_rng_state().tolist(), optuna.logging.get_verbosity(), Image.MAX_IMAGE_PIXELS

    allocator = []
    monkeypatch.setattr(memory, "_set_allocator", allocator.append)
    optuna.logging.set_verbosity(optuna.logging.INFO)
    before = state()
    train_all(photos, **TINY, **HEAD_ONLY | {"trials": 1, "trial_epochs": 1, "retrain_epochs": 1})
    assert state() == before and allocator[-2:] == [memory._KEEPING, memory._USUAL]


def test_reading_a_photo_changes_no_limit_and_loads_no_heif_library(photos):
    code = f"""
import sys, warnings
from PIL import Image
limit, filters = Image.MAX_IMAGE_PIXELS, list(warnings.filters)
import flowers_fastai
assert warnings.filters == filters
flowers_fastai.Preprocessing().crop({str(photos / "aster/0.jpg")!r})
assert Image.MAX_IMAGE_PIXELS == limit and "pillow_heif" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_accelerate_adam_is_not_fused(tiny):
    assert [transfer_learner(tiny, accelerate=on).opt.fused for on in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("capability", "used"), [((6, 1), "cpu"), ((8, 9), "cuda"), ((10, 0), "cpu"), ((13, 0), "cuda")]
)
def test_a_gpu_without_kernels_is_passed_over_with_a_line(monkeypatch, capsys, capability, used):
    facts = {
        "is_available": True, "device_count": 1, "get_device_capability": capability,
        "get_device_name": f"GPU {capability}", "get_arch_list": ["sm_75", "sm_86", "sm_120", "compute_120"],
    }  # fmt: skip
    for name, value in facts.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    assert devices.pick_device().type == used
    assert ("has no kernels" in capsys.readouterr().err) == (used == "cpu")
