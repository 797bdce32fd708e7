import numpy as np
import pytest
from helpers import SPECIES
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.datasets.groups import connect
from flowers_fastai.datasets.similar import candidates
from flowers_fastai.datasets.similar.duplicates import similar_pairs
from flowers_fastai.datasets.similar.signatures import signature_of

SMOOTH = Image.Resampling.BILINEAR


def scene(number):
    return draw_flower(list(SPECIES.values())[number % 3], f"scene {number}").crop((0, 25, 200, 175))


def product(number):
    """One of a few outlines on white, with a print of its own."""
    outline = Image.new("L", (200, 150))
    ImageDraw.Draw(outline).rounded_rectangle((55, 20, 145, 130), 10 + 15 * (number % 3), 255)
    return Image.composite(scene(number), Image.new("RGB", outline.size, "white"), outline)


def groups_of(pictures):
    signatures = np.concatenate([signature_of(picture) for picture in pictures])
    return connect(len(signatures), similar_pairs(signatures))


def with_reflected_corners(photo):
    padded = Image.fromarray(np.pad(np.asarray(photo), ((60, 60), (60, 60), (0, 0)), "reflect"))
    return ImageOps.crop(padded.rotate(-22, SMOOTH), 60)


COPIES = {
    "mirrored": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "quarter turn": lambda photo: photo.rotate(90, expand=True),
    "black corners": lambda photo: photo.rotate(25),
    "white corners": lambda photo: photo.rotate(-12, SMOOTH, fillcolor="white"),
    "reflected corners": with_reflected_corners,
    "larger canvas": lambda photo: photo.rotate(-24, SMOOTH, expand=True),
    "turned and cropped": lambda photo: photo.rotate(14, SMOOTH).crop((24, 18, 176, 132)),
    "cropped off centre": lambda photo: photo.crop((20, 0, 200, 135)),
    "squashed": lambda photo: photo.resize((100, 100)),
    "all at once": lambda photo: ImageEnhance.Brightness(
        ImageOps.mirror(photo).rotate(17).crop((12, 4, 194, 142))
    ).enhance(1.2),
}


@pytest.mark.parametrize("kind", COPIES)
def test_an_augmented_copy_is_grouped_with_its_original_and_no_other(kind):
    originals = [scene(number) for number in range(15)]
    assert groups_of([*originals, *map(COPIES[kind], originals)]) == [[i, 15 + i] for i in range(15)]


def test_turned_copies_find_each_other_without_their_original():
    copies = [scene(i).rotate(angle, SMOOTH, expand=i % 2) for i in range(10) for angle in (-20, 8, 23)]
    assert groups_of(copies) == [[i, i + 1, i + 2] for i in range(0, 30, 3)]


def clip(picture, length, seed):
    """Frames that drift, roll, zoom and change exposure, with a pause after every 20."""
    random, pose = np.random.default_rng(seed), np.zeros(5)
    for number in range(length):
        if number // 20 % 2 == 0:
            pose = np.clip(pose + random.uniform(-0.15, 0.15, 5), -1, 1)
        x, y, roll, zoom, exposure = pose * [12, 8, 5, 6, 0.2]
        box = (30 + x - zoom, 22 + y - 0.75 * zoom, 170 + x + zoom, 128 + y + 0.75 * zoom)
        frame = np.asarray(picture.rotate(roll, SMOOTH).resize((64, 48), SMOOTH, box))
        yield Image.fromarray(np.uint8(np.clip(frame * (0.9 + exposure) + random.normal(0, 2, frame.shape), 0, 255)))


@pytest.mark.parametrize(("draw", "clips", "length"), [(scene, 8, 20), (scene, 2, 300), (product, 5, 100)])
def test_each_clip_is_one_group_whatever_its_length(draw, clips, length):
    frames = [frame for number in range(clips) for frame in clip(draw(number), length, number)]
    assert groups_of(frames) == np.arange(len(frames)).reshape(clips, length).tolist()


def solar_cell(number):
    """The same bars and frame on each, and faint blotches of its own."""
    blotches = Image.fromarray(np.random.default_rng(number).integers(150, 175, (8, 8), np.uint8))
    cell = ImageOps.expand(blotches.resize((120, 120), Image.Resampling.BICUBIC), 4, 40)
    for y in (22, 62, 102):
        ImageDraw.Draw(cell).rectangle((0, y, 128, y + 3), 70)
    return cell.convert("RGB")


def letterboxed_and_turned(number):
    return ImageOps.pad(scene(number), (200, 200)).rotate(15)


@pytest.mark.parametrize("draw", [product, solar_cell, letterboxed_and_turned])
def test_different_photos_with_one_outline_stay_apart(draw):
    assert len(groups_of(map(draw, range(60)))) == 60


def test_a_rich_scene_in_paler_colours_is_a_copy():
    assert groups_of([scene(0), scene(1), ImageEnhance.Color(scene(0)).enhance(0.3)]) == [[0, 2], [1]]


def test_one_shape_in_different_colours_is_not_a_copy():
    pictures = [Image.new("RGB", (90, 90), "white") for _ in range(3)]
    for picture, colour in zip(pictures, ("red", "green", "blue"), strict=True):
        ImageDraw.Draw(picture).polygon([(20, 15), (75, 30), (60, 70), (40, 50), (15, 72)], colour)
    assert groups_of(pictures) == [[0], [1], [2]]


def test_blank_and_thread_thin_photos_match_only_their_equals():
    sizes_and_colours = [((1, 1), "black"), ((900, 2), "red"), ((40, 3000), "white"), ((9, 9), "black")]
    assert groups_of(Image.new("RGB", *blank) for blank in sizes_and_colours) == [[0, 3], [1], [2]]


def test_a_set_too_large_to_compare_all_pairs_still_shows_its_copies(monkeypatch):
    grids = np.random.default_rng(0).integers(20, 236, (600, 12, 12, 3), np.uint8)
    originals = [Image.fromarray(grid).resize((64, 64), Image.Resampling.BICUBIC) for grid in grids]
    look_alikes, compared = candidates._look_alikes, []
    monkeypatch.setattr(candidates, "_LEAF", 50)
    monkeypatch.setattr(
        candidates, "_look_alikes", lambda rows: [compared.append(len(m)) or m for m in look_alikes(rows)]
    )
    groups = groups_of([*originals, *map(ImageOps.mirror, originals[:100])])
    assert [group for group in groups if len(group) > 1] == [[i, 600 + i] for i in range(100)]
    assert max(compared) <= 50
