import copy
import gc
import pickletools
import random
import shutil
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from fastai.optimizer import set_hyper
from fastai.vision.all import (
    Callback,
    ClassificationInterpretation,
    CSVLogger,
    CutMix,
    EarlyStoppingCallback,
    GradientAccumulation,
    MixUp,
    SaveModelCallback,
    load_learner,
)
from helpers import SMALL, TINY, draw_set
from PIL import Image

from flowers_fastai import ConfusionStats, image_dls, transfer_learner
from flowers_fastai.hardware import devices as hardware
from flowers_fastai.tasks.one_label import OneLabel
from flowers_fastai.training.loss import BalancedCrossEntropy
from flowers_fastai.training.optimizers import make_optimizer


def changed(before, model):
    return {name.split(".")[0] for name, value in model.state_dict().items() if not torch.equal(value, before[name])}


def test_the_courses_model_is_torchvisions_resnet50_with_its_v1_weights(dls):
    from torchvision.models import ResNet50_Weights
    from torchvision.models.resnet import Bottleneck

    learn = transfer_learner(dls, "resnet50")
    assert type(learn.model.layer3[0]) is Bottleneck
    assert learn.parameter_counts() == {
        "trainable": 2049 * 3,
        "frozen": ResNet50_Weights.IMAGENET1K_V1.meta["num_params"] - 2049 * 1000,
    }
    assert learn.model.conv1.weight[0, 0, 0, 0].item() == pytest.approx(0.0133, abs=1e-4)
    assert learn.dls.valid.after_item.fixed_view.preprocessing.interpolation == "bilinear"


@pytest.mark.parametrize("accelerate", [True, False])
def test_frozen_layers_are_bit_identical_after_a_fit(dls, accelerate):
    learn = transfer_learner(dls, accelerate=accelerate)
    for depth, moving in ((-3, {"layer3", "layer4", "fc"}), (-1, {"fc"})):
        before = copy.deepcopy(learn.model.state_dict())
        learn.freeze_to(depth)
        learn.fit_one_cycle(1, 1e-3)
        assert changed(before, learn.model) == moving


def test_a_slice_spreads_over_the_groups_that_train(dls):
    learn = transfer_learner(dls)
    learn.freeze_to(-3)
    learn.export("resets_frozen_idx.pkl")
    learn.fit(1, slice(1e-5, 1e-3))
    assert [group["lr"] for group in learn.opt.param_groups][1:] == [1e-5, 1e-4, 1e-3]
    assert learn.opt.param_lists[1][0] is learn.model.layer3[0].conv1.weight


@pytest.mark.parametrize(
    "fit",
    [
        lambda learn, lr: learn.fit_one_cycle(1, lr, div=1),
        lambda learn, lr: learn.fit_one_cycle(1, lr_max=lr, div=1),
        lambda learn, lr: learn.fit_flat_cos(1, lr),
        lambda learn, lr: learn.fit_sgdr(1, 1, lr),
        lambda learn, lr: (setattr(learn, "lr", lr), learn.fit_flat_cos(1)),
    ],
)
def test_every_schedule_spreads_a_slice_alike(dls, fit):
    def look(callback):
        raise KeyboardInterrupt([group["lr"] for group in callback.opt.param_groups])

    learn = transfer_learner(dls, cbs=Callback(after_pred=look))
    learn.freeze_to(-3)
    with pytest.raises(KeyboardInterrupt) as first_step:
        fit(learn, slice(1e-5, 1e-3))
    assert first_step.value.args[0][1:] == pytest.approx([1e-5, 1e-4, 1e-3])


def test_unfreezing_by_layer_number(dls):
    learn = transfer_learner(dls)
    for place, first in ((30, 30), (-4, 37), ("layer4", 31)):
        learn.unfreeze_from(place)
        assert [layer.number for layer in learn.model.layers() if layer.trainable] == list(range(first, 42))


def test_fastais_own_tools_work(dls, photos):
    learn = transfer_learner(dls, views=2)
    dls.show_batch(max_n=4)
    before = copy.deepcopy(learn.model.state_dict())
    assert learn.lr_find(num_it=30).valley > 0
    assert not changed(before, learn.model)
    stats = ConfusionStats()
    learn.fit_one_cycle(8, 1e-2, cbs=[stats, SaveModelCallback(), GradientAccumulation(8)])
    interpretation = ClassificationInterpretation.from_learner(learn)
    interpretation.plot_top_losses(2)
    learn.show_results(max_n=2)
    assert learn.tta(n=1)[0].shape == (12, 3)
    learn.validate(cbs=stats)
    assert np.array_equal(interpretation.confusion_matrix(), stats.confusion.matrix)
    assert stats.confusion.accuracy > 0.7
    assert len(learn.history) == 8
    path = photos / "poppy/0.jpg"
    answers = [learn.predict(photo) for photo in (path, str(path), Image.open(path), np.asarray(Image.open(path)))]
    assert all(label == "poppy" and torch.equal(scores, answers[0][2]) for label, _, scores in answers)
    learn.fit(9, 1e-3, cbs=[MixUp(), EarlyStoppingCallback(min_delta=9, patience=1)])
    assert len(learn.history) == 2


@pytest.mark.filterwarnings("ignore:load_learner")
def test_an_export_in_the_middle_of_a_fit_loads_anywhere(dls, photos):
    learn = transfer_learner(dls, device="cpu")
    learn.add_cb(CSVLogger())
    learn.fit(1, cbs=Callback(after_epoch=lambda callback: callback.learn.export("m.pkl")))
    with zipfile.ZipFile("m.pkl") as archive:
        pickled = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    texts = [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]
    assert not [text for text in texts if "PosixPath" in text or photos.name in text]
    photo = photos / "aster/0.jpg"
    assert torch.equal(load_learner("m.pkl").predict(photo)[2], learn.predict(photo)[2])


def test_a_new_learner_frees_those_that_were_dropped(dls):
    gc.disable()
    try:
        dropped = weakref.ref(transfer_learner(dls).model)
        transfer_learner(dls)
        assert dropped() is None
    finally:
        gc.enable()


def test_an_interrupted_fit_leaves_autocast_off(dls):
    def interrupt(callback):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        transfer_learner(dls, precision="bf16").fit(1, cbs=Callback(after_pred=interrupt))
    assert not torch.is_autocast_enabled("cpu")


def test_a_set_smaller_than_a_batch_trains():
    learn = transfer_learner(image_dls(draw_set(Path("d"), count=5), batch_size=64, **TINY))
    before = copy.deepcopy(learn.model.state_dict())
    learn.fit(1)
    assert changed(before, learn.model) == {"fc"}


@pytest.mark.parametrize(
    "options", [{"optimizer": "sgd"}, {"optimizer": "rmsprop"}, {"optimizer": "adam"}, {"precision": "fp16"}]
)
def test_each_optimizer_and_fp16_learn(dls, options):
    learn = transfer_learner(dls, views=1, **options)
    learn.fit_one_cycle(6, 3e-3)
    assert learn.history[-1].train_loss < 0.9 * learn.history[0].train_loss


def test_fused_adam_is_torchs_adamw_even_when_the_layout_changes():
    ours = torch.nn.Conv2d(4, 4, 3, bias=False)
    theirs = copy.deepcopy(ours)
    optimizers = (
        make_optimizer([[ours.weight]], 0.1),
        torch.optim.AdamW([theirs.weight], 0.1, (0.9, 0.99), weight_decay=0.1),
    )
    set_hyper(optimizers[0], "wd", 0.1)
    for _ in range(3):
        x = torch.randn(2, 4, 5, 5)
        for model, optimizer in zip((ours, theirs), optimizers, strict=True):
            model(x).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        ours.to(memory_format=torch.channels_last)
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-4)


def test_balancing_makes_each_class_count_alike():
    labels, logits = torch.tensor([0] * 9 + [1]), torch.zeros(10, 2, requires_grad=True)
    BalancedCrossEntropy(OneLabel("ab", balance=True, counts=[9, 1]), label_smoothing=0.1)(logits, labels).backward()
    assert logits.grad.sum(dim=0).abs().max() < 1e-6


def test_half_precision_is_chosen_only_where_it_is_native(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert hardware.pick_precision(torch.device("cpu")) == "fp32"
    for capability, expected in (((7, 5), "fp16"), ((9, 0), "bf16")):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, c=capability: c)
        assert hardware.pick_precision(torch.device("cuda")) == expected


class TestPrefixCache:
    @pytest.fixture
    def learn(self, photos):
        """Counts the photos that pass the first frozen layer, in a way that the cache cannot notice."""
        learn = transfer_learner(image_dls(photos, **SMALL), views=2, precision="fp32")
        forward, self.seen = learn.model.conv1.forward, 0

        def counted(x):
            self.seen += len(x)
            return forward(x)

        learn.model.conv1.forward = counted
        return learn

    def fitted(self, photos, **options):
        learn = transfer_learner(image_dls(photos, **SMALL, **options), views=2, precision="fp32", optimizer="sgd")
        learn.freeze_to(-2)
        learn.dls.train.rng = random.Random(0)
        learn.fit(3, 1e-3)
        return learn

    @pytest.mark.parametrize("memory_gb", [1, 0.0006, 0])
    def test_a_fit_gives_what_the_plain_path_gives_within_any_budget(self, photos, memory_gb):
        fast, plain = self.fitted(photos, memory_gb=memory_gb), self.fitted(photos, accelerate=False)
        assert torch.allclose(fast.get_preds()[0], plain.get_preds()[0], atol=2e-3)
        assert bool(memory_gb) <= fast.prefix_cache.nbytes <= memory_gb * 1e9
        assert plain.prefix_cache.nbytes == 0

    def test_frozen_layers_run_once_for_each_view_also_when_layer4_joins_in(self, learn):
        learn.fit(2)
        filled = self.seen
        learn.fit(3)
        learn.get_preds()
        learn.freeze_to(-2)
        learn.fit(2)
        assert self.seen == filled > 0

    def test_what_is_kept_for_later_gives_way_to_what_is_needed_now(self, learn):
        learn.prefix_cache.budget, learn.prefix_cache.also_keep = 10**6, {learn.model.cut(21)}
        learn.fit(2)
        filled = self.seen
        learn.fit(2)
        assert self.seen == filled

    def test_what_an_earlier_fit_started_from_gives_way_to_a_long_fit_of_fewer_layers(self, learn):
        def read(frozen_to, views):
            learn.freeze_to(frozen_to)
            for view in views:
                learn.dls.train.view = view
                list(learn.batches_of(learn.dls.train)[1])

        read(-3, range(2))
        learn.prefix_cache.budget = learn.prefix_cache.nbytes  # Four views at the later cut take just as much.
        read(-2, [0, 1, 2, 3] * 4)
        filled = self.seen
        read(-2, range(4))
        assert self.seen == filled

    def test_without_views_each_epoch_is_augmented_afresh(self, learn):
        learn.views = 0
        learn.fit(1)
        filled = self.seen
        learn.fit(1)
        assert self.seen - filled == len(learn.dls.train_ds)

    @pytest.mark.parametrize(
        "change",
        [
            lambda learn: learn.model.bn1.running_mean.data.add_(1),
            lambda learn: learn.dls.valid.after_batch.normalize.mean.add_(0.3),
        ],
    )
    def test_a_change_before_the_cut_is_seen(self, learn, change):
        before = learn.get_preds()[0]
        change(learn)
        assert not torch.allclose(learn.get_preds()[0], before, atol=1e-3)

    def test_an_edited_photo_is_seen(self):
        learn = transfer_learner(image_dls(draw_set(Path("d"), count=8), **SMALL))
        before = learn.get_preds()[0]
        shutil.copy(learn.dls.valid_ds.items[1].path, learn.dls.valid_ds.items[0].path)
        assert torch.allclose(learn.get_preds()[0][0], before[1]) and not torch.allclose(before[0], before[1])

    @pytest.mark.parametrize("kind", [MixUp, CutMix, Callback])
    def test_it_steps_aside_for_callbacks_that_need_pixels(self, learn, kind):
        shapes = set()

        class Looks(kind):
            def before_batch(self):
                shapes.add(self.x.shape[1:])
                getattr(super(), "before_batch", lambda: None)()

        learn.fit(1, cbs=Looks())
        assert shapes == {(3, 64, 64)}

    def test_it_steps_aside_for_a_hook_on_a_frozen_layer(self, learn):
        learn.validate()
        calls = []
        learn.model.layer2.register_forward_hook(lambda *_: calls.append(1))
        learn.validate()
        assert len(calls) == len(learn.dls.valid)

    def test_photos_that_an_epoch_drops_are_stored_too(self, photos):
        learn = transfer_learner(image_dls(photos, **SMALL, batch_size=10), views=1)
        learn.fit(1)
        assert len(learn.dls.train_ds) % 10
        assert all(len(table.filled) == len(table.rows) for table in learn.prefix_cache.tables.values())


def test_label_smoothing_is_mild_unless_it_was_asked_for(photos):
    for asked, expected in (({}, 0.1), ({"label_smoothing": 0.5}, 0.5), ({"preset": "tutorial"}, 0.0)):
        assert transfer_learner(image_dls(photos, **TINY, **asked)).loss_func.label_smoothing == expected


def test_a_program_that_only_imports_jupyters_kernel_gets_no_progress_bar(dls):
    import ipykernel  # noqa: F401

    assert "progress" not in [callback.name for callback in transfer_learner(dls).cbs]
