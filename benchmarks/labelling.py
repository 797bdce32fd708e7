"""What `flowers label` is worth, with the true labels as answers. Accuracies are means of three seeds.

python benchmarks/labelling.py flowers DATA_DIR      210 answers among half of the test photos, scored on the others
python benchmarks/labelling.py grocery FOLDER        450 answers among the training photos, against 800 random ones
python benchmarks/labelling.py first-page DATA_DIR   1,000 photos and empty caches, from the command to the page
python benchmarks/labelling.py next-page DATA_DIR    among 20,000 photos whose features are on disk
python benchmarks/labelling.py suspects DATA N [COLUMN]   the audit of N photos, with none and with 5% made wrong
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from flowers_fastai import Labeller, Settings
from flowers_fastai.datasets.sources import find_photos
from flowers_fastai.features.asking import Guesser
from flowers_fastai.features.heads import PENALTIES, solve_head
from flowers_fastai.workflow.gallery import Gallery
from flowers_fastai.workflow.label_check import find_suspects, task_of

PAGE, SEEDS = 18, range(3)


def labels_of(photos):
    return {photo.path: photo.labels for photo in photos}


def answer(labeller, truth, count):
    """Returns the seconds that each page took to choose."""
    seconds = []
    while (left := count - len(labeller.labels())) > 0:
        began = time.perf_counter()
        page = labeller.next(min(PAGE, left))
        seconds.append(time.perf_counter() - began)
        for path in page:
            labeller.set(path, truth[path])
    return seconds


def simulate(name, pool, scored, chosen, drawn):
    seen = Gallery([*pool, *scored], Settings()).read([*pool, *scored])

    def accuracies(answers):
        task = task_of(answers)
        inputs, targets = seen.of(answers), task.targets(answers.values())
        guesser = Guesser(task, inputs, targets, seen.of(path for path in pool if path not in answers))
        head = solve_head(task, inputs, targets, PENALTIES[-1])
        outputs = guesser.probabilities(seen.of(scored)), head.logits(seen.of(scored))
        return [
            np.mean([(task.classes[k],) == x for k, x in zip(o.argmax(1), scored.values(), strict=True)])
            for o in outputs
        ]

    def by_labeller(seed):
        labeller = Labeller(name, f"{seed}.csv", gallery=Gallery(list(pool), Settings(seed=seed)))
        labeller.gallery.seems_stored = lambda: False  # As with empty caches: the first page comes from a sample.
        answer(labeller, pool, chosen)
        return labeller.labels()

    def at_random(count):
        return [dict(random.Random(seed).sample(list(pool.items()), count)) for seed in SEEDS]

    tried = {f"{chosen} chosen": map(by_labeller, SEEDS), **{f"{n} random": at_random(n) for n in (chosen, drawn)}}
    for title, runs in tried.items():
        guesses, head = np.mean([accuracies(answers) for answers in runs], axis=0)
        print(
            f"{name}, {title}: the labeller's guesses {guesses:.2%}, a head on the answers alone {head:.2%}", flush=True
        )


def flowers(data_dir):
    test = find_photos("flowers102", Settings(data_dir=data_dir)).split("test")
    simulate("flowers102", labels_of(test[::2]), labels_of(test[1::2]), 210, 800)


def grocery(folder):
    data = find_photos(folder, Settings(label_column="2"))
    simulate("grocery", labels_of(data.split("train")), labels_of(data.split("test")[::2]), 450, 800)


def copies(data_dir, count):
    """A folder of Flowers102's photos. Those past its 8,189 are the same files again."""
    Path("photos").mkdir()
    truth, photos = {}, find_photos("flowers102", Settings(data_dir=data_dir)).photos
    random.Random(0).shuffle(photos)
    for number, photo in enumerate(islice(cycle(photos), count)):
        truth[Path(shutil.copy(photo.path, f"photos/{number}.jpg")).absolute()] = photo.labels
    return truth


def first_page(data_dir, port=8765):
    from playwright.sync_api import Error, sync_playwright

    copies(data_dir, 1000)
    environment = {**os.environ, "FLOWERS_CACHE": os.path.abspath("cache"), "STREAMLIT_SERVER_HEADLESS": "true"}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began, command = (
            time.perf_counter(),
            [sys.executable, "-m", "flowers_fastai", "label", "photos", f"--port={port}"],
        )
        server = subprocess.Popen(command, env=environment)
        try:
            while server.poll() is None:
                try:
                    page.goto(f"http://127.0.0.1:{port}")
                    break
                except Error:
                    time.sleep(0.2)
            page.get_by_text("Looking at the photos").wait_for(timeout=120_000)
            print(f"progress after {time.perf_counter() - began:.1f} s")
            page.get_by_role("button", name="Next photos").wait_for(timeout=120_000)
            print(f"the first page after {time.perf_counter() - began:.1f} s")
        finally:
            server.kill()


def next_page(data_dir):
    truth = copies(data_dir, 20_000)
    Labeller("photos").guesses()
    seconds = answer(Labeller("photos"), truth, 450)
    print(f"reading the features and the first page: {seconds[0]:.1f} s")
    print(f"the next {len(seconds) - 1} pages: median {np.median(seconds[1:]):.2f} s, slowest {max(seconds[1:]):.2f} s")


def suspects(data, count, column=None):
    found = find_photos(data, Settings(label_column=column))
    truth = labels_of(random.Random(0).sample(found.photos, int(count)))
    seen, classes = Gallery(list(truth), Settings()).read(truth), sorted({x for row in truth.values() for x in row})

    def spoiled(labels, draw):
        if found.multi_label:
            return tuple(set(labels) ^ {draw.choice(classes)})
        return (draw.choice([name for name in classes if name not in labels]),)

    listed, really_wrong = 0, 0
    for draw in map(random.Random, SEEDS):
        wrong = {path: spoiled(truth[path], draw) for path in draw.sample(list(truth), len(truth) // 20)}
        paths = {suspect.path for suspect in find_suspects(seen, truth | wrong)}
        listed, really_wrong = listed + len(paths), really_wrong + len(paths & wrong.keys())
    print(
        f"{found.name}, {len(truth):,} photos in {len(classes)} classes. With {len(wrong)} made wrong, it lists "
        f"{listed / len(SEEDS):.1f}, and {really_wrong / len(SEEDS):.1f} of them are. "
        f"With none made wrong, it lists {len(find_suspects(seen, truth))}."
    )


if __name__ == "__main__":
    jobs = {job.__name__.replace("_", "-"): job for job in (flowers, grocery, first_page, next_page, suspects)}
    place = os.path.abspath(sys.argv[2])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        jobs[sys.argv[1]](place, *sys.argv[3:])
