import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from flowers_fastai import Settings
from flowers_fastai.backbones.build import build_network
from flowers_fastai.backbones.families import ClassTokenBlock
from flowers_fastai.backbones.weights import pretrained_model
from flowers_fastai.speed.folding import fold_batchnorm
from flowers_fastai.training.extractor import Pipeline

PIXELS = torch.randn(2, 3, 56, 56, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_a_last_block_for_the_class_token_alone_gives_timms_features():
    settings = Settings(backbone="dinov2", image_size=56)
    network = build_network(settings, 2)
    assert type(network.blocks[-1]) is ClassTokenBlock
    torch.testing.assert_close(network.run_blocks(PIXELS), pretrained_model(settings)(PIXELS), atol=1e-3, rtol=1e-3)


def test_in_training_that_block_spares_its_keys_and_values_and_gives_the_same_gradients():
    network = build_network(Settings(backbone="dinov2", image_size=56), 2)
    block, tokens = network.blocks[-1], network.run_blocks(PIXELS, stop=network.cut(network.last_block_layer)).detach()

    def outcome(training):
        with FlopCounterMode(display=False) as counter:
            output = block.train(training)(tokens)
        gradients = torch.autograd.grad(output.square().mean(), list(block.parameters()))
        return counter.get_total_flops(), output, gradients

    (regrouped_work, *regrouped), (plain_work, *plain) = outcome(True), outcome(False)
    torch.testing.assert_close(regrouped, plain, atol=1e-4, rtol=1e-3)
    assert regrouped_work < plain_work / 3

    called = []
    block.attn.qkv.register_forward_hook(lambda *_: called.append(True))
    block.train()(tokens)
    assert called


@torch.no_grad()
def test_folding_leaves_no_batchnorm_and_the_same_outputs():
    pipeline = Pipeline(build_network(Settings(backbone="resnet18.a1_in1k"), 2), None).eval()
    folded = fold_batchnorm(pipeline, PIXELS[:1])
    assert [sum(isinstance(m, nn.BatchNorm2d) for m in model.modules()) for model in (pipeline, folded)] == [20, 0]
    torch.testing.assert_close(folded(PIXELS), pipeline(PIXELS), atol=1e-3, rtol=1e-3)


def test_a_convolution_whose_output_is_used_twice_is_not_folded():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)
            self.norm.running_mean += 1

        def forward(self, x):
            return (self.norm(x := self.conv(x)) + x,)

    model = Twice().eval()
    assert fold_batchnorm(model, PIXELS) is model
