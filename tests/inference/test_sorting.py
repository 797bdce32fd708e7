import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import contents, noise, put

from flowers_fastai.inference.classifier import Classifier, Scored
from flowers_fastai.inference.sorting import Sorter
from flowers_fastai.photos.finding import photos_under
from flowers_fastai.tasks.choosing import make_task


class Named(Classifier):
    """Only its task is needed, since the tests give the scores."""

    prepare = score = features = None

    def __init__(self, classes, multi_label=False):
        self.task = make_task(classes, multi_label)


def sort(model, scores, min_confidence=0.0):
    sorter = Sorter(Path("out"), model, min_confidence)
    for path, probabilities in scores.items():
        sorter.add(Path(path), Scored(np.array(probabilities), False))
    return sorter.copy()


def copies(folder="out"):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).glob("*/*"))


def test_photos_are_copied_by_answer_once_and_never_read_as_classes(run, photos, flowers):
    for source, name in (("aster/0.jpg", "in/a/x.jpg"), ("aster/1.jpg", "in/b/x.jpg"), ("poppy/2.jpg", "in/p.jpg")):
        shutil.copy(photos / source, put(name))
    noise("in/static.png", size=(90, 90)), put("in/broken.jpg")
    before = contents("in")
    first, second = (flowers("predict", run.path, "in", "--sort-into", "in/sorted") for _ in range(2))
    assert copies("in/sorted") == ["_unknown/static.png", "aster/x-2.jpg", "aster/x.jpg", "poppy/p.jpg"]
    assert Path("in/sorted/aster/x-2.jpg").read_bytes() == before[Path("in/b/x.jpg")]
    assert first.status == 1 and first.out == second.out and "Already there: 4 photos" in second.err
    assert before.items() <= contents("in").items() and set(photos_under(Path("in"))) == set(before)
    flowers("predict", run.path, "in", "--sort-into", "out", "--min-confidence", 1)
    assert copies() == ["_unknown/static.png", "_unsure/p.jpg", "_unsure/x-2.jpg", "_unsure/x.jpg"]


def test_any_class_gets_a_folder_of_its_own_inside():
    names = ["../x", "..", "/x", "C:x", "a/b", "a\\b", "a_b", "CON", "nul.txt", "_unknown", "_UNSURE", "Rose", "rose"]
    names += ["rose.", ".hidden", "é", "e\u0301", "花" * 100, "花" * 101, "flowers-manifest.json", "sweet pea"]
    sort(Named(names), {noise(f"in/{i}.png", i): row for i, row in enumerate(np.eye(len(names)))})
    folders = {name.split("/")[0] for name in copies()}
    assert len({name.casefold() for name in folders}) == len(copies()) == len(names)
    assert {"sweet pea", "a_b"} == folders & {*names, "_unsure"} and not any(
        set(name) & set(".:\\") for name in folders
    )
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out"]


def test_with_several_labels_a_photo_goes_to_each_unless_one_is_in_doubt():
    scores = {"both.png": [0.95, 0.99], "none.png": [0.01, 0.05], "doubt.png": [0.99, 0.4]}
    sort(Named("ab", True), {noise(name, i): row for i, (name, row) in enumerate(scores.items())}, 0.9)
    assert copies() == ["_unknown/none.png", "_unsure/doubt.png", "a/both.png", "b/both.png"]


def test_the_users_files_and_corrections_stay_and_a_deleted_copy_comes_back():
    own, model = put("out/a/X.png"), Named("ab")
    scores = {
        noise(name, seed): [0.8, 0.2] for name, seed in (("1/x.png", 0), ("2/x.png", 0), ("y.png", 1), ("z.png", 2))
    }
    sort(model, scores)
    assert copies() == ["a/X.png", "a/x-2.png", "a/x-3.png", "a/y.png", "a/z.png"]
    Path("out/b").mkdir(), Path("out/a/y.png").rename("out/b/mine.png"), Path("out/a/z.png").unlink()
    outcome = sort(model, scores)
    assert (outcome.copied, outcome.present, outcome.elsewhere) == ({"a": 1}, 2, 1)
    assert sort(model, scores, min_confidence=0.9).elsewhere == 4
    assert copies() == ["a/X.png", "a/x-2.png", "a/x-3.png", "a/z.png", "b/mine.png"]
    assert own.read_text() == "the user's own"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-confidence", 0.9], "needs --sort-into"),
        (["--sort-into", "out", "--min-confidence", 90], "such as 0.9"),
        (["--sort-into", "file"], "is a file"),
        (["--sort-into", "run"], "holds a run"),
        (["--sort-into", "linked"], "a file or a link"),
    ],
)
def test_a_wrong_call_is_refused_before_any_answer(run, photos, flowers, options, message):
    put("file"), put("run/metrics.json"), Path("linked").mkdir(), Path("linked/aster").symlink_to("..")
    result = flowers("predict", run.path, photos / "aster/0.jpg", *options)
    assert (result.status, result.out) == (2, "") and message in " ".join(result.err.replace("│", "").split())
