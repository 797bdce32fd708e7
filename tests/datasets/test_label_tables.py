"""A table that the user names."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from downloads import found, labels, make, read, refusal, write
from hypothesis import given
from hypothesis import strategies as st

from flowers_fastai.support.spreadsheet import to_cell

CLEAN = [("1.png", "NA", "train"), ("2.png", "007", "train"), ("3.png", "007", "valid")]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split\np/1.png,NA,train\np/2.png,007,train\np/3.png,007,val\n",
        "\ufeffFile Name;Class;Split\r\np\\1.png;NA;Train\r\np\\2.png;007;Train\r\np\\3.png;007;Validation\r\n;;\r\n",
        'Mine, 2026\n\npath\tlabel\tis_valid\n\n"p/1.png"\t NA \tFalse\np/2.png\t007\tFalse\np/3.png\t007\tTrue',
        'sep=,\nnote, path, label, split,\n"a,\nb", p/1.png, NA, train,\n, p/2.png, 007, train,\n,p/3.png,007,valid',
        "種類|写真|用途\nNA|1|train\n007|2|train\n007|3|dev",
        "p/1.png  NA train\np/2.png 007 train\np/3.png 007 val",
        ",id,kind,part\n0,1.jpg,NA,train\n1,2.jpg,007,train\n2,3.jpg,007,val",
        "who,pic,answer,use\n1,C:\\Ann\\1.png,NA,train\n1,/srv/up/0a1b2c3d-2.png,007,train\n1,https://x.test/3.png?s=1,007,val",
    ],
)
def test_tables_as_people_and_tools_write_them(text):
    make("t/p/{1,2,3}.png")
    write("t/labels.csv", text)
    assert found("t/labels.csv") == CLEAN


def test_xlsx_and_dataframes_with_named_columns():
    make("p/{1,2,3}.png")
    frame = pd.DataFrame(
        {
            "Bild": ["p/1.png", "p/2.png", "p/3.png"],
            "Ort": ["a", "a", "b"],
            "Art": ["NA", "007", "007"],
            "split": ["train", "train", "val"],
        }
    )
    frame.to_excel("labels.xlsx", startrow=2, index=False)
    columns = {"path_column": "Bild", "label_column": "Art"}
    assert found("labels.xlsx", **columns) == found(frame, **columns) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\n\np/IMG 1.png,a", 'row 3: no photo at "p/IMG 1.png". Did you mean "p/IMG_1.png"'),
        (b"p/IMG_3.png,a\np/IMG_1.png,b", 'row 1: no photo at "p/IMG_3.png"'),
        (b"id,label\nlost,a\nIMG_2,b", 'row 2: no photo at "lost"'),
        (b"path,label\np/IMG_1.png,a\nq/IMG_2.png,b", 'row 3: no photo at "q/IMG_2.png"'),
        (b"path,label\nIMG_1.png,a", 'could be "p/IMG_1.png" and "q/IMG_1.png"'),
        (b"path,label\n,a\np/IMG_1.png,a", "row 2: the path is empty"),
        (b"path,label\np/IMG_1.png,", "no labels"),
        (b"path,label\n", "no rows"),
        (b"", "no rows"),
        (b"path,label,split\np/IMG_1.png,a,later", 'the split "later"'),
        (b"path,label\np/IMG_1.png,a,b", "row 2 has more cells"),
        (b"path,label,label\np/IMG_1.png,a,b", "two columns"),
        (b"path,label\np/IMG_1.png,\xe9", "not UTF-8"),
        (b"link,label\nhttps://x.test/7,a", "Download the photos first"),
        (b'path,label,note\np/IMG_1.png,a,"\np/IMG_2.png,b,"\nq/IMG_1.png,b,', "row 2: a stray quote"),
        (b'path,label\np/IMG_1.png,"a\np/IMG_2.png,b', "row 2: a stray quote"),
        (b"before,after,label\np/IMG_1.png,q/IMG_1.png,a", "--path-column"),
    ],
)
def test_a_wrong_table_is_explained(content, message):
    make("{p,q}/IMG_1.png", "p/IMG_2.png")
    Path("t.csv").write_bytes(content)
    assert message in refusal("t.csv")


def table(header, *cells):
    """A table with a photo for each of the cells, which may hold several columns."""
    make(*(f"p/{number}.png" for number in range(len(cells))))
    write("t.csv", header, *(f"p/{number}.png,{cell}" for number, cell in enumerate(cells)))
    return "t.csv"


@given(st.lists(st.text('aé0,;"|=N', min_size=1), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_labels_come_out_of_a_table_as_they_went_in(cells, separator):
    make("1.png")
    pd.DataFrame({"path": "1.png", "label": cells}).to_csv("t.csv", sep=separator, index=False)
    assert [label for _, label, _ in found("t.csv", multi_label=False)] == cells


@pytest.mark.parametrize(
    ("header", "second"), [("file,class,category", "category"), ("foto,Art,Ort", "Ort"), ("", "3")]
)
def test_two_likely_label_columns_are_listed_and_the_flag_chooses(header, second):
    data = table(header, "oak,park", "oak,wood", "elm,park", "elm,wood")
    assert f'"{second}" (2 values, such as "park" and "wood")' in refusal(data)
    assert read(data, label_column=second).classes == ["park", "wood"]


def test_of_a_number_and_a_name_for_each_class_the_name_is_taken():
    assert read(table("foto,Nummer,Art", "0,oak", "0,oak", "1,elm", "1,elm")).classes == ["elm", "oak"]


def test_a_column_of_groups_is_offered_and_then_used():
    data = table("scan,patient_id,finding", "7,ill", "7,well", "8,ill", "8,well")
    assert '--group-column "patient_id"' in " ".join(read(data).reading)
    assert [photo.group for photo in read(data, group_column="patient_id").photos] == ["7", "7", "8", "8"]
    assert 'no column "patient" for --group-column' in refusal(data, group_column="patient")


def test_spellings_of_a_label_are_one_class_with_a_line():
    photos = read(table("path,label", "oak\u200b", "Oak", "oak", "oak", "1", "1.0", "01"))
    assert photos.classes == ["01", "1", "oak"]
    assert 'Spellings merged: "oak\\u200b" and "Oak" as "oak"; "1.0" as "1".' in photos.reading


def test_blank_cells_and_photos_without_a_row_are_unlabelled():
    make("p/new.png", "elsewhere/other.png")
    photos = read(table("path,label", "oak", "", "#N/A", "elm"))
    assert photos.classes == ["elm", "oak"]
    assert [path.name for path in photos.unlabelled] == ["1.png", "2.png", "new.png"]


SEVERAL = [("sea", "sun"), ("sea",), ("sun",)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("path,tags", ["sea; sun", "sea", "sun"]),
        ("path,tags", ["sea|sun", "sea", "sun"]),
        ("path,tags", ['"sea, sun"', "sea", "sun"]),
        ("path,tags", ['"[""sea"", ""sun""]"', '"[""sea""]"', '"[""sun""]"']),
        ("path,tags", ["\"['sea', 'sun']\"", "['sea']", "['sun']"]),
        ("path,sea,sun", ["1,1", "1,0", "0,1"]),
        ("path,sea,sun", ["x,x", "x,", ",x"]),
    ],
)
def test_several_labels_a_photo_are_recognised(header, cells):
    photos = read(table(header, *cells))
    assert (photos.multi_label, [photo.labels for photo in photos.photos]) == (True, SEVERAL)


def test_labels_joined_by_spaces_need_the_flag():
    data = table("path,tags", "sea sun", "sea", "sun")
    assert "--multi-label for several, or --no-multi-label for one" in refusal(data)
    assert labels(data, multi_label=True) == SEVERAL
    assert labels(data, multi_label=False) == [("sea sun",), ("sea",), ("sun",)]


@pytest.mark.parametrize("names", [["rose", "desert rose", "red oak", "red rose"], ["elm, Ulmus", "oak, Quercus"]])
def test_names_of_several_words_are_one_label(names):
    assert labels(table("path,label", *(f'"{name}"' for name in names))) == [(name,) for name in names]


def test_a_list_that_is_separated_by_spaces_keeps_those_within_names_and_labels():
    make("my oak.png", "b.png")
    write("t.txt", "my oak.png red oak", "b.png elm")
    assert found("t.txt") == [("my oak.png", "red oak", None), ("b.png", "elm", None)]


def test_a_row_for_each_label_needs_the_flag():
    make("{1,2}.png")
    write("t.csv", "path,label", "1.png,red sea", "1.png,sun", "2.png,sun", "2.png,hill")
    assert "--multi-label" in refusal("t.csv")
    assert labels("t.csv", multi_label=True) == [("red sea", "sun"), ("sun", "hill")]


def test_a_row_of_zeros_means_that_no_label_applies_only_among_several_labels():
    assert labels(table("path,sea,sun", "1,1", "0,0", ",")) == [("sea", "sun"), ()]
    assert refusal("t.csv", multi_label=False).startswith("--no-multi-label cannot apply")
    assert labels(table("path,sea,sun", "1,0", "0,0", "0,1")) == [("sea",), ("sun",)]
    assert labels("t.csv", multi_label=True) == [("sea",), (), ("sun",)]


def test_a_slip_in_a_column_of_ticks_is_named_and_costs_no_class():
    data = table("path,sea,sun,hill", *["1,1,0", "0,0,1"] * 3, "?,0,1")
    assert '"6.png" has "?" in the column "sea"' in refusal(data)


def test_ticks_beside_another_likely_column_are_chosen_by_naming_them():
    data = table("path,sea,sun,coast", "1,1,north", "1,0,south", "0,1,north", "0,1,south")
    assert '--label-column "sea,sun"' in refusal(data)
    assert labels(data, label_column="sea,sun") == [*SEVERAL, ("sun",)]


def test_lists_in_json_lines_and_dataframes_are_several_labels():
    make("{1,2}.png")
    records = [{"file_name": "1.png", "labels": ["sea", "sun"]}, {"file_name": "2.png", "labels": []}]
    write("t.jsonl", *map(json.dumps, records))
    assert labels("t.jsonl") == labels(pd.DataFrame(records)) == [("sea", "sun"), ()]


def test_a_label_studio_export_gives_its_choices():
    make("p/{a,b,c}.png")
    answers = {"a": ["oak"], "b": ["elm"], "c": []}
    tasks = [
        {
            "data": {"image": f"/data/upload/3/00c0ffee-{name}.png"},
            "annotations": [{"result": [{"value": {"choices": x}}]}],
        }
        for name, x in answers.items()
    ]
    write("export.json", json.dumps(tasks))
    assert (labels("export.json"), read("export.json").multi_label) == ([("oak",), ("elm",)], False)


@pytest.mark.parametrize("column", ["label", "labels"])
def test_the_splits_of_a_run_read_back_as_they_were(column):
    make("p/{0,1,2,3,4,5}.png")
    names = ["=a; b", "a", "A", "#N/A", "a b", "a"]
    expected = [(name,) for name in names] if column == "label" else [("=a; b", "c, d"), (), *[("c, d",)] * 4]
    splits = ["train"] * 5 + ["test"]
    Path("run").mkdir()
    with open("run/splits.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerow(["path", "sha256", column, "split"])
        for number, (its, split) in enumerate(zip(expected, splits, strict=True)):
            cell = its[0] if column == "label" else json.dumps(its)
            csv.writer(file).writerow([Path(f"p/{number}.png").absolute(), f"{number:064x}", to_cell(cell), split])
    photos = read("run/splits.csv")
    assert [(photo.labels, photo.split) for photo in photos.photos] == list(zip(expected, splits, strict=True))
    assert photos.multi_label == (column == "labels")
