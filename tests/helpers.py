"""What several test files share."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from flowers_fastai.datasets.demo import Species, draw_flower

ROOT = Path(__file__).parent.parent
SMALL = {"backbone": "resnet18.a1_in1k", "image_size": 64}
TINY = {"backbone": "test_resnet", "weights": "random", "image_size": 32}
THREE_STAGES = {"head_epochs": 6, "finetune_epochs": 2, "trials": 3, "trial_epochs": 1, "retrain_epochs": 2, "views": 2}
HEAD_ONLY = {"head_epochs": 2, "finetune_epochs": 0, "trials": 0}
SPECIES = {
    "aster": Species(12, 0.12, True, 0.72),
    "poppy": Species(4, 0.35, False, 0.0),
    "tulip": Species(6, 0.25, True, 0.15),
}


def draw_set(folder, count=24, names=tuple(SPECIES), start=0):
    for name, species in zip(names, SPECIES.values(), strict=False):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(start, start + count):
            picture = draw_flower(species, f"{name}{number}").resize((120 + number % 5 * 9, 110))
            picture.save(folder / name / f"{number}.jpg", quality=92)
    return folder


def noise(path, seed=0, size=(40, 30)):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    Image.fromarray(pixels).save(path, "PNG")
    return path


def contents(folder):
    """Every file below a folder, but for locks."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"}


def tag(jpeg):
    """Adds a comment, as a tagging tool does: other bytes, the same pixels."""
    content = jpeg.read_bytes()
    jpeg.write_bytes(content[:2] + b"\xff\xfe\x00\x08tagged" + content[2:])


def put(path, content="the user's own"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)
    return Path(path)


def interrupt_after(monkeypatch, epochs, error=KeyboardInterrupt):
    """Raises once, when that many epochs have been saved. Returns the list that counts them."""
    from flowers_fastai.training.checkpoints import Checkpoint

    save, saved = Checkpoint.after_epoch, []

    def save_then_interrupt(self):
        is_new = len(self.history) > self._saved_epochs
        save(self)
        if is_new:
            saved.append(self.epoch)
            if len(saved) == epochs:
                raise error

    monkeypatch.setattr(Checkpoint, "after_epoch", save_then_interrupt)
    return saved


def installed(*names):
    """The first of these programs that is there. Without one the test is skipped, but not in CI."""
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return program


def flags(**values):
    return [text for name, value in values.items() for text in (f"--{name.replace('_', '-')}", str(value))]


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "flowers_fastai", *map(str, arguments)], text=True, **options)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
