"""Pretrained models as a sequence of blocks, in groups."""
