"""Times the commands on inputs unlike Flowers102, which are cut from its photos.

python benchmarks/wide.py DATA_DIR OUT large                  120 photos of 12 megapixels, in 2 classes
python benchmarks/wide.py DATA_DIR OUT tiles COUNT CLASSES    tiles of 64 pixels; each class is one photo
python benchmarks/wide.py DATA_DIR OUT duplicates FOLDER      the search among look-alikes, against all pairs
python benchmarks/wide.py DATA_DIR OUT families               320 photos through each family of backbones
python benchmarks/wide.py DATA_DIR OUT limits                 a photo and an archive past their limits

Every command starts with empty caches, and is timed from outside by GNU time.
"""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from flowers_fastai.datasets.flowers102 import find_flowers102
from flowers_fastai.datasets.groups import group_numbers
from flowers_fastai.datasets.similar import candidates
from flowers_fastai.datasets.similar.duplicates import similar_pairs
from flowers_fastai.datasets.similar.signatures import read_signature
from flowers_fastai.photos.finding import photos_under
from flowers_fastai.photos.pixel_store import PixelStore
from flowers_fastai.support.parallel import thread_map

FAMILIES = ("resnet50", "mobilenetv2_100", "efficientnet_b0", "convnext_tiny.fb_in22k", "dinov2")


def timed(title, *arguments, under=()):
    # GNU time, since a child of this process would inherit its peak of memory.
    command = ["time", "-f", "%e %M", *under, sys.executable, "-m", "flowers_fastai", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:
        result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "FLOWERS_CACHE": cache})
    *lines, usage = result.stderr.splitlines()
    seconds, kilobytes = usage.split()
    remarks = [line for line in lines if line.startswith(("Test:", "Error:", "Command"))]
    print(f"{title}: {seconds} s, {int(kilobytes) * 1024 / 1e9:.1f} GB", *remarks, sep="  ", flush=True)


def every_command(folder, *model, schedule=()):
    run = folder.with_name(f"{folder.name}-run")
    timed("train", "train", folder, "--preset", "quick", "--overwrite", "--out", run, *model, *schedule)
    timed("predict", "predict", run, folder, "--format", "csv")
    timed("audit", "audit", folder, *model)
    timed("export --int8", "export", run, "--int8")


def lay_out(folder, write, items):
    if not folder.exists():
        list(thread_map(write, items))
    return folder


def large(data, out):
    grain = np.random.default_rng(0).integers(0, 12, (3000, 4000, 3), np.uint8)

    def write(photo):
        pixels = np.asarray(Image.open(photo.path).resize((4000, 3000), Image.Resampling.BILINEAR))
        (out / "large" / photo.label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.maximum(pixels, grain) - grain).save(
            out / "large" / photo.label / photo.path.name, quality=92
        )

    chosen = [p for name in ("petunia", "passion flower") for p in [p for p in data.photos if p.label == name][:60]]
    every_command(lay_out(out / "large", write, chosen))


def tiles(data, out, count, classes):
    count, classes = int(count), int(classes)
    folder = out / f"tiles-{count}-{classes}"

    def write(number):
        photo, random = (
            Image.open(data.photos[number * len(data.photos) // classes].path),
            np.random.default_rng(number),
        )
        (folder / str(number)).mkdir(parents=True)
        for tile in range(count // classes):
            side = random.integers(128, 320)
            left, top = (random.integers(0, length - side) for length in photo.size)
            cut = photo.resize((64, 64), Image.Resampling.BOX, (left, top, left + side, top + side))
            cut.rotate(90 * random.integers(4)).save(folder / str(number) / f"{tile}.jpg", quality=90)

    model = "--backbone", "resnet18.a1_in1k", "--image-size", 64
    every_command(lay_out(folder, write, range(classes)), *model, schedule=("--finetune-epochs", 2))


def duplicates(data, out, folder):
    store = PixelStore()
    signatures = np.concatenate(list(thread_map(lambda path: read_signature(path, store), photos_under(Path(folder)))))
    start = time.process_time()
    groups = group_numbers(len(signatures), similar_pairs(signatures))
    seconds = time.process_time() - start
    with patch.object(candidates, "_LEAF", len(signatures)):
        every = similar_pairs(signatures)
    joined = sum(groups[a] == groups[b] for a, b in every)
    print(f"{joined:,} of {len(every):,} pairs among {len(signatures):,} photos, in {seconds:.1f} s")


def families(data, out):
    photos = [photo.path for photo in data.photos[::25][:320]]
    timed("--help", "--help")
    for name in FAMILIES:
        timed(f"embed, {name}", "embed", *photos, "--backbone", name, "--out", out / "features.npz")


def limits(data, out):
    """Each command has 1 GB of memory and 10 seconds of processor time."""
    (folder := out / "limits" / "class").mkdir(parents=True, exist_ok=True)
    Image.new("1", (40_000, 40_000)).save(folder / "huge.png")
    with zipfile.ZipFile(out / "bomb.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("class/zeros.jpg", bytes(150_000_000))
    caps = ["prlimit", f"--data={10**9}", "--cpu=10"]
    timed("1,600 megapixels", "audit", folder.parent, "--no-labels", under=caps)
    timed("an archive of zeros", "audit", out / "bomb.zip", "--no-labels", under=caps)


if __name__ == "__main__":
    data_dir, out, case, *more = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    cases = {"large": large, "tiles": tiles, "duplicates": duplicates, "families": families, "limits": limits}
    cases[case](find_flowers102(Path(data_dir)), Path(out), *more)
