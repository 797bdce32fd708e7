import functools
import hashlib
import http.server
import shutil
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import noise
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from torchvision.datasets import Flowers102

from flowers_fastai.datasets import archives, flowers102
from flowers_fastai.datasets.sources import find_photos
from flowers_fastai.settings.fields import Settings
from flowers_fastai.support.errors import FlowersError


def found(data, **settings):
    return [(p.path.name, p.label, p.split) for p in find_photos(data, Settings(**settings)).photos]


def make(*names):
    for name in names:
        noise(name)


def test_split_folders_in_any_case():
    make("d/Train/a/1.png", "d/VALIDATION/b/deep/2.PNG", "d/test/a/3.png", "d/test/unlabelled.png")
    assert found("d") == [("1.png", "a", "train"), ("2.PNG", "b", "valid"), ("3.png", "a", "test")]
    assert "unlabelled.png" in find_photos("d", Settings()).notes[0]


def test_a_class_may_be_called_train_and_numbers_sort_as_numbers():
    make("d/train/1.png", "d/10/2.png", "d/2/3.png")
    assert find_photos("d", Settings()).classes == ["2", "10", "train"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_what_its_folder_gives(kind):
    make("d/wrap/train/é/1.png", "d/wrap/val/b/2.png", "d/__MACOSX/wrap/train/é/._1.png")
    assert (
        found(shutil.make_archive("d", kind, "d"))
        == found("d/wrap")
        == [("1.png", "é", "train"), ("2.png", "b", "valid")]
    )


@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "C:/out.png", "/out.png"])
def test_an_archive_cannot_write_outside_its_folder(name):
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), b"x")
    with pytest.raises(FlowersError, match="points outside"):
        found("d.zip")


def test_links_in_an_archive_are_not_followed(tmp_path):
    with tarfile.open("d.tar", "w") as archive:
        link = tarfile.TarInfo("a")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.add(noise("x.png"), "a/escaped.png")
    assert found("d.tar") == [("escaped.png", "a", None)]
    assert not Path("escaped.png").exists()


def test_an_archive_past_the_limit_or_damaged_is_refused(monkeypatch):
    make("d/a/1.png")
    content = Path(shutil.make_archive("d", "zip", "d")).read_bytes()
    Path("cut.zip").write_bytes(content[:200])
    with pytest.raises(FlowersError, match="cannot be unpacked"):
        found("cut.zip")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(FlowersError, match="unpacks to over"):
        found("d.zip")


CLEAN = [("1.png", "NA", "train"), ("2.png", "007", "valid")]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split\np/1.png,NA,train\np/2.png,007,val\n",
        "\ufeffFile Name;Class;Split\r\np\\1.png;NA;Train\r\np\\2.png;007;Validation\r\n;;\r\n",
        'My photos, 2026\n\npath\tlabel\tis_valid\n\n"p/1.png"\t NA \tFalse\np/2.png\t007\tTrue',
        'sep=,\nnote, path, label, split,\n"a, b", p/1.png, NA, train,\n, p/2.png, 007, valid,\n',
    ],
)
def test_tables_as_spreadsheets_save_them(text):
    make("t/p/1.png", "t/p/2.png")
    Path("t/labels.csv").write_bytes(text.encode())
    assert found("t/labels.csv") == CLEAN


def test_xlsx_and_dataframes_with_named_columns():
    make("p/1.png", "p/2.png")
    frame = pd.DataFrame({"Bild": ["p/1.png", "p/2.png"], "Art": ["NA", "007"], "split": ["train", "val"]})
    frame.to_excel("labels.xlsx", startrow=2, index=False)
    columns = {"path_column": "Bild", "label_column": "Art"}
    assert found("labels.xlsx", **columns) == found(frame, **columns) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\n\np/IMG 1.png,a", r'row 3: no photo at "p/IMG 1.png". Did you mean "p/IMG_1.png"'),
        (b"path,label\np/IMG_1.png,", "row 2: the label is empty"),
        (b"path,label,split\np/IMG_1.png,a,dev", 'the split "dev"'),
        (b"path,label\np/IMG_1.png,a,b", "cannot be read as a table"),
        (b"path,label,label\np/IMG_1.png,a,b", "two columns"),
        (b"p/IMG_1.png,a", "no header"),
        (b"path,label\np/IMG_1.png,\xe9", "not UTF-8"),
    ],
)
def test_a_wrong_table_is_explained(content, message):
    make("p/IMG_1.png")
    Path("t.csv").write_bytes(content)
    with pytest.raises(FlowersError, match=message):
        found("t.csv")


@given(st.lists(st.text('aé0.,;"|=NA', min_size=1), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_labels_come_out_of_a_table_as_they_went_in(labels, separator):
    make("1.png")
    pd.DataFrame({"path": "1.png", "label": labels}).to_csv("t.csv", sep=separator, index=False)
    assert [label for _, label, _ in found("t.csv")] == labels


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


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"other data")])
def test_a_failed_download_says_where_to_put_the_files(oxford, spoil):
    spoil(oxford / "102flowers.tgz")
    with pytest.raises(FlowersError, match=r'put them in "data/flowers-102"'):
        found("flowers102")


def test_the_names_are_torchvisions_in_its_order():
    assert [name.rstrip("?") for name in Flowers102.classes] == flowers102.CLASSES
