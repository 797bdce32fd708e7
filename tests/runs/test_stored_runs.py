"""Each archive holds a run as a release wrote it, finished or interrupted, with its photos. None is ever made again."""

import json
import shutil
import tarfile
from pathlib import Path

import optuna
import pytest
from fastai.learner import load_learner
from helpers import contents, interrupt_after, put

from flowers_fastai import Settings, load, train_all
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.logs import read_log
from flowers_fastai.viewer import dashboard_core

PHOTO = "garden/poppy/0.jpg"


def unpack(name, file):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(filter="data")
    return json.loads(Path(file).read_text())


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def number(request):
    return request.param


@pytest.fixture
def answers(number):
    """What each stage of the finished run said of PHOTO when it was made."""
    return unpack(f"format_{number}", "answers.json")


def answer(model):
    return pytest.approx(dict(load(model).predict(PHOTO)), abs=2e-3)


def test_its_models_give_the_answers_that_they_gave(answers):
    assert answer("run") == answers[RunFolder("run").metrics.chosen]
    assert {stage: answer(f"run/models/{stage}.pkl") for stage in answers} == answers


def test_its_records_open_whole_and_reading_changes_nothing(answers, number, flowers):
    before, stored, folder = contents("run"), json.loads(Path("run/metrics.json").read_text()), RunFolder("run")
    assert stored["format"] == number and load("run").metrics == stored
    assert list(dashboard_core.get_training_comparison(run="run")) == ["feature_extract", "finetuned", "best_optuna"]
    assert dashboard_core.get_scores("run").scores.accuracy == stored["test"]["accuracy"]
    assert folder.photos().fingerprint() == stored["data"]["fingerprint"]
    assert "Left out: 18 photos" in flowers("evaluate", "run", "garden").out and contents("run") == before
    assert folder.settings().trials == len(optuna.load_study(study_name=None, storage="sqlite:///run/study.db").trials)


@pytest.mark.filterwarnings("ignore:load_learner")
def test_export_restores_its_model_and_fastai_then_opens_its_pickles(answers, flowers):
    stored = RunFolder("run").metrics
    Path("run/model.onnx").write_bytes(Path("run/model.onnx").read_bytes()[:9999])
    assert "restored" in flowers("export", "run", "--plain").err and answer("run") == answers[stored.chosen]
    assert RunFolder("run").metrics.test == stored.test
    for stage, expected in answers.items():
        learn = load_learner(f"run/models/{stage}.pkl")
        assert dict(zip(learn.dls.vocab, learn.predict(PHOTO)[2].tolist(), strict=True)) == pytest.approx(
            expected, abs=2e-3
        )
        assert b"site-packages" not in Path(f"run/models/{stage}.pkl").read_bytes()


def test_it_rolls_back_and_is_continued(answers, flowers):
    other = next(stage for stage in answers if stage != RunFolder("run").metrics.chosen)
    assert flowers("export", "run", "--stage", other, "--data", "garden").status == 0
    assert answer("run") == answers[other]
    shutil.rmtree("garden/tulip")
    later = train_all("garden", settings=Settings(), from_run="run", head_epochs=1, finetune_epochs=0, trials=0)
    assert later.classes == ["aster", "poppy"] and later.metrics["backbone"] == "test_resnet"


def test_overwriting_it_keeps_the_users_files(answers):
    own = put("run/charts/mine.png")
    options = {"backbone": "test_resnet", "weights": "random", "image_size": 32, "head_epochs": 1, "finetune_epochs": 0}
    train_all("garden", out="run", overwrite=True, trials=0, **options)
    assert own.exists() and not Path("run/study.db").exists() and not Path("run/models/finetuned.pkl").exists()


def test_an_interrupted_run_goes_on_with_the_same_command(number, monkeypatch):
    arguments = unpack(f"format_{number}_interrupted", "arguments.json")
    folder, epochs = RunFolder("run"), interrupt_after(monkeypatch, 99)
    head, first_epoch = folder.weights("feature_extract").read_bytes(), read_log(folder, "finetuned")[0]
    run = train_all("garden", **arguments)
    assert epochs == [1, 2] and run.metrics["finished"] and read_log(run.folder, "finetuned")[0] == first_epoch
    assert folder.weights("feature_extract").read_bytes() == head and run.predict(PHOTO).labels
    assert not list(Path("run").rglob("*resume*"))
