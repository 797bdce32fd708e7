import csv
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_set, noise, put, tag
from PIL import Image

from flowers_fastai import FlowersError, load
from flowers_fastai.inference.heatmap import occlusion_map


def test_every_kind_of_input_gives_the_same_answer_from_any_thread(run, photos):
    path = photos / "poppy/2.jpg"
    forms = [path, str(path), path.read_bytes(), Image.open(path).copy(), np.asarray(Image.open(path))]
    with ThreadPoolExecutor(5) as pool:
        answers = [*pool.map(run.predict, forms * 4), *run.predict(forms)]
    assert answers[0].label == "poppy" and len(answers[0]) == 3
    assert all(answer.probabilities == pytest.approx(answers[0].probabilities, abs=1e-5) for answer in answers)


def test_a_stream_reads_only_a_little_ahead(run, photos):
    endless = repeat(photos / "poppy/2.jpg")
    assert [answer.label for _, answer in islice(run.stream(endless), 3)] == ["poppy"] * 3


def test_a_loaded_model_outlives_its_file(run_copy, photos):
    model = load(run_copy)
    (run_copy / "model.onnx").write_text("replaced")
    assert {answer.label for answer in model.predict([photos / "poppy/2.jpg"] * 70)} == {"poppy"}


def test_what_is_unlike_the_training_set_is_unknown(run, photos):
    stripes = np.tile(np.repeat(np.uint8([0, 255] * 8), 8), (128, 1))
    assert all(answer.unknown for answer in run.predict([noise("static.png", size=(90, 90)), stripes]))
    assert np.mean([answer.unknown for answer in run.predict(sorted(photos.glob("*/*.jpg")))]) < 0.1


def test_one_bad_file_is_one_error_row_in_order(run, photos, flowers):
    shutil.copytree(photos / "aster", "in")
    Path("in/10.jpg").write_text("text")
    result = flowers("predict", run.path, "in", "absent.jpg", "--format", "json", "--top", 2)
    rows = [json.loads(line) for line in result.out.splitlines()]
    assert result.status == 1
    assert [row["path"] for row in rows] == [*sorted(map(str, Path("in").iterdir())), "absent.jpg"]
    assert [row["path"] for row in rows if set(row) == {"path", "error"}] == ["in/10.jpg", "absent.jpg"]
    assert set(rows[0]) == {"path", "labels", "probabilities", "unknown"} and len(rows[0]["labels"]) == 2


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(run, photos, flowers):
    for name in ("=1+1.jpg", "a\x1b[2J.jpg"):
        shutil.copy(photos / "aster/0.jpg", name)
    (row,) = csv.DictReader(flowers("predict", run.path, "=1+1.jpg", "--format", "csv").out.splitlines())
    assert (row["path"], row["label_1"], row["error"]) == ("'=1+1.jpg", "aster", "")
    assert "\x1b" not in flowers("predict", run.path, "a\x1b[2J.jpg").out


def test_evaluate_matches_labels_by_name(run, photos, flowers):
    shutil.rmtree(draw_set(Path("other"), start=100) / "aster"), shutil.rmtree("other/poppy")
    scores = json.loads(flowers("evaluate", run.folder.onnx, "other", "--format", "json").out)
    assert scores["images"] == 24 and scores["accuracy"] > 0.7 and scores["not_evaluated"] == ["aster", "poppy"]
    assert "mean per class" in flowers("evaluate", run.path, "other").out
    Path("other/tulip").rename("other/tulips")
    assert 'Did you mean "tulip"' in flowers("evaluate", run.path, "other").err


def test_the_exported_file_scores_what_the_run_reports(run, flowers):
    scores = json.loads(flowers("evaluate", run.path, run.path / "splits.csv", "--format", "json").out)
    assert scores["per_class"] == run.metrics["test"]["per_class"]


@pytest.mark.parametrize("command", [["predict", "--heatmaps", "why"], ["evaluate"]])
def test_an_exported_model_needs_no_torch(run, photos, command):
    draw_set(Path("in"), count=2, names=["aster"], start=100)
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules)); import flowers_fastai.__main__"
    output = subprocess.check_output([sys.executable, "-c", code, *command, run.path, "in"], text=True)
    assert "aster" in output and output.endswith("False\n")
    assert len(list(Path().glob("why/*.png"))) == (2 if "why" in command else 0)


def test_the_heat_map_finds_what_the_answer_depends_on():
    def evidence(photos):
        red = np.array([0.1 + 0.8 * (photo[20:30, 50:60, 0] == 255).mean() for photo in photos])
        return "red", np.log(red / (1 - red))

    heat = occlusion_map(Image.new("RGB", (70, 70), "red"), evidence)
    assert heat.label == "red" and np.unravel_index(heat.values.argmax(), (7, 7)) in [(2, 5), (2, 6)]
    assert heat.values[5:].max() == 0


def test_a_runs_features_can_be_written(run, photos, flowers):
    assert flowers("embed", photos / "aster/0.jpg", "--model", run.path, "--out", "f.csv").status == 0
    assert len(Path("f.csv").read_text().splitlines()[1].split(",")) == 513


@pytest.mark.parametrize(
    ("name", "message"), [("m.onnx", "not a usable"), ("m.pkl", "cannot be opened"), ("m.txt", "not a model")]
)
def test_what_is_no_model_is_explained(name, message):
    Path(name).write_text("text")
    with pytest.raises(FlowersError, match=message):
        load(name)


def test_a_run_opens_without_its_pickles(run_copy, photos):
    shutil.rmtree(run_copy / "models")
    assert load(run_copy).predict(photos / "aster/0.jpg").label == "aster"


def test_fastais_list_a_series_and_open_files_are_taken(run, photos):
    import pandas as pd
    from fastai.data.transforms import get_image_files

    paths = get_image_files(photos / "poppy")[:3]
    expected = run.predict(list(paths))
    assert run.predict(paths) == run.predict(pd.Series(list(paths), index=[7, 8, 9]).astype(str)) == expected
    with paths[0].open("rb") as file:
        assert run.predict(file) == run.predict(paths[0])


def test_wide_has_every_probability_and_a_row_for_every_photo(run, photos, flowers):
    result = flowers("predict", run.path, photos / "poppy/2.jpg", "absent.jpg", "--format", "wide")
    good, bad = csv.DictReader(result.out.splitlines())
    assert list(good) == ["path", "label", *run.classes] and (good["label"], bad["label"]) == ("poppy", "")
    assert {name: float(good[name]) for name in run.classes} == pytest.approx(
        dict(run.predict(photos / "poppy/2.jpg")), abs=1e-5
    )
    assert result.status == 1 and "absent.jpg" in result.err


def test_evaluate_leaves_out_what_the_run_trained_on_even_when_it_is_tagged(run, photos, flowers):
    for path in shutil.copytree(photos, Path("tagged")).glob("*/*.jpg"):
        tag(path)
    scores = json.loads(flowers("evaluate", run.path, "tagged", "--format", "json").out)
    assert (scores["images"], scores["trained_on"]) == (24, 48)
    assert "Left out: 48 photos that the run trained on" in flowers("evaluate", run.folder.onnx, photos).out
    assert "cannot be told" in flowers("evaluate", shutil.copy(run.folder.onnx, "alone.onnx"), photos).out


def test_embed_replaces_only_its_own_files(run, photos, flowers):
    labels, arguments = (
        put("labels.csv", "path,label\na.jpg,rose"),
        ("embed", photos / "aster/0.jpg", "--model", run.path),
    )
    np.savez("mine.npz", paths=["a"], features=[1], labels=[2])
    for name in ("labels.csv", "mine.npz"):
        assert "is not replaced" in flowers(*arguments, "--out", name).err
    assert labels.read_text().endswith("rose") and "labels" in np.load("mine.npz")
    assert [flowers(*arguments, "--out", name).status for name in ("f.csv", "f.npz") * 2] == [0] * 4


def test_a_name_that_is_not_utf8_and_a_strip_of_a_photo_are_answered(run, photos, flowers):
    odd = shutil.copy(photos / "aster/0.jpg", os.fsdecode(b"caf\xe9.jpg"))
    assert flowers("embed", odd, "--model", run.path, "--out", "f.csv").status == 0
    assert "caf\\udce9.jpg" in Path("f.csv").read_text()
    assert flowers("predict", run.path, noise("strip.png", size=(20_000, 20)), "--heatmaps", "why").status == 0
    assert Image.open("why/strip.heatmap.png").height == 20


def test_an_answer_is_utf8_whatever_the_code_page_and_nothing_is_stored_or_sent(run, photos, tmp_path):
    shutil.copy(photos / "aster/0.jpg", "花.jpg")
    (home := tmp_path / "home").mkdir()
    environment = {"HOME": str(home), "PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "1"}
    environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    command = [sys.executable, "-m", "flowers_fastai", "predict", run.path, "花.jpg", "--format", "csv"]
    assert "花.jpg,aster" in subprocess.check_output(command, env=environment).decode()
    assert not list(home.iterdir())  # With its telemetry on, ONNX Runtime keeps a device id and a queue there.
