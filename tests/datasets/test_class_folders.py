import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from downloads import found, make, read, refusal, write
from PIL import Image

from flowers_fastai.photos.finding import photos_under

TREES = "{elm,oak}/1.png"
UNSPLIT = {"elm": 1, "oak": 1}
TRAIN = {"train elm": 1, "train oak": 1}
TRAIN_TEST = {**TRAIN, "test elm": 1, "test oak": 1}
TRAIN_VALID = {**TRAIN, "valid elm": 1, "valid oak": 1}
LAYOUTS = {
    "splits in any case": (["{Train,VALIDATION}/{elm,oak}/deep/1.PNG"], TRAIN_VALID, 0),
    "splits by other names": ([f"{{Training Data,testset}}/{TREES}"], TRAIN_TEST, 0),
    "splits with a year": ([f"{{train2021,val2021}}/{TREES}"], TRAIN_VALID, 0),
    "splits with the set's name": ([f"trees_{{train,eval}}/{TREES}"], TRAIN_VALID, 0),
    "splits unzipped into themselves": (
        [f"x_train/x_train/{TREES}", f"x_test/x_test/{TREES}", "x_pred/x_pred/1.png"], TRAIN_TEST, 1,
    ),
    "a wrapper in each split": ([f"{{train,test}}/forest/{TREES}"], TRAIN_TEST, 0),
    "splits inside classes": (["{elm,oak}/{training,testing}/1.png"], TRAIN_TEST, 0),
    "a flat test": ([f"train/{TREES}", "test/{1,2}.png"], TRAIN, 2),
    "a flat test beside classes": ([TREES, "test/1.png"], UNSPLIT, 1),
    "a flat test beside the folder of classes": ([f"forest/{TREES}", "test_images/1.png"], UNSPLIT, 1),
    "a dummy class in the test": ([f"{{train,val}}/{TREES}", "test/all_classes/1.png"], TRAIN_VALID, 1),
    "a test of one class": ([f"train/{TREES}", "test/oak/{a,b}/1.png"], {**TRAIN, "test oak": 2}, 0),
    "unknown as a real class": (["{train,test}/unknown/1.png", "train/oak/1.png"],
                                {"train unknown": 1, "test unknown": 1, "train oak": 1}, 0),
    "folders without labels": ([TREES, "{no_label,Unlabeled,to sort}/1.png", "cover.png"], UNSPLIT, 4),
    "a wrapper with such a name": ([f"unsorted/{TREES}"], UNSPLIT, 0),
    "a test beside the classes": ([TREES, f"test/{TREES}"], TRAIN_TEST, 0),
    "training under any name": ([f"{{forest,test}}/{TREES}"], TRAIN_TEST, 0),
    "no training split": ([f"{{val,test}}/{TREES}"], {**UNSPLIT, "test elm": 1, "test oak": 1}, 0),
    "only a test": ([f"test/{TREES}"], UNSPLIT, 0),
    "pictures beside the set": ([f"forest/{{train,test}}/{TREES}", "docs/chart.png"], TRAIN_TEST, 1),
    "a set in two parts": ([f"part_{{1,2}}/{TREES}"], {"elm": 2, "oak": 2}, 0),
    "a class called train": (["{tram,train,van}/{day,night}/1.png"], {"tram": 2, "train": 2, "van": 2}, 0),
    "classes that mention splits": (["{test_tube,train_station,oak}/1.png"],
                                    {"test_tube": 1, "train_station": 1, "oak": 1}, 0),
    "valid and invalid": (["{valid,invalid}/1.png"], {"valid": 1, "invalid": 1}, 0),
    "photos and drawings": (["{photos,drawings}/1.png"], {"photos": 1, "drawings": 1}, 0),
    "photos with subfolders and drawings": (["photos/{old,new}/1.png", "drawings/1.png"],
                                            {"photos": 2, "drawings": 1}, 0),
    "a class called mask": (["{mask,face}/1.png"], {"mask": 1, "face": 1}, 0),
    "another spelling in the test": ([f"train/{TREES}", "test/{ELM,Oak}/1.png"], TRAIN_TEST, 0),
    "no suffix or an odd one": (["elm/17", "oak/1.png@w=64"], UNSPLIT, 0),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folders_give_their_classes_and_splits(layout):
    patterns, expected, unlabelled = LAYOUTS[layout]
    make(*(f"d/{pattern}" for pattern in patterns))
    photos = read("d")
    assert Counter(f"{photo.split or ''} {photo.label}".strip() for photo in photos.photos) == expected
    assert len(photos.unlabelled) == unlabelled


def test_numbers_sort_as_numbers():
    make("d/{train,10,2}/1.png")
    assert read("d").classes == ["2", "10", "train"]


def test_a_held_out_split_that_shares_no_class_is_refused():
    make(f"d/train/{TREES}", "d/val/{ulme,eiche}/1.png")
    assert "shares no class with training" in refusal("d")


def test_folders_that_read_two_ways_are_refused_with_a_pattern_for_each():
    make("d/wrap/{tram,train}/{day,night}/1.png")
    first, second = re.findall("--label-pattern '(.*?)'", refusal("d"))
    assert read("d", label_pattern=first).classes == ["train", "tram"]
    assert read("d", label_pattern=second).classes == ["day", "night"]


@pytest.mark.parametrize("copy", ["d/trees/trees", "d/trees (1)"])
def test_a_set_that_was_unzipped_twice_is_read_once(copy):
    make(f"set/{{train,test}}/{TREES}")
    for place in ("d/trees", copy):
        shutil.copytree("set", place)
    assert found("d") == found("set")
    assert read("d").passed_over == {"second copies": 4}


def test_a_test_split_that_copies_the_training_photos_is_kept_for_the_audit():
    make(f"d/train/{TREES}")
    shutil.copytree("d/train", "d/test")
    assert len(found("d")) == 4


@pytest.mark.parametrize(
    "mask", ["d/{elm,oak}/1_mask.png", "d/{elm,oak}/masks/1.png", "d/ground_truth/{elm,oak}/1.png"]
)
def test_masks_are_passed_over(mask):
    make("d/{elm,oak}/1.jpg", mask)
    assert found("d") == [("1.jpg", "elm", None), ("1.jpg", "oak", None)]
    assert read("d").passed_over == {"masks": 2}


@pytest.mark.parametrize("name", ["{red_oak,elm}_{1,2}", "{red_oak,elm}.{1,2}", "{1,2}-{red_oak,elm}"])
def test_labels_in_file_names_are_refused_with_a_pattern_that_reads_them(name):
    make(f"d/pics/{name}.jpg", f"d/annotations/outlines/{name}.png")
    [pattern] = re.findall("--label-pattern '(.*?)'", refusal("d"))
    photos = read("d", label_pattern=pattern)
    assert (photos.classes, len(photos.photos)) == (["elm", "red_oak"], 4)


def test_a_pattern_keeps_the_splits_and_leaves_other_names_unlabelled():
    make("d/{train,val}/{elm,oak}_1.png", "d/test/1.png", "d/extra/oak_2.png")
    photos = read("d", label_pattern="([a-z]+)_")
    assert [photo.split for photo in photos.photos] == [None, "train", "train", "valid", "valid"]
    assert photos.unlabelled == [Path("d/test/1.png").absolute()]


@pytest.mark.parametrize(("pattern", "cause"), [("(", "not a regular"), ("elm", "no group"), ("(z)", "matches none")])
def test_a_useless_pattern_is_explained(pattern, cause):
    make("d/elm_1.png")
    assert cause in refusal("d", label_pattern=pattern)


def test_folders_that_name_only_splits_or_parts_are_not_classes():
    make("d/{train_imgs,test_imgs}/1.png", "e/trees_images_00{1,2}/1.png")
    assert "have no labels" in refusal("d")
    assert "have no labels" in refusal("e")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels/train/a.txt", "3 0.41 0.5 0.2 0.25\n"),
        ("Annotations/a.xml", "<annotation><object><bndbox></bndbox></object></annotation>"),
        ("instances.json", '{"images": [{"file_name": "a.png"}], "annotations": [{"bbox": [1, 1, 2, 2]}]}'),
        ("boxes.csv", "filename,class,xmin,ymin,xmax,ymax\na.png,oak,1,1,2,2\nb.png,elm,1,1,2,2"),
    ],
)
def test_a_detection_set_is_named_as_such(name, content):
    make("d/images/train/a.png", "d/images/val/b.png")
    write(f"d/{name}", content)
    assert "object detection set" in refusal("d")


def test_class_folders_are_read_though_their_photos_have_boxes():
    make(f"d/{TREES}")
    write("d/oak/1.xml", "<bndbox>")
    assert (read("d").classes, read("d").passed_over) == (["elm", "oak"], {"annotations": 1})


def manifest(folder, *names, program="flowers_fastai"):
    write(f"{folder}/flowers-manifest.json", json.dumps({"program": program, "files": dict.fromkeys(names, "")}))


def test_our_own_outputs_are_never_classes_or_labels():
    make(f"d/{TREES}", "d/sorted/ash/1.png", "d/old/charts/loss.png", "d/maps/1.heatmap.png", "d/charts/loss.png")
    manifest("d/sorted", "ash/1.png")
    manifest("d", "charts/loss.png")
    for name in ("metrics.json", "splits.csv", "settings.ini"):
        write(f"d/old/{name}")
    write("d/answers.csv", "path,label_1,probability_1,unknown,error", "elm/1.png,ash,0.9,false,")
    write("d/wide.csv", "path,label,ash,oak", "elm/1.png,ash,0.900000,0.100000")
    write("d/features.csv", "path,feature_0,feature_1", "elm/1.png,0.5,1")
    assert found("d") == [("1.png", "elm", None), ("1.png", "oak", None)]
    assert read("d").passed_over == {"our own outputs": 12}
    assert "a model's output" in refusal("d/answers.csv")


def test_photos_beside_a_run_are_still_found():
    make("d/oak/1.png", "d/oak/charts/loss.png", "d/elm/1.png")
    manifest("d/oak", "charts/loss.png")
    manifest("d/elm", "1.png", program="another")
    assert list(photos_under(Path("d"))) == [Path("d/elm/1.png"), Path("d/oak/1.png")]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF", "JPEG2000"])
def test_a_photo_without_a_suffix_is_known_by_its_first_bytes(form):
    write("d/LICENSE", "BMW owns none of this.")
    Image.new("RGB", (8, 8)).save("d/picture", form)
    assert list(photos_under(Path("d"))) == [Path("d/picture")]


def test_a_photo_is_listed_though_its_end_is_missing():
    make("d/elm/1.png", "d/oak/2.png")
    Path("d/oak/2.png").write_bytes(Path("d/oak/2.png").read_bytes()[:-12])
    assert found("d") == [("1.png", "elm", None), ("2.png", "oak", None)]
