import torch
from torch import nn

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
