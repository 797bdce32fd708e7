import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import torch
from helpers import TINY, flags, start, wait_for

from flowers_fastai import Settings, train_all
from flowers_fastai.export.trained_model import read_weights
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.training.checkpoints import Checkpoint

SCHEDULE = {
    **TINY,
    "head_epochs": 3,
    "finetune_epochs": 3,
    "trials": 7,
    "trial_epochs": 3,
    "retrain_epochs": 3,
    "views": 2,
    "device": "cpu",  # A GPU sums in no fixed order, so its weights differ from run to run.
}
KILLS = int(os.environ.get("FLOWERS_TEST_KILLS", 2))


@pytest.fixture(scope="module")
def unbroken(photos, tmp_path_factory):
    began = time.monotonic()
    run = train_all(photos, settings=Settings(), out=tmp_path_factory.mktemp("unbroken") / "run", **SCHEDULE)
    return run, time.monotonic() - began


def assert_same(path, unbroken):
    ours, theirs = RunFolder(path), unbroken[0].folder
    for stage in theirs.metrics.stages:
        weights, expected = (read_weights(folder.weights(stage))[0] for folder in (ours, theirs))
        assert all(torch.equal(weights[name], expected[name]) for name in expected), stage
    assert ours.metrics.search.trials == theirs.metrics.search.trials
    assert ours.metrics.test == theirs.metrics.test and ours.metrics.finished
    assert not list(ours.path.rglob("*partial"))


def test_an_interruption_in_every_fit_loses_no_epoch_and_changes_nothing(photos, unbroken, monkeypatch):
    save, epochs = Checkpoint.after_epoch, []

    def save_then_interrupt(self):
        is_new = len(self.history) > self._saved_epochs
        save(self)
        if is_new:
            epochs.append(self.epoch)
            if self.epoch == 0 or len(epochs) % 6 == 0:
                raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "after_epoch", save_then_interrupt)
    interruptions = 0
    while True:
        try:
            train_all(photos, out="run", **SCHEDULE)
            break
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions >= 10 and epochs.count(0) == 10
    assert_same("run", unbroken)


def test_a_run_killed_at_random_moments_finishes_the_same(photos, unbroken, tmp_path):
    moments, kills = random.Random(0), 0
    while kills < KILLS:
        out = tmp_path / f"run{kills}"
        environment = {**os.environ, "FLOWERS_CACHE": str(tmp_path / f"cache{kills}")}
        for _ in range(min(3, KILLS - kills)):
            process = start("train", photos, *flags(out=out, **SCHEDULE), stderr=subprocess.PIPE, env=environment)
            process.stderr.readline()
            time.sleep(moments.uniform(0, 0.6 * unbroken[1]))
            if process.poll() is not None:
                assert process.returncode == 0, process.stderr.read()
                break
            process.kill()
            process.communicate()
            kills += 1
        assert start("train", photos, *flags(out=out, **SCHEDULE), env=environment).wait() == 0
        assert_same(out, unbroken)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_disk_that_fills_gives_one_message_and_the_run_goes_on_later(
    photos, unbroken, flowers, small_disk, monkeypatch
):
    moments, filler, failures, rename = random.Random(1), small_disk / "filler", 0, Path.replace

    def rename_then_fill(source, target):
        rename(source, target)
        if failures < KILLS and (filler.exists() or moments.random() < 0.025):
            with filler.open("ab") as file:
                file.write(bytes(shutil.disk_usage(small_disk).free))

    monkeypatch.setattr(Path, "replace", rename_then_fill)
    while failures < KILLS:
        monkeypatch.setenv("FLOWERS_CACHE", str(small_disk / "cache"))
        while (result := flowers("train", photos, *flags(out=small_disk / "run", **SCHEDULE))).status:
            assert re.fullmatch("Error: .*(No space left|is full|MB free).*", result.err.splitlines()[-1])
            filler.unlink()
            failures += 1
        assert_same(small_disk / "run", unbroken)
        filler.unlink(missing_ok=True)
        for name in ("run", "cache"):
            shutil.rmtree(small_disk / name)


def test_a_second_process_is_told_and_two_runs_share_a_cache(photos, unbroken, flowers, tmp_path):
    environment = {**os.environ, "FLOWERS_CACHE": str(tmp_path / "shared")}
    processes = [start("train", photos, *flags(out=out, **SCHEDULE), env=environment) for out in "ab"]
    wait_for(Path("a/metrics.json").exists)
    result = flowers("train", photos, *flags(out="a", **SCHEDULE))
    assert result.status == 1 and "Another process" in result.err
    for out, process in zip("ab", processes, strict=True):
        assert process.wait() == 0
        assert_same(out, unbroken)
