"""Lays out harder sets as folders of links.

python benchmarks/derived_sets.py long-tail DATA_DIR OUT    Flowers102's test photos, 100 a class down to 3
python benchmarks/derived_sets.py held-out DATA_DIR OUT     Flowers102 less 20 species, which go to OUT/unseen
python benchmarks/derived_sets.py half-unlabelled DATA_DIR OUT    Flowers102, with every second test photo set aside
"""

import random
import sys
from pathlib import Path

import numpy as np

from flowers_fastai.datasets.flowers102 import find_flowers102


def link(photo, folder, label=None):
    target = folder / (label or photo.label) / photo.path.name
    target.parent.mkdir(parents=True, exist_ok=True)
    target.symlink_to(photo.path)
    return str(target.absolute())


def long_tail(source, out):
    """The official validation photos become the test."""
    data = find_flowers102(source)
    by_class = sorted(
        ([p for p in data.split("test") if p.label == name] for name in data.classes), key=len, reverse=True
    )
    for photos, count in zip(by_class, np.geomspace(100, 3, len(by_class)).round(), strict=True):
        for photo in photos[: int(count)]:
            link(photo, out / "train")
    for photo in data.split("valid"):
        link(photo, out / "test")


def held_out(source, out):
    """Of the known species' test photos, every fourth is kept."""
    data = find_flowers102(source)
    unseen = random.Random(0).sample(data.classes, 20)
    for number, photo in enumerate(data.photos):
        if photo.label in unseen:
            if photo.split == "test":
                link(photo, out / "unseen")
        elif photo.split != "test" or number % 4 == 0:
            link(photo, out / "known" / photo.split)


def half_unlabelled(source, out):
    data = find_flowers102(source)
    for photo in (*data.split("train"), *data.split("valid"), *data.split("test")[1::2]):
        link(photo, out / "labelled" / photo.split)
    for photo in data.split("test")[::2]:
        link(photo, out, label="unlabelled")


if __name__ == "__main__":
    jobs = {"long-tail": long_tail, "held-out": held_out, "half-unlabelled": half_unlabelled}
    jobs[sys.argv[1]](*map(Path, sys.argv[2:4]))
