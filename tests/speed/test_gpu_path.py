"""The GPU's path. On a CPU, a stand-in plays the CUDA graph; with a GPU, the same tests run on it too."""

import random

import pytest
import torch
from fastai.vision.all import (
    Callback,
    CategoryBlock,
    DataBlock,
    GradientAccumulation,
    ImageBlock,
    MixUp,
    Resize,
    get_image_files,
    parent_label,
)
from helpers import SMALL, THREE_STAGES
from torch.overrides import TorchFunctionMode

from flowers_fastai import fast_dls, image_dls, train_all, transfer_learner
from flowers_fastai.batches import loaders
from flowers_fastai.hardware import devices as hardware
from flowers_fastai.hardware import memory
from flowers_fastai.speed import step_graph
from flowers_fastai.training import learner

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def replaying_capture(forward, samples):
    """Behaves as a CUDA graph does: it warms up, and writes every result to the same memory."""
    moving = samples[1:]
    for _ in range(3):
        output = forward(*samples).detach()
    gradients = [torch.zeros_like(weight) for weight in moving]

    class Replay(torch.autograd.Function):
        @staticmethod
        def forward(context, x, *weights):
            assert [w.data_ptr() for w in weights] == [w.data_ptr() for w in moving]
            with torch.enable_grad():
                context.logits = forward(samples[0].copy_(x), *moving)
            return output.copy_(context.logits).detach()

        @staticmethod
        def backward(context, incoming):
            found = torch.autograd.grad(context.logits, moving, incoming)
            return None, *(place.copy_(gradient).detach() for place, gradient in zip(gradients, found, strict=True))

    return Replay.apply


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture
def graphs(device, monkeypatch):
    """For each captured graph, how often it was replayed."""
    capture, replays = replaying_capture if device == "cpu" else step_graph.capture, []

    def counting_capture(forward, samples):
        graph = capture(forward, samples)
        replays.append(0)

        def replay(*tensors):
            replays[-1] += 1
            return graph(*tensors)

        return replay

    monkeypatch.setattr(step_graph, "capture", counting_capture)
    monkeypatch.setattr(learner, "has_graphs", lambda _: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return replays


def gpu_learner(photos, device, views=0, **settings):
    dls = image_dls(photos, **SMALL, device=device, batch_size=8, precision="fp32", **settings)
    dls.train.augments_on_device = True
    return transfer_learner(dls, views=views, optimizer="sgd")


@pytest.mark.parametrize("accumulate", [8, 16])
@pytest.mark.parametrize("views", [0, 2])
def test_a_replayed_fit_gives_the_weights_of_an_ordinary_one(photos, device, graphs, monkeypatch, views, accumulate):
    def fitted():
        learn = gpu_learner(photos, device, views)
        random.seed(0)
        for depth in (-1, -3):
            learn.freeze_to(depth)
            learn.fit_one_cycle(2, 1e-3, cbs=GradientAccumulation(accumulate))
        return learn

    replayed = fitted()
    assert graphs == [2 * len(replayed.dls.train) * 8 // accumulate] * 2
    monkeypatch.setattr(step_graph, "capture", lambda *_: None)
    torch.testing.assert_close(replayed.model.state_dict(), fitted().model.state_dict(), atol=1e-4, rtol=1e-3)


def test_a_change_between_epochs_is_captured_anew(photos, device, graphs):
    learn = gpu_learner(photos, device)
    before = learn.model.layer4[0].conv1.weight.clone()
    learn.fit(3, 1e-3, cbs=Callback(after_epoch=lambda _: learn.freeze_to(-2)))
    assert graphs == [len(learn.dls.train), 2 * len(learn.dls.train)]
    assert not torch.equal(learn.model.layer4[0].conv1.weight, before)


def test_the_graph_steps_aside_for_hooks_and_unknown_callbacks(photos, device, graphs):
    learn, calls = gpu_learner(photos, device), []
    learn.fit(1, cbs=MixUp())
    learn.model.fc.register_forward_hook(lambda module, *_: calls.append(module.training))
    learn.fit(1)
    assert graphs == [] and sum(calls) == len(learn.dls.train)


@pytest.mark.parametrize("views", [0, 1])
def test_no_training_batch_waits_for_the_gpu(photos, device, graphs, views):
    waits = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            name = getattr(function, "__name__", "")
            fetches = name in ("cpu", "item", "tolist", "numpy", "equal", "__bool__", "__float__", "__int__")
            if fetches and learn.training:
                waits.append((learn.train_iter, name))
            return function(*arguments, **options or {})

    learn = gpu_learner(photos, device, views)
    learn.freeze_to(-3)
    learn.fit(1)
    with Watch():
        learn.fit(2)
    steps = len(learn.dls.train)
    assert waits and not [wait for wait in waits if wait[0] % steps] and graphs[-1] == 2 * steps
    assert [loss.device.type for loss in learn.recorder.losses] == ["cpu"] * graphs[-1]


@pytest.mark.parametrize(
    "augmentation", [{}, {"rotation": 40, "flip": "both"}, {"colour": 0.4}, {"resize": "whole", "rotation": 20}]
)
@pytest.mark.parametrize("room", [10**9, 10**6])
def test_views_made_on_the_device_are_pillows(photos, device, monkeypatch, augmentation, room):
    monkeypatch.setattr("flowers_fastai.batches.device_views.memory_budget", lambda _: room)
    dl, batches = image_dls(photos, **SMALL, device=device, **augmentation).train, []
    for on_device, view, indices in ((False, 0, range(12)), (True, 1, range(8)), (True, 0, range(12))):
        dl.augments_on_device, dl.view = on_device, view
        dl.before_iter()
        batches.append([part.as_subclass(torch.Tensor) for part in dl.batch_of(list(indices))])
    (pillows, labels), (other_view, _), (ours, our_labels) = batches
    gap = (ours - pillows).abs().mean(dim=(1, 2, 3))
    assert gap.min() > 0 and gap.max() < 0.06 < (other_view - pillows[:8]).abs().mean()
    assert torch.equal(labels, our_labels)


def test_loaders_that_are_asked_for_the_cpu_take_no_gpu_shortcuts(photos, monkeypatch):
    monkeypatch.setattr(loaders, "pick_device", lambda _: torch.device("cuda"))
    block = DataBlock((ImageBlock, CategoryBlock), get_items=get_image_files, get_y=parent_label, item_tfms=Resize(32))
    dls = fast_dls(block, photos, bs=8, device="cpu")
    assert dls.valid.bs == 8 and not dls.train.augments_on_device


def test_apples_gpu_is_chosen_where_there_is_no_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    assert hardware.pick_device().type == "mps"


def test_a_small_gpu_keeps_room_for_training(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (3.5e9, 4e9))
    assert 0.5e9 < memory.memory_budget(torch.device("cuda")) < 1.5e9


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/docker/7", "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_limit_shrinks_the_budget(tmp_path, monkeypatch, membership, file):
    (tmp_path / "own").write_text(f"9:name=systemd:/\n{membership}\n")
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("1000\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.memory_budget(torch.device("cpu")) == 0
    (tmp_path / file).write_text("max\n")
    assert memory.memory_budget(torch.device("cpu")) > 0


@needs_gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_the_whole_workflow_on_a_gpu(photos, precision):
    run = train_all(photos, device="cuda", precision=precision, refit=True, **SMALL, **THREE_STAGES)
    assert run.metrics["test"]["accuracy"] > 0.7
    assert run.predict(photos / "poppy/0.jpg").label == "poppy"
