"""format_1.tar.xz is a run as release 0.1.0 wrote it, with its photos. It is never made again."""

import json
import shutil
import tarfile
from pathlib import Path

import optuna
import pytest

from flowers_fastai import Settings, load, train_all
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.viewer import dashboard_core

PHOTO = "garden/poppy/0.jpg"


@pytest.fixture(autouse=True)
def answers(own_directory):
    """What each stage said of PHOTO when the run was made."""
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(filter="data")
    return json.loads(Path("answers.json").read_text())


def answer(model):
    return pytest.approx(dict(load(model).predict(PHOTO)), abs=2e-3)


def test_its_models_give_the_answers_that_they_gave(answers):
    assert answer("run") == answers[RunFolder("run").metrics().chosen]
    assert {stage: answer(f"run/models/{stage}.pkl") for stage in answers} == answers


def test_its_records_open_whole():
    stored, folder = json.loads(Path("run/metrics.json").read_text()), RunFolder("run")
    assert stored["format"] == 1 and {key: load("run").metrics[key] for key in stored} == stored
    assert list(dashboard_core.get_training_comparison(run="run")) == ["feature_extract", "finetuned", "best_optuna"]
    assert folder.settings().trials == len(optuna.load_study(study_name=None, storage="sqlite:///run/study.db").trials)
    assert folder.photos().fingerprint() == stored["data"]["fingerprint"]


def test_it_rolls_back_and_is_continued(answers, flowers):
    other = next(stage for stage in answers if stage != RunFolder("run").metrics().chosen)
    assert flowers("export", "run", "--stage", other, "--data", "garden").status == 0
    assert answer("run") == answers[other]
    shutil.rmtree("garden/tulip")
    later = train_all("garden", settings=Settings(), from_run="run", head_epochs=1, finetune_epochs=0, trials=0)
    assert later.classes == ["aster", "poppy"] and later.metrics["backbone"] == "test_resnet"
