import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from flowers_fastai import image_dls, transfer_learner
from flowers_fastai.hardware.convolutions import FastConvolutions


def counted(work):
    with FlopCounterMode(display=False) as counter:
        return work(), counter.get_flop_counts()["Global"]


@pytest.mark.parametrize("size", [(7, 7), (14, 14), (5, 16), (1, 29)])
@pytest.mark.parametrize(
    ("form", "is_rerouted"),
    [
        ({"kernel_size": 3, "padding": 1, "bias": False}, True),
        ({"kernel_size": 3, "padding": 1}, True),
        ({"kernel_size": 1}, True),
        ({"kernel_size": 1, "stride": 2}, False),
        ({"kernel_size": 3, "padding": 1, "stride": 2}, False),
        ({"kernel_size": 3, "padding": 2, "dilation": 2}, False),
        ({"kernel_size": 3, "padding": 1, "groups": 2}, False),
        ({"kernel_size": 3, "padding": "same"}, False),
    ],
)
def test_values_and_gradients_are_torchs_own(size, form, is_rerouted):
    torch.manual_seed(0)
    layer, x = nn.Conv2d(256, 130, **form), torch.randn(5, 256, *size, requires_grad=True)
    with FastConvolutions():
        found, operations = counted(lambda: layer(x))
    assert (torch.ops.aten.convolution not in operations) == is_rerouted
    slope = torch.randn_like(found)
    results = [[y, *torch.autograd.grad(y, [x, *layer.parameters()], slope)] for y in (found, layer(x))]
    for ours, theirs in zip(*results, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-5 * theirs.abs().max().item())


@pytest.mark.parametrize("photos", [13, 16])
def test_a_photos_result_does_not_depend_on_its_place_in_the_batch(photos):
    """A resumed run fills the prefix cache in another order."""
    layer, x = nn.Conv2d(128, 128, 3, padding=1), torch.randn(photos, 128, 28, 28)
    with FastConvolutions(), torch.no_grad():
        assert torch.equal(layer(x.roll(5, 0)), layer(x).roll(5, 0))


def test_a_learner_in_fp32_does_less_arithmetic_for_the_same_logits(photos):
    dls = image_dls(photos, backbone="resnet18.a1_in1k", batch_size=16, precision="fp32", device="cpu")
    x = dls.train.one_batch()[0]

    def answer(accelerate):
        learn = transfer_learner(dls, accelerate=accelerate)
        learn.model.eval()
        logits, operations = counted(lambda: learn.logits(x.as_subclass(torch.Tensor)))
        return logits, sum(operations.values())

    (fast, fewer), (plain, all_of_them) = answer(True), answer(False)
    torch.testing.assert_close(fast, plain, rtol=0, atol=1e-5)
    assert fewer < 0.75 * all_of_them
