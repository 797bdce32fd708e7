"""`--max-mb`, and its student."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import SPECIES, draw_set, interrupt_after, put
from PIL import Image

from flowers_fastai import Settings, load, train_all
from flowers_fastai.support.errors import UsageError
from flowers_fastai.training import recipes
from flowers_fastai.training.extractor import Extractor
from flowers_fastai.workflow import ladder, size_limit
from flowers_fastai.workflow.saved_models import saved_model


@pytest.fixture(scope="module", autouse=True)
def short_plan():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"SMALL_SIZE": 42, "FULL_SIZE": 56}.items():
            patch.setattr(ladder, name, value)
        for name, value in {"_SIZE": 64, "_EPOCHS": 4, "is_clear": lambda *_: False}.items():
            patch.setattr(size_limit, name, value)
        yield


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A run under 3 MB that was interrupted in its student, and the names of the photos of each of its fits."""
    root, fits, follow = tmp_path_factory.mktemp("limit"), [], recipes.follow
    for split, count, start in (("train", 12, 0), ("val", 3, 20), ("test", 4, 30)):
        draw_set(root / "d" / split, count, start=start)
    draw_set(root / "more", count=2, start=50)
    shutil.copy(root / "d/test/aster/30.jpg", root / "more/copy-of-test.jpg")
    Image.open(root / "d/val/poppy/20.jpg").resize((200, 183)).save(root / "more/like-valid.png")
    put(root / "more/broken.jpg")

    def noting(recipe, learn, *arguments, **options):
        fits.append(sorted(photo.path.relative_to(root).as_posix() for photo in learn.dls.train_ds.items))
        follow(recipe, learn, *arguments, **options)

    values = {"settings": Settings(), "out": root / "run", "max_mb": 3, "minutes": 600, "unlabelled": root / "more"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "follow", noting)
        epochs = interrupt_after(patch, 2)
        with pytest.raises(KeyboardInterrupt):
            train_all(root / "d", **values)
        assert (root / "run/model.onnx").stat().st_size <= 3e6
        run = train_all(root / "d", **values)
    assert epochs == [0, 1, 2, 3]
    return run, fits


def test_a_student_learns_from_unlabelled_photos_and_from_none_that_is_like_a_held_out_one(taught):
    run, (first, resumed) = taught
    labelled = [f"d/train/{name}/{number}.jpg" for name in SPECIES for number in range(12)]
    assert first == resumed == sorted(labelled + [f"more/{name}/{n}.jpg" for name in SPECIES for n in (50, 51)])
    assert "2 like a validation or test photo, 1 unreadable" in run.metrics["data"]["notes"][-1]
    assert run.metrics["stages"]["student"]["valid_accuracy"] > 0.6


def test_the_teacher_answers_from_the_features_that_its_own_stage_left(taught):
    folder = taught[0].folder
    teacher = saved_model(folder, "small_head")
    extractor = Extractor(teacher.network, teacher.preprocessing, Settings(), stored=True)
    assert extractor.count_missing(folder.photos().split("valid")) == 0


def test_the_file_fits_and_the_test_figures_are_its_own(taught, flowers):
    run, metrics = taught[0], taught[0].folder.metrics
    assert run.folder.onnx.stat().st_size == round(1e6 * metrics.shipped_form.megabytes) <= 3e6
    again = json.loads(flowers("evaluate", run.path, run.path.parent / "d", "--format", "json").out)
    assert (again["accuracy"], again["calibration_error"]) == (metrics.test.accuracy, metrics.test.calibration_error)
    assert json.loads(run.folder.classes_file.read_text())["classes"] == list(SPECIES)
    teacher = max(metrics.forms, key=lambda form: form.megabytes)
    assert teacher.megabytes > 80 and f"{teacher.megabytes:.1f} MB" in run.folder.report.read_text()


def test_the_limit_holds_for_a_restored_file_and_for_a_rollback(taught, flowers):
    copy, photo = Path(shutil.copytree(taught[0].path, "copy")), taught[0].path.parent / "more/aster/50.jpg"
    (copy / "model.onnx").unlink()
    assert flowers("export", copy).status == 0 and (copy / "model.onnx").stat().st_size <= 3e6
    assert load(copy).predict(photo) == taught[0].predict(photo)
    assert "cannot fit in the run's 3 MB" in flowers("export", copy, "--stage", "small_head").err


def test_a_size_that_nothing_meets_is_refused_and_the_one_that_it_names_is_met_with_several_labels(photos):
    rows = (f"{path},{path.parent.name}{';round' * (path.parent.name != 'aster')}" for path in photos.glob("*/*.jpg"))
    put("tags.csv", "\n".join(["path,labels", *sorted(rows)]))
    with pytest.raises(UsageError, match="The smallest takes") as refusal:
        train_all("tags.csv", max_mb=0.5)
    assert not Path("exports").exists()
    least = float(re.search(r"--max-mb ([\d.]+)\.$", str(refusal.value))[1])
    run = train_all("tags.csv", max_mb=least, minutes=600)
    assert run.folder.onnx.stat().st_size <= least * 1e6 and "student" in run.metrics["stages"]
    assert sorted(run.predict(photos / "poppy/0.jpg").labels) == ["poppy", "round"]


def test_a_teacher_that_fits_in_8_bits_needs_no_student(photos):
    run = train_all(photos, max_mb=25)
    assert run.metrics["test"]["folds"] == 5 and run.folder.metrics.shipped_form.method.startswith("8-bit")
    assert 20e6 < run.folder.onnx.stat().st_size <= 25e6 and run.predict(photos / "tulip/0.jpg").label == "tulip"
