"""Tables that lie among the photos of a folder or an archive."""

import json
import shutil
from pathlib import Path

import pytest
from downloads import found, make, read, refusal, write

TWO = [("a.png", "oak", None), ("b.png", "elm", None)]
SPLIT = [("c.png", "oak", "test"), ("a.png", "oak", "train"), ("b.png", "elm", "train")]


@pytest.mark.parametrize("example", ["sample_submission.csv", "example.csv"])
def test_a_competition_is_labelled_by_its_training_table(example):
    make("d/train_pics/{a,b}.png", "d/test_pics/{c,d,e}.png")
    write("d/train.csv", "pic,tree", "a,oak", "b,elm")
    write("d/test.csv", "pic", "c", "d", "e")
    write(f"d/{example}", "pic,tree", "c,oak", "d,oak", "e,oak")
    archive = shutil.make_archive("d", "zip", "d")
    assert found("d") == found(archive) == TWO
    assert (len(read(archive).unlabelled), read(archive).passed_over) == (3, {"tables and text": 2})


def test_facts_about_the_test_photos_are_not_labels():
    make("d/train/{a,b}.png", "d/test/{c,d,e,f}.png")
    write("d/train.csv", "id,soil,target", "a,clay,oak", "b,clay,elm")
    write("d/test.csv", "id,soil", "c,clay", "d,sand", "e,clay", "f,sand")
    assert found("d") == TWO


@pytest.mark.parametrize("name", ["train.csv", "labels.csv"])
def test_an_id_that_both_splits_have_is_found_among_the_training_photos(name):
    make("d/{train,test}/{0,1}.png")
    write(f"d/{name}", "id,label", "0,1", "1,0")
    assert [(photo.path.parent.name, photo.path.stem, photo.label) for photo in read("d").photos] == [
        ("train", "0", "1"),
        ("train", "1", "0"),
    ]


def test_one_table_labels_the_photos_of_several_folders():
    make("d/scans_north/a.png", "d/scans_south/b.png")
    write("d/meta/info.csv", "tree_id,scan_id,kind", "t1,a,oak", "t1,b,elm")
    assert [(photo.label, photo.group) for photo in read("d", label_column="kind", group_column="tree_id").photos] == [
        ("oak", "t1"),
        ("elm", "t1"),
    ]


def test_each_split_may_have_a_table_with_a_column_for_each_class():
    make("d/train/{a,b}.png", "d/test/c.png")
    write("d/train/_tags.csv", "filename, elm, oak", "a.png, 0, 1", "b.png, 1, 0")
    write("d/test/_tags.csv", "filename, elm, oak", "c.png, 0, 1")
    assert (found("d"), read("d").multi_label) == (SPLIT, False)


def test_each_split_may_have_json_lines():
    make("d/train/{a,b}.png", "d/test/c.png")
    for split, rows in (("train", TWO), ("test", SPLIT[:1])):
        write(f"d/{split}/metadata.jsonl", *(json.dumps({"file_name": row[0], "tree": row[1]}) for row in rows))
    assert found("d") == SPLIT


def test_lists_without_headers_give_labels_and_splits_over_nested_folders():
    make("d/{train,test}/{wood/oak,wood/elm,herb/mint,herb/sage}/1.png", "d/icons/{oak,elm}.png")
    write("d/kinds.csv", "Name,Icon", "oak,/icons/oak.png", "elm,/icons/elm.png")
    for split in ("train", "test"):
        rows = enumerate(["wood/oak", "wood/elm", "herb/mint", "herb/sage"])
        write(f"d/{split}.txt", *(f"{split}/{folder}/1.png, {number}, {number // 2}" for number, folder in rows))
    assert "--label-column 2" in refusal("d")
    photos = read("d", label_column="2")
    assert (photos.classes, photos.counts("test"), len(photos.unlabelled)) == (list("0123"), [1] * 4, 2)


def test_lists_for_the_splits_divide_a_table_of_all_photos():
    make("d/p/{a,b,c}.png")
    write("d/all.txt", "p/c.png oak", "p/a.png oak", "p/b.png elm")
    write("d/train.txt", "p/a.png oak", "p/b.png elm")
    write("d/test.txt", "p/c.png oak")
    assert found("d") == SPLIT


def test_lists_without_labels_give_the_splits_of_class_folders():
    make("d/images/oak/{a,c}.png", "d/images/elm/b.png")
    write("d/meta/train.txt", "oak/a", "elm/b")
    write("d/meta/test.txt", "oak/c")
    assert sorted(found("d")) == sorted(SPLIT)


def test_two_tables_are_fine_when_they_agree_and_refused_when_they_do_not():
    make("d/p/{a,b}.png")
    write("d/1.csv", "file,sea,sun", "a.png,1,1", "b.png,0,1")
    write("d/2.csv", "file,labels", 'a.png,"sun,sea"', "b.png,sun")
    assert "2.csv says the same, and is not needed." in read("d").reading
    write("d/2.csv", "file,labels", "a.png,sea", "b.png,sun")
    assert "label the same photos differently" in refusal("d")


def test_a_table_of_the_test_photos_completes_class_folders():
    make("d/train/oak/a.png", "d/train/elm/b.png", "d/test/c.png")
    write("d/answers.csv", "file,label", "c.png,oak")
    assert sorted(found("d")) == sorted(SPLIT)


def test_two_versions_of_a_table_are_refused():
    make("d/p/{a,b}.png")
    write("d/labels.csv", "file,label", "a.png,oak", "b.png,elm")
    write("d/labels_new.csv", "file,label", "a.png,oak", "b.png,ash")
    assert 'labels_new.csv, row 3 labels "b.png" otherwise' in refusal("d")


@pytest.mark.parametrize(
    "rows",
    [
        ["file,width,author", "a.png,8,Ann", "b.png,9,Bo"],
        ["file,label", "oak/a.png,0", "elm/b.png,1"],
        ["oak/a.png", "elm/b.png"],
    ],
)
def test_class_folders_stay_when_a_table_adds_nothing(rows):
    make("d/oak/a.png", "d/elm/b.png")
    write("d/list.csv", *rows)
    assert found("d") == TWO[::-1]


def test_a_table_of_other_facts_beside_class_folders_is_refused_with_both_flags():
    make("d/oak/{a,b}.png", "d/elm/{c,d}.png")
    write("d/facts.csv", "file,soil", "a.png,clay", "b.png,sand", "c.png,clay", "d.png,sand")
    assert "--label-column" in refusal("d")
    assert "--label-pattern" in refusal("d")
    assert read("d", label_column="soil").classes == ["clay", "sand"]


def test_a_few_labels_leave_the_rest_of_an_album_unlabelled():
    make("d/june/{a,c,d}.png", "d/july/{b,e,f}.png")
    write("d/labels.csv", "path,label", "june/a.png,oak", "july/b.png,elm")
    assert (found("d"), len(read("d").unlabelled)) == (TWO, 4)


def test_a_table_of_labels_that_cannot_be_read_is_not_passed_over():
    make("d/june/a.png", "d/july/b.png")
    Path("d/trees.csv").write_bytes("path,label\njune/a.png,chêne\njuly/b.png,orme".encode("cp1252"))
    assert "trees.csv is not UTF-8" in refusal("d")


def test_a_table_of_urls_is_told_to_download():
    write("d/trees.csv", "url,label", "https://x.test/a.png,oak")
    assert "Download the photos first" in refusal("d")
