import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest
from downloads import found, make, read, refusal, write

from flowers_fastai.datasets import archives


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_what_its_folder_gives(kind):
    make("d/wrap/train/é/1.png", "d/wrap/val/é/2", "d/__MACOSX/wrap/train/é/._1.png", "d/wrap/train/é/1.dng")
    write("d/wrap/LICENSE", "free")
    archive = shutil.make_archive("d", kind, "d")
    assert found(archive) == found("d/wrap") == [("1.png", "é", "train"), ("2", "é", "valid")]
    assert read(archive).passed_over == read("d/wrap").passed_over == {"RAW": 1, "other files": 1}


@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "C:/out.png", "/out.png"])
def test_an_archive_cannot_write_outside_its_folder(name):
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), b"x")
    assert "points outside" in refusal("d.zip")


def test_a_symbolic_link_in_a_tar_is_counted_and_not_followed(tmp_path):
    make("x.png")
    with tarfile.open("d.tar", "w") as archive:
        link = tarfile.TarInfo("a")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.add("x.png", "a/escaped.png")
    assert found("d.tar") == [("escaped.png", "a", None)]
    assert read("d.tar").passed_over == {"links": 1}
    assert not Path("escaped.png").exists()


def test_a_symbolic_link_in_a_zip_is_counted():
    make("x.png")
    with zipfile.ZipFile("d.zip", "w") as archive:
        link = zipfile.ZipInfo("a/link.png")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, "1.png")
        archive.write("x.png", "a/1.png")
    assert (len(found("d.zip")), read("d.zip").passed_over) == (1, {"links": 1})


def test_a_hard_link_is_read_from_the_archive():
    make("d/a/1.png")
    os.link("d/a/1.png", "d/a/2.png")
    photos = read(shutil.make_archive("d", "gztar", "d")).photos
    assert [photo.path.read_bytes() for photo in photos] == [Path("d/a/1.png").read_bytes()] * 2


def test_an_archive_past_the_limit_is_refused(monkeypatch):
    make("d/a/1.png")
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    assert "unpacks to over" in refusal(shutil.make_archive("d", "zip", "d"))


@pytest.mark.parametrize("kind", ["zip", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_archive_is_refused(kind, damage):
    make("d/{a,b}/{1,2,3,4,5,6}.png")
    archive = Path(shutil.make_archive("d", kind, "d"))
    content = archive.read_bytes()
    middle = len(content) // 2
    rest = b"" if damage == "cut" else bytes(200) + content[middle + 200 :]
    archive.write_bytes(content[:middle] + rest)
    assert "cannot be unpacked" in refusal(archive)


@pytest.mark.parametrize("past_the_boundary", [0, 100, 600])
def test_a_tar_that_is_cut_short_is_refused(past_the_boundary):
    make("d/{a,b}/{1,2}.png")
    archive = Path(shutil.make_archive("d", "tar", "d"))
    with tarfile.open(archive) as tar:
        boundary = tar.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[: boundary + past_the_boundary])
    assert "cannot be unpacked" in refusal(archive)


def zip_without_the_utf8_flag(name):
    make("x.png")
    stand_in = "#" * len(name)
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.write("x.png", f"{stand_in}/1.png")
    Path("d.zip").write_bytes(Path("d.zip").read_bytes().replace(stand_in.encode(), name))
    return "d.zip"


def test_zip_names_are_utf8_even_without_the_flag():
    assert read(zip_without_the_utf8_flag("érable".encode())).classes == ["érable"]


@pytest.mark.parametrize("name", ["érable".encode("cp850"), "берёза".encode("cp866"), "さくら".encode("shift_jis")])
def test_zip_names_in_another_encoding_are_refused(name):
    assert "names that are not UTF-8" in refusal(zip_without_the_utf8_flag(name))


def test_an_archive_within_an_archive_is_told_to_be_unpacked():
    write("d/train.zip")
    assert 'Unpack "train.zip" first' in refusal(shutil.make_archive("d", "zip", "d"))


def test_a_zip_named_xlsx_is_explained():
    make("d/a/1.png")
    Path(shutil.make_archive("d", "zip", "d")).rename("d.xlsx")
    assert "cannot be read as an Excel workbook" in refusal("d.xlsx")
