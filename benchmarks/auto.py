"""`flowers train DATA` with the preset auto and empty caches: when a model is first on disk, and how it ends.

python benchmarks/auto.py OUT DATA [FLAG ...]

The caches stay in OUT.cache, which must not exist yet.
"""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def measure(out, data, *flags):
    (cache := Path(f"{out}.cache")).mkdir(parents=True)
    command = [sys.executable, "-m", "flowers_fastai", "train", data, "--preset", "auto", "--out", out, *flags]
    began, first, model = time.monotonic(), None, Path(out, "model.onnx")
    process = subprocess.Popen(command, env=os.environ | {"FLOWERS_CACHE": str(cache)}, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        if not first and model.exists():
            first = time.monotonic() - began
        time.sleep(0.1)
    seconds = time.monotonic() - began
    if process.returncode:
        sys.exit(process.returncode)
    metrics = json.loads(Path(out, "metrics.json").read_text())
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    stages = ", ".join(f"{name} {stage['valid_' + metrics['metric']]:.1%}" for name, stage in metrics["stages"].items())
    print(
        f"{data}: first model after {first:.0f} s; {stages}; test {metrics['test'][metrics['metric']]:.2%} "
        f"on {metrics['test']['images']}, in {seconds:.0f} s and {peak / 1e6:.1f} GB; "
        f"model.onnx has {model.stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    measure(*sys.argv[1:])
