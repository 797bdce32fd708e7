import csv
import json
import shutil
import tarfile
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SMALL, draw_set, flags
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from sklearn.datasets import load_digits

from flowers_fastai.datasets.audit import find_problems, summarise
from flowers_fastai.datasets.photo_set import Photo, PhotoSet
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.datasets.scan import Scan
from flowers_fastai.datasets.seen import Recognised
from flowers_fastai.datasets.similar.signatures import SIGNATURE
from flowers_fastai.datasets.splits import split_photos
from flowers_fastai.settings.fields import Settings
from flowers_fastai.support.errors import FlowersError


def split(counts, earlier=None, group=lambda label, i: None, given=lambda i: None, similar=(), **settings):
    photos = [
        Photo(Path(f"{label}/{i}"), (str(label),), given(i), group(label, i), f"{label}-{i}")
        for label, count in enumerate(counts)
        for i in range(count)
    ]
    recognised = [Recognised((earlier or {}).get(photo.sha256)) for photo in photos]
    return split_photos(scanned(PhotoSet.of("set", photos), similar), Settings(**settings), recognised)


def scanned(photos, similar=()):
    return Scan(photos, np.zeros(len(photos.photos), SIGNATURE), [], list(similar))


def clips(*lengths):
    """Pairs that chain consecutive photos into clips of these lengths."""
    return [pair for start, end in pairwise([0, *np.cumsum(lengths)]) for pair in pairwise(range(start, end))]


def tagged(*kinds):
    """A set with several labels a photo, from (labels, count) pairs. Each letter is a label."""
    labels = [tuple(letters) for letters, count in kinds for _ in range(count)]
    photos = [Photo(Path(str(i)), own, sha256=str(i)) for i, own in enumerate(labels)]
    return replace(PhotoSet.of("set", photos), multi_label=True)


def sides(photos):
    return {photo.sha256: photo.split for photo in photos.photos}


counts = st.lists(st.integers(1, 60), min_size=1, max_size=6).map(lambda rest: [20, *rest])


@given(counts, st.integers(0, 99))
def test_splits_are_stratified_and_tiny_classes_are_only_trained_on(counts, seed):
    result = split(counts, seed=seed)
    held_out = [max(1, round(0.15 * count)) if count >= 5 else 0 for count in counts]
    assert result.counts("valid") == result.counts("test") == held_out
    assert result.counts("train") == [count - 2 * held for count, held in zip(counts, held_out, strict=True)]


def test_a_share_that_cannot_apply_is_said_not_to():
    draw_set(Path("d/train"), count=8), draw_set(Path("d/test"), count=2, start=50)
    reading = " ".join(prepare_photos("d", Settings(test_fraction=0.3, valid_fraction=0.3)).reading)
    assert "--test-fraction does not apply" in reading and "--valid-fraction" not in reading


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
    assert (result.notes, result.caveat) == ([], None)


def test_drawn_flowers_are_not_taken_for_each_other(photos):
    result = prepare_photos(photos, Settings())
    assert [len(result.split(side)) for side in ("train", "valid", "test")] == [48, 12, 12]
    assert (result.notes, result.caveat) == ([], None)


def test_the_splits_of_a_stored_run_are_made_again():
    with tarfile.open(ROOT / "tests/runs/format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    stored = csv.DictReader(Path("run/splits.csv").read_text(encoding="utf-8-sig").splitlines())
    assert sides(prepare_photos("garden", Settings())) == {row["sha256"]: row["split"] for row in stored}


def test_long_clips_stay_whole_where_a_class_has_three():
    result = split([600, 600], similar=clips(*[200] * 6))
    assert len({(i // 200, photo.split) for i, photo in enumerate(result.photos)}) == 6
    assert (result.counts("test"), result.caveat) == ([200, 200], None)


def test_a_class_of_one_clip_is_cut_into_stretches_with_a_caveat():
    result = split([40, 40], similar=clips(40))
    assert [photo.split for photo in result.photos[:40]] == ["train"] * 28 + ["valid"] * 6 + ["test"] * 6
    assert result.caveat == (
        "6 of the 12 test photos have a copy or a near-duplicate among the training photos, so the figure may flatter."
    )


def test_a_class_of_two_clips_keeps_its_test_clean():
    result = split([40, 40], similar=clips(20, 20))
    assert (result.counts("test"), result.counts("valid"), result.caveat) == ([20, 6], [6, 6], None)
    assert result.notes[0].startswith("6 of the 12 validation photos have")


def test_a_few_stray_photos_are_not_the_whole_test_of_a_class_that_is_one_clip():
    assert split([200, 40], similar=clips(198)).counts("test") == [30, 6]


def test_a_group_from_the_table_is_not_parted_even_for_want_of_a_test():
    result = split([40, 40], similar=clips(40), group=lambda label, i: None if label else "patient")
    assert (result.counts("train"), result.caveat) == ([40, 28], None)


def test_near_duplicates_that_the_user_lets_part_are_counted():
    result = split([40, 40], similar=clips(*[10] * 8), group_similar=False)
    assert result.caveat.startswith("12 of the 12 test photos have")


@pytest.mark.parametrize(
    ("leak", "caveat"),
    [
        ({"similar": [(0, 9)]}, "has a copy or a near-duplicate among the training photos"),
        ({"similar": [(0, 3)]}, "has a copy or a near-duplicate among the training or validation photos"),
        ({"group": lambda label, i: "a" if (label, i) in [(0, 0), (0, 9)] else None}, "or a group member among"),
    ],
)
def test_given_splits_that_leak_stay_as_given_with_a_caveat(leak, caveat):
    given = ["test"] * 3 + ["valid"] * 3 + ["train"] * 4
    result = split([10, 10], given=given.__getitem__, **leak)
    assert ([photo.split for photo in result.photos], result.reading) == (given * 2, [])
    assert result.caveat.startswith("1 of the 6 test photos")
    assert caveat in result.caveat


def test_the_reading_says_which_splits_were_made_and_the_rest_passes_through():
    found = replace(tagged(("a", 20), ("b", 20)), reading=["Read."], passed_over={"video": 2}, unlabelled=[Path("x")])
    result = split_photos(scanned(found), Settings(seed=7, test_fraction=0.2))
    made = "Made a validation split of 15% and a test split of 20% from the training photos, with seed 7."
    assert result == replace(found, photos=result.photos, reading=["Read.", made])


RARE_AMONG_COMMON = [("a", 90), ("b", 50), ("ab", 30), ("", 40), ("ax", 1), ("bx", 1), ("abx", 1), ("ay", 2), ("by", 2)]


@given(st.integers(0, 99))
def test_rare_labels_and_photos_without_one_get_their_shares(seed):
    result = split_photos(scanned(tagged(*RARE_AMONG_COMMON)), Settings(seed=seed))
    for side in ("valid", "test"):
        assert result.counts(side) == [19, 13, 1, 1]
        assert sum(not photo.labels for photo in result.split(side)) == 6


@given(st.integers(0, 99))
def test_rare_labels_that_share_photos_are_all_on_every_side(seed):
    result = split_photos(
        scanned(tagged(("a", 30), ("xy", 1), ("yz", 1), ("xz", 1), *[(x, 1) for x in "xyz"])), Settings(seed=seed)
    )
    assert all(count for side in ("train", "valid", "test") for count in result.counts(side))


def test_a_fraction_of_a_set_with_several_labels_keeps_every_label():
    found = scanned(tagged(*RARE_AMONG_COMMON))
    small, large = (split_photos(found, Settings(fraction=fraction)) for fraction in (0.1, 0.5))
    assert all(count for side in ("train", "valid", "test") for count in small.counts(side))
    assert len(small.photos) <= 30
    assert set(small.photos) < set(large.photos)


def test_the_audit_and_the_notes_count_labels_and_not_their_combinations():
    found = tagged(("ab", 1), ("ba", 1), ("", 1), ("a", 20), ("b", 20), ("ax", 1))
    findings = find_problems(scanned(found, similar=[(0, 1), (2, 3)]))
    assert [(f.kind, f.detail) for f in findings if f.kind != "near_duplicate"] == [
        ("conflict", "a and no label"),
        ("tiny_class", "x: 1"),
    ]
    assert summarise(findings) == [
        "1 photo appears again with a different label. There are 2 sets of near-duplicates. "
        "1 class has fewer than 5 photos. `flowers audit` lists them."
    ]


def test_a_label_that_only_an_unreadable_photo_had_is_dropped_and_a_rare_one_is_noted(photos, monkeypatch):
    paths = [*sorted(photos.glob("*/*.jpg"))[:21], Path("gone.jpg")]
    labels = [("a",), ("a", "b")] * 10 + [("a", "rare"), ("a", "lost")]
    found = replace(PhotoSet.of("set", list(map(Photo, paths, labels, strict=True))), multi_label=True)
    monkeypatch.setattr("flowers_fastai.datasets.prepare.find_photos", lambda data, settings: found)
    result = prepare_photos("set", Settings())
    assert result.classes == ["a", "b", "rare"]
    assert result.notes[-1] == "Not evaluated, for lack of test photos: rare."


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
    printed = flowers("audit", "d", "--no-labels").out
    assert "leak.jpg" in printed and printed.splitlines()[-1].startswith("Next: `flowers label d`")
