"""Only what a run wrote is ever replaced or deleted, and no finished work is lost."""

import json
import shutil
import sqlite3
import threading
from pathlib import Path

import pytest
from helpers import HEAD_ONLY, TINY, contents, flags, interrupt_after, put

from flowers_fastai import Settings, load, train_all
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.searching import storage

SHORT = {**TINY, **HEAD_ONLY}
SEARCHED = {**SHORT, "trials": 2, "trial_epochs": 1, "retrain_epochs": 1}


@pytest.fixture(scope="module")
def finished(photos, tmp_path_factory):
    return train_all(photos, settings=Settings(), out=tmp_path_factory.mktemp("small") / "run", **SHORT).path


@pytest.fixture
def old(finished):
    return shutil.copytree(finished, Path("run"))


def test_a_failed_call_leaves_nothing_that_makes_a_folder_pass_for_a_run(photos, flowers):
    assert flowers("train", photos, "--out", ".", "--unfreeze-from", 999, *flags(**TINY)).status == 2
    assert not list(Path().iterdir())
    Path(".flowers.lock").touch()
    own = [put("models/my.pt"), put("logs/lab.txt")]
    assert "holds other files" in flowers("train", photos, "--out", ".", *flags(**SHORT)).err
    assert all(path.exists() for path in own)


def test_another_programs_folder_is_no_run(photos, flowers):
    (
        put("theirs/metrics.json", '{"format": 1, "loss": 0.1}'),
        put("theirs/splits.csv"),
        put("theirs/checkpoints/best.pt"),
    )
    before = contents("theirs")
    result = flowers("train", photos, "--out", "theirs", "--overwrite", *flags(**SHORT))
    assert result.status == 2 and "not a run" in result.err and contents("theirs") == before


def test_overwriting_keeps_the_users_files_and_none_of_the_old_runs(old, photos, flowers):
    assert flowers("export", old, "--plain").status == 0
    own = [
        put(old / name) for name in ("charts/mine.png", "models/my.pt", "logs/lab.txt", "model.int8.onnx", ".a.partial")
    ]
    run = train_all(photos, out=old, overwrite=True, seed=1, **SHORT)
    assert run.folder.settings().seed == 1 and run.predict(photos / "aster/0.jpg").labels
    assert set(contents(old)) == {*own, *run.folder.manifest.files(), run.folder.manifest.path}
    assert not (old / "model.plain.onnx").exists() and all(path.read_text() == "the user's own" for path in own)


def test_a_users_file_with_one_of_our_names_is_refused_before_the_training(old, photos, flowers):
    put(old / "models/finetuned.pkl"), put(old / "model.plain.onnx")
    before = contents(old)
    result = flowers("train", photos, "--out", old, "--overwrite", "--finetune-epochs", 1, *flags(**TINY))
    assert result.status == 2 and "finetuned.pkl" in result.err and "Plan" not in result.err
    assert "was not written by this run" in flowers("export", old, "--plain").err and contents(old) == before


def test_a_run_that_has_lost_its_metrics_is_not_replaced_unasked(old, photos, flowers):
    (old / "metrics.json").unlink()
    before = contents(old)
    assert "lost its metrics.json" in flowers("train", photos, "--out", old, *flags(**SHORT)).err
    assert contents(old) == before
    assert train_all(photos, out=old, overwrite=True, **SHORT).metrics["finished"]


@pytest.mark.parametrize("again_with_overwrite", [True, False])
def test_the_old_run_stays_whole_until_the_new_one_has_finished(
    old, photos, flowers, monkeypatch, again_with_overwrite
):
    before, new = contents(old), {**SHORT, "head_epochs": 3}
    assert "diverged" in flowers("train", photos, "--out", old, "--overwrite", "--head-lr", 1e38, *flags(**SHORT)).err
    assert contents(old) == before
    epochs = interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train_all(photos, out=old, overwrite=True, **new)
    assert before.items() <= contents(old).items() and load(old).predict(photos / "aster/0.jpg").labels
    run = train_all(photos, out=old, overwrite=again_with_overwrite, **new)
    assert epochs == [0, 1, 2] and run.metrics["stages"]["feature_extract"]["epochs"] == 3
    assert not [path for path in old.glob(".*") if path.is_dir()]


def test_a_kill_in_the_middle_of_the_swap_is_made_good(old, photos, monkeypatch):
    rename = Path.replace

    def die_at_the_model(source, target):
        if source.name == "model.onnx":
            raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", die_at_the_model)
        train_all(photos, out=old, overwrite=True, seed=1, **SHORT)
    epochs = interrupt_after(monkeypatch, 99)
    folder = train_all(photos, out=old, seed=1, **SHORT).folder
    assert not epochs and all(map(folder.manifest.is_intact, folder.manifest.files())) and folder.metrics.finished


def test_a_manifest_cannot_name_files_outside_its_run(old, photos):
    manifest, outside = json.loads((old / "flowers-manifest.json").read_text()), put("thesis.txt")
    manifest["files"] |= {"../thesis.txt": None, str(outside.absolute()): None}
    (old / "flowers-manifest.json").write_text(json.dumps(manifest))
    train_all(photos, out=old, overwrite=True, **SHORT)
    assert outside.exists()


def test_running_out_of_memory_costs_no_stage_and_no_trial(photos, flowers, monkeypatch):
    epochs = interrupt_after(monkeypatch, 3, RuntimeError("DefaultCPUAllocator: can't allocate memory"))
    result = flowers("train", photos, "--out", "run", *flags(**SEARCHED))
    assert result.status == 1 and "Out of memory" in result.err and "--batch-size" in result.err
    metrics = train_all(photos, out="run", batch_size=4, **SEARCHED).metrics
    assert len(epochs) == 5 and [trial["state"] for trial in metrics["search"]["trials"]] == ["complete"] * 2
    assert RunFolder("run").settings().batch_size == 4
    assert "batch_size was 4" in flowers("train", photos, "--out", "run", "--batch-size", 8, *flags(**SEARCHED)).err


def test_a_held_study_is_waited_for_and_a_held_log_is_passed_over(photos, flowers, monkeypatch):
    rename, waited = Path.replace, threading.Event()

    def hold_logs(source, target):
        if Path(target).suffix == ".csv" and "logs" in Path(target).parts:
            raise PermissionError(13, "in use by another process")
        rename(source, target)
        if Path(target).name == "trial-0.resume.safetensors" and not waited.is_set():
            holder.append(sqlite3.connect("run/study.db", isolation_level=None, timeout=60))
            holder[0].execute("begin exclusive")

    def let_go(text):
        holder[0].close()
        waited.set()

    holder = []
    monkeypatch.setattr(Path, "replace", hold_logs)
    monkeypatch.setattr(storage, "BUSY_SECONDS", 0.2)
    monkeypatch.setattr(storage, "say", let_go)
    run = train_all(photos, out="run", **SEARCHED)
    assert waited.is_set() and [trial["state"] for trial in run.metrics["search"]["trials"]] == ["complete"] * 2
    assert not run.folder.log("feature_extract").exists() and run.folder.chart("loss").exists()


def test_the_events_file_grows_in_place(photos, monkeypatch):
    interrupt_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        train_all(photos, out="run", **SHORT | {"head_epochs": 3})
    with RunFolder("run").events("feature_extract").open("rb") as as_tensorboard_holds_it:
        as_tensorboard_holds_it.read()
        train_all(photos, out="run", **SHORT | {"head_epochs": 3})
        assert as_tensorboard_holds_it.read().count(b"train_loss") == 2


def overwrite_middle(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = b"\x3c" * 4096
    file.write_bytes(content)


@pytest.mark.parametrize(("damage", "said"), [(overwrite_middle, "was damaged"), (Path.unlink, "was missing")])
def test_a_damaged_model_is_refused_and_export_restores_it(old, photos, flowers, damage, said):
    photo, metrics = photos / "aster/0.jpg", load(old).metrics
    answer = load(old).predict(photo)
    damage(old / "model.onnx")
    result = flowers("predict", old, photo)
    assert result.status == 1 and "flowers export run" in result.err and not result.out
    assert said in flowers("export", old, "--plain").err
    assert load(old).predict(photo) == answer and load(old).metrics == metrics


def test_damage_shows_in_a_copied_model_in_a_pickle_and_in_weights(old, photos, flowers):
    files = [Path(shutil.copy(old / "model.onnx", "copy.onnx")), old / "models/feature_extract.pkl"]
    for file in files:
        overwrite_middle(file)
        assert "damaged" in flowers("predict", file, photos / "aster/0.jpg").err
    overwrite_middle(old / "checkpoints/feature_extract.safetensors")
    assert 'safetensors" is missing or damaged' in flowers("train", photos, "--from", old, *flags(**HEAD_ONLY)).err


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:700], lambda text: "\n".join(text.splitlines()[:9]), lambda text: text.replace(",", ";")],
)
def test_a_damaged_list_of_photos_is_named_and_the_command_restores_it(old, photos, flowers, damage):
    whole = (old / "splits.csv").read_bytes()
    (old / "splits.csv").write_text(damage(whole.decode()))
    result = flowers("export", old, "--int8")
    assert result.status == 1 and "splits.csv" in result.err
    assert "already finished" in flowers("train", photos, "--out", old, *flags(**SHORT)).err
    assert (old / "splits.csv").read_bytes() == whole
