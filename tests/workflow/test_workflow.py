import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest
import torch
from helpers import HEAD_ONLY, SMALL, SPECIES, THREE_STAGES, TINY, draw_set, flags, start, tag

from flowers_fastai import FlowersError, load, save_stage, train_all, transfer_learner
from flowers_fastai.datasets.prepare import prepare_photos
from flowers_fastai.export.trained_model import read_weights
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.logs import read_logs
from flowers_fastai.settings.ini_file import resolve_settings
from flowers_fastai.workflow.trainer import Trainer


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_the_run_folder_is_as_documented(run):
    stages = ["feature_extract", "finetuned", "best_optuna"]
    files = {path.relative_to(run.path).as_posix() for path in snapshot(run.path)}
    assert files >= {
        "settings.ini",
        "splits.csv",
        "metrics.json",
        "model.onnx",
        "report.html",
        "study.db",
        "charts/loss.png",
    }
    assert files >= {
        name for s in stages for name in (f"models/{s}.pkl", f"checkpoints/{s}.safetensors", f"logs/{s}.csv")
    }
    assert not [name for name in files if "resume" in name]
    metrics = json.loads((run.path / "metrics.json").read_text())
    assert (metrics["format"], metrics["classes"], list(metrics["stages"])) == (2, list(SPECIES), stages)
    assert set(RunFolder(run.path).manifest.checksums) >= files - {"flowers-manifest.json"}
    assert metrics["test"]["images"] == 12 and metrics["test"]["accuracy"] > 0.7
    assert len(metrics["search"]["trials"]) == 3


def test_each_stage_keeps_its_best_epoch_and_logs_to_tensorboard(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for stage, epochs in read_logs(run.folder)[0].items():
        accuracies = [epoch.valid_accuracy for epoch in epochs]
        assert run.metrics["stages"][stage]["valid_accuracy"] == max(accuracies)
        events = EventAccumulator(str(run.path / "logs" / stage)).Reload().Scalars("valid_accuracy")
        assert [event.value for event in events] == pytest.approx(accuracies)


def test_a_finished_run_is_returned_and_never_overwritten(run_copy, photos, dls, flowers):
    before, same = snapshot(run_copy), flags(out=run_copy, **SMALL, **THREE_STAGES)
    assert "already finished" in flowers("train", photos, *same).err
    assert "already finished" in flowers("train", "--settings", run_copy / "settings.ini", "--out", run_copy).err
    changed = flowers("train", photos, *same, "--seed", 4)
    assert changed.status == 2 and "seed was 0 and is now 4" in changed.err
    edited = draw_set(shutil.copytree(photos, Path("edited")), count=1, start=99)
    assert re.search(r'3 photos new or changed, such as ".*99.jpg"', flowers("train", edited, *same).err)
    assert flowers("train", photos, *same, "--overwrite", "--weights", "absent.pth").status == 2
    with pytest.raises(FlowersError, match="not overwritten"):
        save_stage(transfer_learner(dls), run_copy, "finetuned")
    assert snapshot(run_copy) == before


def test_the_command_tells_its_plan_and_its_result_and_obeys_settings_ini(photos, flowers):
    data = shutil.copytree(photos, Path("<b>odd"))
    (data / "aster/broken.jpg").write_text("text")
    (data / "poppy").rename(data / "=<i>$poppy_$")
    draw_set(data, count=2, names=["rare"])
    before = snapshot(data)
    Path("settings.ini").write_text("[flowers_fastai]\ndata = <b>odd\nhead_epochs = 3\nexports_dir = runs")
    options = flags(finetune_lr=1e30, finetune_epochs=2, device="cpu", **TINY)
    result = flowers("train", "--preset", "quick", *options)
    assert (result.status, result.out) == (0, "runs/_b_odd-test_resnet-quick\n")
    for expected in (
        "broken.jpg",
        "CPU",
        "3 epochs, the head",
        "388 trainable",
        "Time    about",
        "flowers predict runs/",
    ):
        assert expected in result.err
    assert "\r" not in result.err and "diverged" in result.err
    run = load(result.out.strip())
    assert run.metrics["chosen"] == "feature_extract" and run.metrics["test"]["not_evaluated"] == ["rare"]
    page = run.folder.report.read_text()
    assert "=&lt;i&gt;$poppy_$" in page and "<i>" not in page and "<b>odd" not in page
    assert "Unreadable files, left out: 1" in page and str(Path.cwd()) not in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert (
        "'=<i>" in (run.path / "splits.csv").read_text()
        and run.folder.photos().split("train")[0].label == "=<i>$poppy_$"
    )
    assert snapshot(data) == before


def test_a_terminal_gets_a_bar_with_the_time_left(photos):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    process = start(
        "train", photos, *flags(**TINY, **HEAD_ONLY), stderr=theirs, stdout=subprocess.PIPE, env=environment
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # How Linux says that the terminal has closed.
        while True:
            shown += os.read(ours, 4096)
    assert process.communicate()[0] == "exports/garden-test_resnet-default\n"
    assert re.search(r"━.*about \d+ s left", shown.decode())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--head-epochs", "many"], 2, 'head_epochs cannot be "many"'),
        (["--backbone", "resnet5O"], 2, 'Did you mean "resnet50"'),
        (["--unfreeze-from", "999"], 2, "flowers layers"),
        (["--device", "cuda:9"], 2, "no such device"),
        (["--out", "."], 2, "holds other files"),
        (["--from", "nowhere"], 2, "not a run folder"),
        (["--storage", "mysql://user:secret@127.0.0.1/db"], 2, "storage must read"),
        (["--backbone", "resnet101", "--weights", ""], 1, "give it with --weights"),
    ],
)
def test_a_wrong_call_gets_one_message_before_any_training(photos, flowers, monkeypatch, arguments, status, message):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: open("/no/network"))  # noqa: SIM115
    Path("thesis.txt").touch()
    result = flowers("train", photos, *flags(**TINY), *arguments)
    assert result.status == status and message in result.err.splitlines()[-1] and "secret" not in result.err
    assert not list(Path().glob("exports/*"))


def test_a_missing_folder_names_its_nearest_match(flowers):
    Path("photos").mkdir()
    assert 'Did you mean "photos"' in flowers("train", "fotos").err
    assert "holds no photos" in flowers("train", "photos").err


def test_a_disk_without_room_is_reported_before_training(photos, flowers, monkeypatch):
    real = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: real._replace(free=10**5))
    result = flowers("train", photos, *flags(**TINY))
    assert result.status == 1 and "the run needs" in result.err and "Plan" not in result.err


def test_continuing_keeps_splits_and_matches_head_rows_by_name(run, photos):
    data = draw_set(shutil.copytree(photos, Path("more")), count=8, start=30)
    for path in data.glob("*/*.jpg"):
        tag(path)
    draw_set(data, count=8, names=["anemone"])
    later = train_all(data, from_run=run.path, seed=3, **{**HEAD_ONLY, "head_lr": 1e-12})
    assert later.path == Path("exports/more-resnet18.a1_in1k-default-continued")
    splits = [{photo.path.parts[-2:]: photo.split for photo in each.folder.photos().photos} for each in (run, later)]
    assert splits[0].items() < splits[1].items()
    old, new = (read_weights(each.folder.weights(each.metrics["chosen"]))[0] for each in (run, later))
    assert later.classes == ["anemone", *run.classes]
    assert torch.allclose(new["fc.weight"][1:], old["fc.weight"], atol=1e-6)
    assert torch.equal(new["layer4.1.conv2.weight"], old["layer4.1.conv2.weight"])


def test_a_dataframe_trains_and_its_run_can_be_repeated(photos):
    frame = pd.DataFrame([{"path": path, "label": path.parent.name} for path in photos.glob("*/*.jpg")])
    run = train_all(frame, **TINY, **HEAD_ONLY)
    settings = resolve_settings({}, run.path / "settings.ini")
    assert prepare_photos(settings.data, settings).fingerprint() == run.metrics["data"]["fingerprint"]


def test_rolling_back_makes_another_stage_the_model(run_copy, run, photos, flowers):
    other = next(stage for stage in run.metrics["stages"] if stage != run.metrics["chosen"])
    assert flowers("export", run_copy, "--plain").status == 0
    assert flowers("export", run_copy, "--stage", other).status == 0
    photo = photos / "aster/0.jpg"
    expected = load(run_copy / "models" / f"{other}.pkl").predict(photo).probabilities
    assert load(run_copy).predict(photo).probabilities == pytest.approx(expected, abs=1e-3)
    assert expected != pytest.approx(run.predict(photo).probabilities, abs=1e-3)
    assert load(run_copy).metrics["chosen"] == other and not (run_copy / "model.plain.onnx").exists()


def test_the_test_split_is_not_read_before_the_model_is_chosen(monkeypatch):
    data, publish = draw_set(Path("d"), count=8), Trainer.publish

    def hide_test_photos(self, step):
        for photo in self.photos.split("test") if step.name == "feature_extract" else ():
            photo.path.rename(photo.path.with_suffix(".hidden"))
        execute(self, step)

    def bring_them_back(self):
        for path in data.glob("*/*.hidden"):
            path.rename(path.with_suffix(".jpg"))
        publish(self)

    execute = Trainer.execute
    monkeypatch.setattr(Trainer, "execute", hide_test_photos)
    monkeypatch.setattr(Trainer, "publish", bring_them_back)
    metrics = train_all(data, **TINY, **THREE_STAGES).metrics
    assert metrics["test"]["images"] == 3 and {trial["state"] for trial in metrics["search"]["trials"]} == {"complete"}


def test_a_newer_format_is_refused(run_copy):
    RunFolder(run_copy).update(format=3)
    with pytest.raises(FlowersError, match="Upgrade"):
        load(run_copy)
