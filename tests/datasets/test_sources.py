import functools
import hashlib
import http.server
import shutil
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from downloads import found, make, read, refusal, write
from scipy.io import savemat
from torchvision.datasets import Flowers102

from flowers_fastai.datasets import flowers102
from flowers_fastai.datasets.description import describe
from flowers_fastai.support.errors import FlowersError

FLAGS = [
    ({"path_column": "a"}, "--path-column"),
    ({"label_column": "a"}, "--label-column"),
    ({"group_column": "a"}, "--group-column"),
    ({"multi_label": True}, "--multi-label"),
    ({"multi_label": False}, "--no-multi-label"),
]


@pytest.mark.parametrize("data", ["flowers102", "demo", "d"])
@pytest.mark.parametrize(("settings", "flag"), FLAGS)
def test_a_table_flag_is_refused_where_there_is_no_table(data, settings, flag):
    make("d/{oak,elm}/1.png")
    assert refusal(data, **settings).startswith(f"{flag} cannot apply")


@pytest.mark.parametrize("data", ["flowers102", "demo", "t.csv"])
def test_a_label_pattern_is_refused_where_there_is_no_folder(data):
    make("1.png")
    write("t.csv", "path,label", "1.png,oak")
    assert refusal(data, label_pattern="(.)").startswith("--label-pattern cannot apply")


def test_the_description_accounts_for_every_file():
    make("d/train/{oak,elm}/1.png", "d/val/oak/2.png", "d/unsorted/3.png", "d/train/oak/{1,2}.NEF")
    write("d/train/elm/clip.MOV")
    write("d/.DS_Store")
    assert describe(read("d")) == [
        'Labels: the names of the class folders, such as that of "train/elm/1.png".',
        'Splits: from the folders "train" and "val".',
        "3 photos in 2 classes: elm (1), oak (2).",
        "Split sizes: train 2, valid 1.",
        "Passed over 3 files: RAW (2), video (1).",
        f'Unlabelled: 1 photo, such as "{Path("d/unsorted/3.png").absolute()}".',
    ]


def test_many_classes_are_described_by_the_largest_and_the_smallest():
    make(*(f"d/c{size}/{number}.png" for size in range(1, 14) for number in range(size)))
    photos = read("d")
    assert describe(photos)[-1] == (
        "91 photos in 13 classes. Largest: c13 (13), c12 (12), c11 (11), c10 (10). "
        "Smallest: c4 (4), c3 (3), c2 (2), c1 (1)."
    )
    split = replace(photos, photos=[replace(photo, split="train") for photo in photos.photos])
    assert describe(split)[-1] == "Split sizes: train 91."


@pytest.fixture
def oxford(tmp_path, monkeypatch):
    """A loopback server with three photos in the official download's form."""
    served = tmp_path / "served"
    make(*(served / "jpg" / f"image_0000{n}.jpg" for n in (1, 2, 3)))
    with tarfile.open(served / "102flowers.tgz", "w:gz") as archive:
        archive.add(served / "jpg", "jpg")
    savemat(served / "imagelabels.mat", {"labels": np.array([1, 102, 77], np.uint8)})
    savemat(served / "setid.mat", {"trnid": [[2, 2]], "valid": [[1, 1]], "tstid": [[3, 3]]})
    sums = {
        key: (name, hashlib.md5((served / name).read_bytes()).hexdigest())
        for key, (name, _) in Flowers102._file_dict.items()
    }
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(Flowers102, "_file_dict", sums)
    monkeypatch.setattr(Flowers102, "_download_url_prefix", f"http://127.0.0.1:{server.server_port}/")
    yield served
    server.shutdown()


def test_flowers102_is_downloaded_once_and_read_with_its_splits(oxford):
    expected = {
        ("image_00002.jpg", "blackberry lily", "train"),
        ("image_00001.jpg", "pink primrose", "valid"),
        ("image_00003.jpg", "passion flower", "test"),
    }
    assert set(found("flowers102")) == expected
    shutil.rmtree(oxford)
    assert set(found("flowers102")) == set(found("data/flowers-102")) == expected
    Path("data/flowers-102/jpg/image_00003.jpg").unlink()
    with pytest.raises(FlowersError, match="lacks"):
        found("flowers102")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(Path.unlink, "the server answered 404"), (lambda path: path.write_bytes(b"other data"), "wrong checksum")],
)
def test_a_failed_download_gives_its_cause_and_says_where_to_put_the_files(oxford, spoil, cause):
    spoil(oxford / "102flowers.tgz")
    with pytest.raises(FlowersError, match=rf'{cause}.*put them in "data/flowers-102"'):
        found("flowers102")


def test_the_names_are_torchvisions_in_its_order():
    assert [name.rstrip("?") for name in Flowers102.classes] == flowers102.CLASSES
