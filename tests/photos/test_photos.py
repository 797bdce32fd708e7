import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from helpers import SPECIES, noise
from PIL import Image, ImageCms, PngImagePlugin

from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.photos.cache import cache_dir, cache_sizes
from flowers_fastai.photos.decoding import open_photo
from flowers_fastai.photos.finding import photos_under
from flowers_fastai.photos.pixel_store import PixelStore
from flowers_fastai.photos.preprocessing import Preprocessing
from flowers_fastai.support.errors import PhotoError

pillow_heif.register_heif_opener()
FLOWER = draw_flower(SPECIES["poppy"], "formats").resize((96, 64))


def saved(picture, form, **options):
    picture.save(content := io.BytesIO(), form, **options)
    return content.getvalue()


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "P"),
        ("WEBP", "RGB"),
        ("AVIF", "RGB"),
        ("HEIF", "RGB"),
        ("TIFF", "CMYK"),
    ],
)
def test_formats_look_like_the_original(form, mode):
    picture = FLOWER.quantize() if mode == "P" else FLOWER.convert(mode)
    assert gap(open_photo(saved(picture, form, **({} if form == "TIFF" else {"quality": 95}))), FLOWER) < 5


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_orientation_is_applied_once(form):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(FLOWER.transpose(Image.Transpose.ROTATE_90), form, exif=exif.tobytes())
    for source in (content, Image.open(io.BytesIO(content)), open_photo(content)):
        assert gap(open_photo(source), FLOWER) < 9


def test_what_is_transparent_shows_white():
    hidden = Image.new("RGBA", (8, 8), (255, 0, 0, 0))
    assert open_photo(saved(hidden, "PNG")).getpixel((0, 0)) == (255, 255, 255)
    assert open_photo(saved(Image.new("P", (8, 8)), "GIF", transparency=0)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("form", ["PNG", "TIFF"])
def test_sixteen_bits_are_not_washed_out(form):
    grey = np.asarray(FLOWER.convert("L"))
    assert gap(open_photo(saved(Image.fromarray(grey.astype(np.uint16) * 257), form)).convert("L"), grey) == 0


def test_a_colour_profile_is_converted_to_srgb():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    shown = open_photo(saved(Image.new("RGB", (4, 4), "red"), "PNG", icc_profile=swapped))
    assert gap(shown.getpixel((0, 0)), (0, 0, 255)) < 2


def png_claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    content = saved(FLOWER, "PNG")
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "not a photo"),
        (saved(FLOWER, "JPEG")[:900], "damaged"),
        (png_claiming(20_000, 20_000), "250 megapixels"),
        (png_claiming(90_000, 90_000), "250 megapixels"),
        (np.zeros((3, 8, 8), np.float32), "uint8"),
        ("absent.jpg", "No such file"),
        (7, "not a int"),
    ],
    ids=range(7),
)
def test_what_is_no_photo_is_named(source, message):
    with pytest.raises(PhotoError, match=message):
        open_photo(source)


def test_clutter_and_circles_are_passed_over():
    for name in (
        "a/花.JPG",
        "a/._花.JPG",
        "__MACOSX/a/b.png",
        "a/.thumbs/c.png",
        "a/notes.txt",
        "run/c.png",
        "run/metrics.json",
        "run/splits.csv",
        "run/settings.ini",
    ):
        noise(name)
    Path("a/loop").symlink_to("..")
    assert list(photos_under(Path())) == [Path("a/花.JPG")]


@pytest.mark.parametrize("size", [(500, 667), (667, 500), (753, 500), (100, 131), (256, 256)])
def test_the_crop_is_torchvisions(size):
    from torchvision.transforms import CenterCrop, Resize

    photo = open_photo(noise("n.png", size=size))
    expected = np.asarray(CenterCrop(224)(Resize(256)(photo)), int)
    assert np.abs(Preprocessing().crop(photo) - expected).max() <= 1


def test_whole_keeps_what_is_off_centre():
    photo = Image.new("RGB", (400, 100))
    photo.paste("red", (0, 0, 20, 100))
    assert Preprocessing(64, 64, "whole").crop(photo)[32, 0].tolist() == [255, 0, 0]


class TestPixelStore:
    @pytest.fixture(autouse=True)
    def empty_cache(self, monkeypatch, tmp_path):
        monkeypatch.setenv("FLOWERS_CACHE", str(tmp_path / "cache"))
        self.decoded = 0

    def decode(self, path):
        self.decoded += 1
        return np.asarray(open_photo(path))

    def test_a_photo_is_decoded_once_until_it_is_edited(self):
        path = noise("a.png")
        first = [PixelStore().get(path, "form", self.decode) for _ in range(2)]
        assert self.decoded == 1 and np.array_equal(*first)
        noise(path, seed=1)
        assert np.array_equal(PixelStore().get(path, "form", self.decode), open_photo(path))

    @pytest.mark.parametrize("damage", [lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[:50], lambda b: b""])
    def test_a_damaged_entry_changes_nothing(self, damage):
        good = PixelStore().get(noise("a.png"), "form", self.decode)
        (entry,) = cache_dir("pixels").glob("*/*")
        entry.write_bytes(damage(entry.read_bytes()))
        assert np.array_equal(PixelStore().get(Path("a.png"), "form", self.decode), good)

    def test_the_cap_holds_and_the_cache_can_be_cleared(self, flowers):
        for seed in range(20):
            PixelStore(cap_gb=2e-5).get(noise(f"{seed}.png", seed), "form", self.decode)
        assert 0 < cache_sizes()["pixels"] <= 20_000
        assert flowers("cache", "--clear").status == 0
        assert cache_sizes()["pixels"] == 0

    def test_stores_that_are_open_together_share_the_cap(self):
        for number, store in enumerate([PixelStore(cap_gb=2e-5) for _ in range(4)]):
            for seed in range(10):
                store.get(noise(f"{seed}.png", seed), f"form {number}", self.decode)
        assert 0 < cache_sizes()["pixels"] <= 20_000

    def test_a_further_store_does_not_list_the_cache_again(self, monkeypatch):
        PixelStore().get(noise("a.png"), "form", self.decode)
        monkeypatch.setattr(Path, "glob", lambda *_: pytest.fail("The cache was listed."))
        assert PixelStore().has(Path("a.png"), "form")


GREYS = np.asarray(FLOWER.convert("L")).astype(np.int32)


@pytest.mark.parametrize(
    "values",
    [
        np.uint16(GREYS * 16),
        np.uint16(GREYS * 4),
        np.int32(GREYS * 16),
        np.int32(GREYS << 16),
        np.float32(GREYS * 257),
        np.float32(GREYS / 255),
    ],
    ids=["12 in 16 bits", "10 in 16 bits", "12 in 32 bits", "24 in 32 bits", "floats of 16 bits", "floats up to 1"],
)
def test_a_deep_scan_keeps_its_grey_levels(values):
    if values.dtype.kind == "f":
        values[0, :2] = np.inf, np.nan
    assert gap(open_photo(saved(Image.fromarray(values), "TIFF")).convert("L"), GREYS) < 1


@pytest.mark.parametrize("values", [np.int32(GREYS * 16 - 1024), np.uint16(GREYS * 3 + 29000)], ids=["CT", "thermal"])
def test_negative_values_and_a_narrow_band_keep_their_detail(values):
    shown = np.asarray(open_photo(saved(Image.fromarray(values), "TIFF")).convert("L"))
    assert np.corrcoef(shown.ravel(), GREYS.ravel())[0, 1] > 0.999 and len(np.unique(shown)) > 100


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize("factor", [16, 257])
def test_colour_of_twelve_or_sixteen_bits_looks_like_the_original(factor):
    rows = b"".join(b"\0" + row.tobytes() for row in (np.asarray(FLOWER).astype(int) * factor).astype(">u2"))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *FLOWER.size, 16, 2, 0, 0, 0))
    assert (
        gap(
            open_photo(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")),
            FLOWER,
        )
        < 1
    )


def test_display_p3_in_a_heif_file_is_converted():
    # sRGB's (200, 60, 40), in Display P3's primaries.
    content = saved(
        Image.new("RGB", (64, 64), (185, 71, 51)),
        "HEIF",
        quality=-1,
        chroma=444,
        color_primaries=12,
        transfer_characteristics=13,
    )
    assert np.abs(np.array(open_photo(content).getpixel((9, 9))) - (200, 60, 40)).max() <= 3


@pytest.mark.parametrize("progressive", [False, True])
def test_a_missing_end_marker_is_no_damage_but_a_missing_end_is(progressive):
    whole = saved(Image.open(noise("n.png", size=(200, 150))), "JPEG", progressive=progressive)
    assert gap(open_photo(whole[:-2]), open_photo(whole)) == 0
    with pytest.raises(PhotoError, match="damaged"):
        open_photo(whole[: len(whole) * 9 // 10])


def test_a_mistyped_tag_and_a_long_edit_history_do_not_hide_a_photo():
    tags = struct.pack("<HHHI4sHHI4s", 2, 274, 3, 1, b"\6\0\0\0", 282, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0" + tags + bytes(4)
    assert gap(open_photo(saved(FLOWER.rotate(90, expand=True), "JPEG", exif=exif, quality=95)), FLOWER) < 5
    history = PngImagePlugin.PngInfo()
    history.add_text("history", "edit " * 500_000, zip=True)
    assert gap(open_photo(saved(FLOWER, "PNG", pnginfo=history)), FLOWER) == 0


@pytest.mark.parametrize(("size", "resize"), [(192, 219), (64, 71), (64, 73)])
def test_an_odd_margin_crops_as_torchvision_does(size, resize):
    from torchvision.transforms import CenterCrop, Resize

    for shape in [(300, 300), (300, 301), (403, 300)]:
        photo = open_photo(noise("n.png", size=shape))
        expected = np.asarray(CenterCrop(size)(Resize(resize)(photo)), int)
        assert np.abs(Preprocessing(size, resize).crop(photo) - expected).max() <= 1
