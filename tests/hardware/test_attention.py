import torch
from torch.nn.functional import scaled_dot_product_attention

from flowers_fastai.hardware.attention import FastAttention


def test_rerouted_attention_gives_the_same_output_with_any_option():
    tensors = torch.randn(3, 2, 6, 17, 8, generator=torch.Generator().manual_seed(0)).unbind()
    for options in ({}, {"is_causal": True}, {"scale": 2.0}, {"attn_mask": torch.eye(17, dtype=torch.bool)}):
        with FastAttention():
            rerouted = scaled_dot_product_attention(*tensors, **options)
        torch.testing.assert_close(rerouted, scaled_dot_product_attention(*tensors, **options))
