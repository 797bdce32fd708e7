import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, draw_set, flags
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from sklearn.datasets import load_digits

from flowers_fastai.datasets import duplicates
from flowers_fastai.datasets.photo_set import Photo, PhotoSet
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.datasets.scan import Scan
from flowers_fastai.datasets.splits import split_photos
from flowers_fastai.settings.fields import Settings
from flowers_fastai.support.errors import FlowersError


def split(counts, earlier=None, group=lambda label, i: None, given=lambda i: None, **settings):
    photos = [
        Photo(Path(f"{label}/{i}"), (str(label),), given(i), group(label, i), f"{label}-{i}")
        for label, count in enumerate(counts)
        for i in range(count)
    ]
    return split_photos(Scan(PhotoSet.of("set", photos), [], []), Settings(**settings), earlier)


def sides(photos):
    return {photo.sha256: photo.split for photo in photos.photos}


counts = st.lists(st.integers(1, 60), min_size=1, max_size=6).map(lambda rest: [20, *rest])


@given(counts, st.integers(0, 99))
def test_splits_are_stratified_and_tiny_classes_are_only_trained_on(counts, seed):
    result = split(counts, seed=seed)
    held_out = [max(1, round(0.15 * count)) if count >= 5 else 0 for count in counts]
    assert result.counts("valid") == result.counts("test") == held_out
    assert result.counts("train") == [count - 2 * held for count, held in zip(counts, held_out, strict=True)]


def test_the_seed_decides():
    assert sides(split([30, 30])) == sides(split([30, 30])) != sides(split([30, 30], seed=1))


@given(counts, st.integers(1, 5), st.booleans())
def test_a_group_stays_on_one_side(counts, size, across_classes):
    counts = [60, *counts]
    result = split(counts, group=lambda label, i: f"{'' if across_classes else label}/{i // size}")
    assert set(Counter(group for group, _ in {(p.group, p.split) for p in result.photos}).values()) == {1}
    assert all(result.counts("train"))


@given(counts, st.integers(0, 30), st.integers(0, 9))
def test_photos_of_an_earlier_run_keep_their_split(counts, more, seed):
    before = sides(split(counts))
    after = sides(split([count + more for count in counts] + [9], before, seed=seed))
    assert before.items() <= after.items()


def test_a_fraction_is_part_of_the_full_split():
    part = split([100, 100], fraction=0.1)
    assert part.counts("train") == [7, 7]
    assert sides(part).items() <= sides(split([100, 100])).items()


def test_given_validation_photos_can_be_the_test():
    result = split([30, 30], given=lambda i: "valid" if i < 10 else "train", valid_as_test=True)
    assert {photo.path.name for photo in result.split("test")} == set("0123456789")
    assert result.counts("valid") == [3, 3]


@pytest.mark.parametrize(("counts", "message"), [([3, 4], "too few distinct photos"), ([30], "one class")])
def test_what_cannot_be_split_is_explained(counts, message):
    with pytest.raises(FlowersError, match=message):
        split(counts)


def test_a_burst_of_shots_stays_together():
    folder = draw_set(Path("d"), count=10)
    for path in list(folder.glob("*/*.jpg")):
        photo = Image.open(path)
        shutil.copy(path, path.with_name(f"{path.stem}_copy.jpg"))
        moved = photo.crop((3, 2, photo.width - 1, photo.height - 1))
        ImageEnhance.Brightness(moved).enhance(1.08).save(path.with_name(f"{path.stem}_next.jpg"))
    result = prepare_photos(folder, Settings())
    assert len({(photo.label, photo.path.stem.split("_")[0], photo.split) for photo in result.photos}) == 30
    assert result.counts("test") == [3, 3, 3]


def test_plain_subjects_that_all_look_alike_still_split_evenly():
    digits = load_digits(n_class=3)
    for number, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        Path(f"d/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 15).astype("uint8")).save(f"d/{label}/{number}.png")
    result = prepare_photos("d", Settings())
    assert all(24 <= count <= 36 for count in result.counts("test") + result.counts("valid"))


def test_a_set_too_large_to_compare_all_pairs_still_shows_its_copies(monkeypatch):
    random = np.random.default_rng(0)
    originals = random.integers(20, 236, (1000, 8, 8, 3)).repeat(4, axis=1).repeat(4, axis=2)
    thumbnails = np.uint8([*originals, *(originals[:200] + random.integers(-20, 20, originals[:200].shape))])
    nearest, compared = duplicates._nearest, []
    monkeypatch.setattr(duplicates, "_GROUP", 50)
    monkeypatch.setattr(duplicates, "_nearest", lambda rows, group: compared.append(len(group)) or nearest(rows, group))
    assert duplicates.similar_pairs(thumbnails) == [(number, 1000 + number) for number in range(200)]
    assert max(compared) <= 50


def test_audit_finds_each_kind_of_fault(flowers):
    draw_set(Path("d/train"))
    draw_set(Path("d/test"), count=2, start=50)
    shutil.copy("d/train/aster/0.jpg", "d/test/aster/leak.jpg")
    Image.open("d/train/poppy/1.jpg").resize((90, 80)).save("d/train/tulip/twin.png")
    Path("d/train/poppy/empty.jpg").touch()
    Path("d/train/aster/5.jpg").rename("d/train/poppy/misfiled.jpg")
    draw_set(Path("d/train"), count=1, names=["rare"])
    result = flowers("audit", "d", "--format", "json", *flags(**SMALL))
    report = json.loads(result.out)

    def names(kind):
        return [{Path(path).name for path in finding["paths"]} for finding in report[kind]]

    assert names("unreadable") == [{"empty.jpg"}]
    assert names("leak") == names("duplicate") == [{"0.jpg", "leak.jpg"}]
    assert names("conflict") == names("near_duplicate") == [{"1.jpg", "twin.png"}]
    assert [finding["detail"] for finding in report["tiny_class"]] == ["rare: 1"]
    assert {"misfiled.jpg"} in names("wrong_label")[:3]
    assert "leak.jpg" in flowers("audit", "d", "--no-labels").out
