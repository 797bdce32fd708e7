"""`flowers train DATA` with the preset auto and empty caches: when each model is on disk, and how it ends.

python benchmarks/auto.py OUT DATA [FLAG ...]

The caches stay in OUT.cache, which must not exist yet, and every model.onnx that the run had in OUT.models.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def measure(out, data, *flags):
    (cache := Path(f"{out}.cache")).mkdir(parents=True)
    (kept := Path(f"{out}.models")).mkdir()
    command = [sys.executable, "-m", "flowers_fastai", "train", data, "--preset", "auto", "--out", out, *flags]
    began, models, model, ended = time.monotonic(), [], Path(out, "model.onnx"), 0
    process = subprocess.Popen(command, env=os.environ | {"FLOWERS_CACHE": str(cache)}, stdout=subprocess.DEVNULL)
    while not ended:
        time.sleep(0.1)
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if model.exists() and not (models and model.samefile(models[-1]["file"])):
            (link := kept / f"{len(models)}.onnx").hardlink_to(model)
            models.append({"file": str(link), "seconds": time.monotonic() - began})
    seconds = time.monotonic() - began
    if status:
        sys.exit(f"Training on {data} failed.")
    metrics = json.loads(Path(out, "metrics.json").read_text())
    return {
        "seconds": seconds,
        "score": metrics["test"][metrics["metric"]],
        "tested": metrics["test"]["images"],
        "stages": {name: stage[f"valid_{metrics['metric']}"] for name, stage in metrics["stages"].items()},
        "models": models,
        "peak_gb": usage.ru_maxrss / 1e6,
        "megabytes": model.stat().st_size / 1e6,
    }


def in_words(run):
    stages = ", ".join(f"{name} {score:.1%}" for name, score in run["stages"].items())
    return (
        f"first model after {run['models'][0]['seconds']:.0f} s; {stages}; test {run['score']:.2%} on {run['tested']}, "
        f"in {run['seconds']:.0f} s and {run['peak_gb']:.1f} GB; model.onnx has {run['megabytes']:.1f} MB"
    )


if __name__ == "__main__":
    print(in_words(measure(*sys.argv[1:])))
