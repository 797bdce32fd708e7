import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import draw_set
from PIL import Image, ImageOps

from flowers_fastai.datasets.photo_set import Photo, PhotoSet
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.datasets.seen import SeenPhotos
from flowers_fastai.photos.pixel_store import PixelStore
from flowers_fastai.settings.fields import Settings


@pytest.fixture
def first(photos):
    """The split photos of an earlier run, in a folder that a test may change."""
    return prepare_photos(shutil.copytree(photos, Path("garden")), Settings())


def remember(photos, earlier=None):
    return SeenPhotos.from_bytes(SeenPhotos.of(photos, PixelStore(), earlier).to_bytes())


def splits_of(seen, *paths):
    return seen.splits_of([Photo(Path(path), ()) for path in paths], PixelStore())


def by_name(photos):
    return {(photo.label, photo.path.stem): photo.split for photo in photos.photos}


def tag(path):
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xfe\x00\x08tagged" + content[2:])


def re_encode(path):
    Image.open(path).resize((100, 88)).save(path, quality=70)


def mirror_and_turn(path):
    ImageOps.mirror(Image.open(path)).rotate(12, Image.Resampling.BILINEAR).save(path)


@pytest.mark.parametrize("change", [tag, re_encode, mirror_and_turn])
def test_changed_files_keep_their_side(first, change):
    seen = remember(first)
    for photo in first.photos:
        change(photo.path)
    assert splits_of(seen, *first.photos) == [photo.split for photo in first.photos]
    second = prepare_photos("garden", Settings(seed=1), seen)
    assert (by_name(second), second.caveat) == (by_name(first), None)


def test_new_and_unreadable_photos_have_no_side(first):
    Path("empty.jpg").touch()
    new = draw_set(Path("new"), count=4, start=100).glob("*/*.jpg")
    assert splits_of(remember(first), "empty.jpg", "gone.jpg", *new) == [None] * 14
    assert splits_of(remember(first)) == []


def test_a_photo_that_was_trained_on_leaves_a_test_that_the_data_gives(first):
    seen, trained = remember(first), first.split("train")[0]
    draw_set(Path("next/train"), count=8, start=100)
    draw_set(Path("next/test"), count=2, start=200)
    re_encode(shutil.copy(trained, Path("next/test", trained.label, "old.jpg")))
    second = prepare_photos("next", Settings(), seen)
    assert by_name(second)[trained.label, "old"] == "train"
    assert second.counts("test") == [2, 2, 2]
    assert "The earlier run's splits overrule the data's for 1 of its validation and test photos." in second.notes


def test_a_grandparent_s_photos_are_known_after_their_files_are_gone(first):
    seen = remember(first)
    mirror_and_turn(shutil.copy(first.split("valid")[0], Path("kept.jpg")))
    shutil.rmtree("garden")
    seen = remember(prepare_photos(draw_set(Path("next"), count=6, start=100), Settings(), seen), seen)
    assert splits_of(seen, "kept.jpg") == ["valid"]


def test_a_missing_file_is_remembered_by_its_hash_and_a_changed_one_by_its_pixels_too(first):
    gone, changed = first.split("test")[0], first.split("valid")[0]
    shutil.move(gone, "gone.jpg")
    tag(changed.path)
    seen = remember(first)
    re_encode(changed.path)
    assert splits_of(seen, "gone.jpg", changed) == ["test", "valid"]


def test_hashes_alone_know_the_same_bytes(first):
    seen = SeenPhotos.from_hashes({photo.sha256: photo.split for photo in first.photos})
    assert by_name(prepare_photos("garden", Settings(seed=1), remember(PhotoSet.of("", []), seen))) == by_name(first)


def test_a_photo_that_was_on_two_sides_counts_as_trained_on(first):
    photo = first.split("test")[0]
    tag(twin := shutil.copy(photo, Path("twin.jpg")))
    seen = remember(replace(first, photos=[photo, Photo(twin, photo.labels, "valid")]))
    assert splits_of(seen, photo, twin) == ["train", "train"]


def test_a_test_photo_whose_near_duplicate_was_trained_on_stays_with_a_caveat(first):
    photo = first.split("test")[0]
    mirror_and_turn(twin := shutil.copy(photo, Path("twin.jpg")))
    re_encode(third := shutil.copy(photo, Path("third.jpg")))
    seen = remember(replace(first, photos=[*first.photos, Photo(twin, photo.labels, "train")]))
    assert splits_of(seen, photo, third) == ["test", "train"]
    assert prepare_photos("garden", Settings(), seen).caveat.startswith("1 of the 12 test photos has")


def test_the_record_is_small_and_the_same_for_any_order_and_place(first):
    content = remember(first).to_bytes()
    shutil.move("garden", "moved")
    moved = [replace(p, path=Path("moved", *p.path.parts[-2:])) for p in reversed(first.photos)]
    assert remember(replace(first, photos=moved)).to_bytes() == content
    assert len(content) < 1250 * len(moved)


def test_an_empty_record_knows_nothing(first):
    assert splits_of(SeenPhotos.from_bytes(SeenPhotos().to_bytes()), first.photos[0]) == [None]


def test_a_damaged_record_is_refused(first):
    content = remember(first).to_bytes()
    for damaged in (b"", content[1:], content[:-1], content[:20], content[:900] + bytes(8) + content[908:]):
        with pytest.raises(ValueError, match="seen photos"):
            SeenPhotos.from_bytes(damaged)
