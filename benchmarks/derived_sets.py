"""Lays out harder sets as folders of links.

python benchmarks/derived_sets.py long-tail DATA_DIR OUT    Flowers102's test photos, 100 a class down to 3
python benchmarks/derived_sets.py held-out DATA_DIR OUT     Flowers102 less 20 species, which go to OUT/unseen
python benchmarks/derived_sets.py flipped CATS_DOGS OUT     5% of two classes' labels flipped, then audited
"""

import random
import sys
from pathlib import Path

import numpy as np

from flowers_fastai import Settings
from flowers_fastai.datasets.flowers102 import find_flowers102
from flowers_fastai.datasets.sources import find_photos
from flowers_fastai.workflow.label_check import wrong_labels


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


def flipped(source, out):
    data = find_photos(source, Settings())
    chosen = set(random.Random(0).sample(data.photos, len(data.photos) // 20))
    other = dict(zip(data.classes, reversed(data.classes), strict=True))
    paths = {photo: link(photo, out, other[photo.label] if photo in chosen else None) for photo in data.photos}
    ranked = [finding.paths[0] for finding in wrong_labels(find_photos(out, Settings()), Settings())]
    found = {paths[photo] for photo in chosen} & set(ranked[: len(paths) // 10])
    print(
        f"{len(ranked)} of {len(paths):,} photos listed; {len(found)} of the {len(chosen)} flipped are in the top 10%"
    )


if __name__ == "__main__":
    {"long-tail": long_tail, "held-out": held_out, "flipped": flipped}[sys.argv[1]](*map(Path, sys.argv[2:4]))
