"""Training beside stock fastai and a plain PyTorch loop: ResNet-50 on Flowers102.

Each job is a process of its own, with empty caches. Results are kept, so an interrupted comparison goes on.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import timeit
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import pandas as pd
import torch
from job import ON_GPU, Fit, Job

from flowers_fastai import Settings
from flowers_fastai.datasets.flowers102 import find_flowers102
from flowers_fastai.hardware.devices import CPU, pick_precision

DEFAULTS = Settings()
HEAD = Fit(DEFAULTS.head_epochs, [3e-3])
FINE_TUNE = Fit(DEFAULTS.finetune_epochs, [1e-5, 1e-4, 1e-3], DEFAULTS.head_keep)
LAYER4_TRIAL = Fit(DEFAULTS.trial_epochs, [1e-4, 1e-3])
PEERS = ("stock_fastai", "plain_torch")
GOAL = 0.93
# Three epochs fall short on both sides. A head of its own is nearly free for us, and costs a peer 20 epochs.
OUR_SPRINT = [HEAD, Fit(4, [2e-4, 1e-3], head_keep=0.1, pct_start=0.05)]
PEERS_SPRINT = [Fit(4, [3e-4, 1e-3], head_keep=0.0, pct_start=0.05)]
# Our convolutions are MKL's matrix products and the peers' are oneDNN's, so a fair limit holds back both.
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def machine_speed():
    """Billions of operations a second. A shared machine's can halve within an hour, which voids the ratios."""
    square = torch.ones(1024, 1024)
    return 2 * 1024**3 / median(timeit.repeat(lambda: square @ square, number=1, repeat=50)) / 1e9


class Timed:
    """A job's epochs. Where a fit was cut short, its last epoch stands for those that are missing."""

    def __init__(self, marks, timed, wanted):
        self.marks, self.is_scaled = marks, timed != wanted
        epochs = iter([(after["at"] - before["at"], after["accuracy"]) for before, after in pairwise(marks)])
        fits = [[next(epochs) for _ in range(fit.epochs)] for fit in timed]
        self.epoch = [fit[-1][0] for fit in fits]
        self.best = [max(accuracy for _, accuracy in fit) for fit in fits]
        self.fit = [
            sum(seconds for seconds, _ in fit) + (whole.epochs - len(fit)) * fit[-1][0]
            for fit, whole in zip(fits, wanted, strict=True)
        ]

    def until(self, fits):
        """Seconds from the start, and the best validation accuracy, which a scaled job does not have."""
        return self.marks[0]["at"] + sum(self.fit[:fits]), None if self.is_scaled else self.best[fits - 1]

    def until_goal(self):
        """Or, if it was never reached, the job's end, whose accuracy shows that."""
        mark = next((mark for mark in self.marks[1:] if mark["accuracy"] >= GOAL), self.marks[-1])
        return mark["at"], mark["accuracy"]


class Jobs:
    def __init__(self, data_dir, results, full):
        self.data_dir, self.results, self.full = data_dir, results, full or ON_GPU
        results.mkdir(parents=True, exist_ok=True)
        photos = [(photo.path, photo.label, photo.split) for photo in find_flowers102(data_dir).photos]
        pd.DataFrame(photos, columns=["path", "label", "split"]).to_csv(results / "photos.csv", index=False)
        self.recipe = Job(str(results / "photos.csv"), [HEAD, FINE_TUNE], DEFAULTS.label_smoothing)

    def process(self, name, script, argument, environment=None):
        if not (file := self.results / f"{name}.json").exists():
            print(f"Running {name}; the machine does {machine_speed():.0f} GFLOPS", file=sys.stderr, flush=True)
            with tempfile.TemporaryDirectory() as cache:
                output = subprocess.check_output(
                    [sys.executable, Path(__file__).with_name(f"{script}.py"), json.dumps(argument)],
                    env={**os.environ, "FLOWERS_CACHE": cache, **(environment or {})},
                )
            print(f"Done with {name}; the machine does {machine_speed():.0f} GFLOPS", file=sys.stderr, flush=True)
            file.write_bytes(output.splitlines()[-1])
        return json.loads(file.read_text())

    def engine(self, script, variant="", at_most=None, environment=None, **changes):
        job = replace(self.recipe, **changes)
        limits = at_most if at_most and not self.full else [fit.epochs for fit in job.fits]
        timed = [replace(fit, epochs=limit) for fit, limit in zip(job.fits, limits, strict=True)]
        name = "-".join(filter(None, [script, variant, *map(str, limits)]))
        return Timed(self.process(name, script, asdict(replace(job, fits=timed)), environment), timed, job.fits)

    def fifty_epochs(self):
        return [self.engine(peer, at_most=(1, 1)) for peer in PEERS]

    def our_sprint(self):
        return self.engine("ours", "sprint", fits=OUR_SPRINT, views=2, batch_size=16).until_goal()

    def default_run(self):
        return self.process("default", "whole_run", {"data_dir": str(self.data_dir), "out": str(self.results / "run")})


def exact(jobs):
    return jobs.engine("ours", "exact").until(2), *(peer.until(2) for peer in jobs.fifty_epochs())


def stage(jobs, name, fits):
    run = jobs.default_run()
    ours = run["at"][name], run["metrics"]["stages"][name]["valid_accuracy"]
    return ours, *(peer.until(fits) for peer in jobs.fifty_epochs())


def search(jobs):
    """The peers run every epoch of our trials."""
    run = jobs.default_run()
    found = run["metrics"]["search"]
    peers = []
    for peer, fifty in zip(PEERS, jobs.fifty_epochs(), strict=True):
        epoch = {"layer3": fifty.epoch[1], "layer4": jobs.engine(peer, "layer4", (1,), fits=[LAYER4_TRIAL]).epoch[0]}
        peers.append((DEFAULTS.trial_epochs * sum(epoch[t["params"]["unfreeze_from"]] for t in found["trials"]), None))
    return (run["at"]["search"] - run["at"]["finetuned"], found["best_value"]), *peers


def sprints(jobs):
    peers = [jobs.engine(peer, "sprint", fits=PEERS_SPRINT, batch_size=16) for peer in PEERS]
    return jobs.our_sprint(), *(peer.until_goal() for peer in peers)


def without_bf16(jobs, fits):
    """Our second epoch of fine-tuning still fills a view, so the scaling counts against us."""
    variant, limit = ("avx2", AVX2) if pick_precision(CPU) == "bf16" else ("", None)
    ours = jobs.engine("ours", variant, (HEAD.epochs, 2), limit, views=DEFAULTS.views)
    peers = [jobs.engine(peer, variant, (1, 1), limit) for peer in PEERS]
    return ours.until(fits), *(peer.until(fits) for peer in peers)


ROWS = {
    "exact": ("50 epochs, exact shortcuts only", exact),
    "views": ("50 epochs, with reused views", lambda jobs: stage(jobs, "finetuned", 2)),
    "head": ("the 20 epochs of the head", lambda jobs: stage(jobs, "feature_extract", 1)),
    "search": ("20 trials of 5 epochs", search),
    "goal": ("to 93%, against 50 epochs", lambda jobs: (jobs.our_sprint(), *(p.until(2) for p in jobs.fifty_epochs()))),
    "sprint": ("to 93%, against the peers' best recipe", sprints),
}
if not ON_GPU:
    ROWS["fp32"] = "50 epochs with reused views, without bf16", lambda jobs: without_bf16(jobs, 2)
    ROWS["fp32-head"] = "the 20 epochs of the head, without bf16", lambda jobs: without_bf16(jobs, 1)


def cell(result, ours=None):
    seconds, accuracy = result
    ratio = f": {seconds / ours[0]:.1f}x" if ours else ""
    return f"{seconds:,.0f} s, {'scaled' if accuracy is None else f'{accuracy:.1%}'}{ratio}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Some of {', '.join(ROWS)}. Default: all.")
    parser.add_argument("--data-dir", type=Path, default=DEFAULTS.data_dir)
    parser.add_argument("--results", type=Path, default=Path("exports/bench"), help="Delete it to measure again.")
    parser.add_argument("--full", action="store_true", help="Run every epoch of the slow jobs, as on a GPU.")
    given = parser.parse_args()
    jobs = Jobs(given.data_dir.absolute(), given.results.absolute(), given.full)
    print("| job | ours | stock fastai | plain PyTorch |\n| --- | --- | --- | --- |")
    for title, measure in (ROWS[name] for name in given.rows or ROWS):
        ours, *peers = measure(jobs)
        print("|", " | ".join([title, cell(ours), *(cell(peer, ours) for peer in peers)]), "|", flush=True)
    if not given.rows:
        print(f"The default run peaked at {jobs.default_run()['peak_bytes'] / 1e9:.1f} GB.")


if __name__ == "__main__":
    main()
