"""The preset auto on six real sets, beside stock fastai, AutoGluon and release 0.1.0, all with the same splits.

Each job is a process of its own, with empty caches. Results are kept, so an interrupted comparison goes on.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from auto import in_words, measure

from flowers_fastai.inference.evaluate import evaluate_photos
from flowers_fastai.inference.onnx_classifier import OnnxClassifier
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.workflow.budget import DEFAULT_MINUTES

SETS = {
    "hymenoptera": ["hymenoptera"],
    "cats_dogs": ["cats_dogs"],
    "miml": ["miml/miml_labels_1.csv"],
    "elpv": ["elpv", "--label-column", "2"],
    "grocery": ["grocery", "--label-column", "2"],
    "flowers102": ["flowers-102"],
}
PEERS = Path(__file__).with_name("peers")


class Jobs:
    """On one set."""

    def __init__(self, name, given):
        self.name, self.given, self.results = name, given, given.results.absolute() / name
        self.results.mkdir(parents=True, exist_ok=True)

    def kept(self, job, run):
        if not (file := self.results / f"{job}.json").exists():
            file.write_text(json.dumps(run()))
        return json.loads(file.read_text())

    def trained(self, job, *arguments):
        def run():
            for left_over in self.results.glob(f"{job}.*/"):
                shutil.rmtree(left_over)
            return measure(self.results / f"{job}.run", *arguments)

        return self.kept(job, run)

    def ours(self, minutes=None):
        (data, *flags), limit = SETS[self.name], ["--minutes", str(minutes)] if minutes else []
        return self.trained(f"auto-{minutes}" if minutes else "auto", self.given.data_dir / data, *flags, *limit)

    @property
    def folder(self):
        self.ours()
        return RunFolder(self.results / "auto.run")

    @property
    def table(self):
        """Our run's splits, for the others."""
        rows = [(photo.path, ";".join(photo.labels), photo.split) for photo in self.folder.photos().photos]
        pd.DataFrame(rows, columns=["path", "label", "split"]).to_csv(file := self.results / "photos.csv", index=False)
        return file

    def peer(self, job, python, script, *arguments):
        def run():
            return json.loads(
                subprocess.check_output([python, PEERS / script, self.table, *arguments]).splitlines()[-1]
            )

        return self.kept(job, run)

    def release(self, backbone):
        def run():
            table = self.table
            with tempfile.TemporaryDirectory() as place:
                command = [self.given.release, "-m", "flowers_fastai", "train", table, "--out", "run"]
                began, environment = time.monotonic(), os.environ | {"FLOWERS_CACHE": f"{place}/cache"}
                subprocess.check_call(
                    [*command, "--preset", "quick", "--backbone", backbone],
                    cwd=place,
                    env=environment,
                    stdout=sys.stderr,
                )
                test = json.loads(Path(place, "run/metrics.json").read_text())["test"]
                return {"seconds": time.monotonic() - began, "score": test["accuracy"]}

        return self.kept(f"release-{backbone}", run)

    def test_score(self, model):
        """Of a model that was on disk at some time during our run."""
        if model == self.ours()["models"][-1]:
            return self.ours()["score"]

        def run():
            scores, _ = evaluate_photos(OnnxClassifier(Path(model["file"])), self.folder.photos().split("test"))
            return getattr(scores, self.folder.metrics.metric)

        return self.kept(f"model-{Path(model['file']).stem}", run)

    def beside(self, peer):
        """The peer's result, and when ours was first as good."""
        line = f"{peer['score']:.1%} in {peer['seconds']:,.0f} s"
        for model in self.ours()["models"]:
            if (score := self.test_score(model)) >= peer["score"] - 1e-6:
                ratio = peer["seconds"] / model["seconds"]
                return f"{line}; ours has {score:.1%} on disk after {model['seconds']:.0f} s: {ratio:.1f}x"
        return f"{line}; ours ends at {self.ours()['score']:.1%}"


def stock(jobs):
    if jobs.given.full or (jobs.results / "stock.json").exists():
        return jobs.beside(jobs.peer("stock", sys.executable, "fine_tune.py"))
    seconds = jobs.peer("stock-sample", sys.executable, "fine_tune.py", "--sample")["seconds"]
    early = [model for model in jobs.ours()["models"] if model["seconds"] <= seconds / 10]
    ours = f"{jobs.test_score(early[-1]):.1%} on disk after {early[-1]['seconds']:.0f} s" if early else "no model"
    return f"{seconds:,.0f} s, scaled; within a tenth of that, ours has {ours}"


def autogluon(jobs):
    """It has no mode for several labels a photo."""
    if not jobs.given.autogluon or jobs.folder.metrics.multi_label:
        return None
    return jobs.beside(jobs.peer("autogluon", jobs.given.autogluon, "multimodal_predictor.py", str(DEFAULT_MINUTES)))


def release(jobs, backbone):
    """Nor has it."""
    if not jobs.given.release or jobs.folder.metrics.multi_label:
        return None
    return jobs.beside(jobs.release(backbone))


def growth(sets, given):
    """All sets' photos in one table, at two sizes, each with the same time a photo."""
    tables = (pd.read_csv(jobs.table, dtype=str).assign(source=jobs.name) for jobs in sets)
    photos, jobs = pd.concat(tables).sample(frac=1, random_state=0), Jobs("mixed", given)
    photos["label"] = photos.source + " " + photos.label.str.replace(";", " and ")
    for count in (5_000, 20_000):
        if count <= len(photos):
            photos[:count][["path", "label"]].to_csv(table := jobs.results / f"{count}.csv", index=False)
            run = jobs.trained(str(count), table, "--minutes", str(count * 15 / 20_000))
            print(f"{count:,} photos: {in_words(run)}", flush=True)


ROWS = {
    "auto": lambda jobs: in_words(jobs.ours()),
    **{f"minutes-{n}": lambda jobs, n=n: in_words(jobs.ours(n)) for n in (1, 3, 10)},
    "stock": stock,
    "autogluon": autogluon,
    **{f"release-{name}": lambda jobs, name=name: release(jobs, name) for name in ("dinov2", "resnet50")},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Some of {', '.join(ROWS)}, growth. Default: all.")
    parser.add_argument("--data-dir", type=Path, required=True, help="Sets that it lacks are left out.")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--results", type=Path, default=Path("exports/bench"), help="Delete it to measure again.")
    parser.add_argument("--full", action="store_true", help="Run stock fastai whole, which takes hours.")
    parser.add_argument("--autogluon", help="The python of an environment with autogluon.multimodal.")
    parser.add_argument("--release", help="The python of an environment with release 0.1.0.")
    given = parser.parse_args()
    rows, sets = given.rows or [*ROWS, "growth"], []
    for name in given.sets:
        if not (place := given.data_dir / SETS[name][0]).exists():
            print(f"{name}: left out, since {place} does not exist")
            continue
        sets.append(jobs := Jobs(name, given))
        for row in rows:
            if row != "growth" and (line := ROWS[row](jobs)):
                print(f"{name}, {row}: {line}", flush=True)
    if sets and "growth" in rows:
        growth(sets, given)


if __name__ == "__main__":
    main()
