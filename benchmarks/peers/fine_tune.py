"""Stock fastai's usual way, `vision_learner` and `fine_tune(5)`, with nothing of this package.

python benchmarks/peers/fine_tune.py TABLE [--sample]

With --sample it runs a few batches of each kind, and scales their time to the whole job.
"""

import json
import sys
import time
from itertools import pairwise
from statistics import median

import pandas as pd
import psutil
from fastai.vision import all as fv

EPOCHS = 5
SAMPLED_BATCHES = 3


def learner(photos):
    several = photos.label.str.contains(";").any()
    dls = fv.ImageDataLoaders.from_df(
        photos.assign(is_valid=photos.split == "valid"),
        "/",
        fn_col="path",
        label_col="label",
        label_delim=";" if several else None,
        valid_col="is_valid",
        item_tfms=fv.RandomResizedCrop(224, min_scale=0.5),
        batch_tfms=fv.aug_transforms(),
    )
    return fv.vision_learner(dls, "resnet50.tv_in1k"), fv.APScoreMulti() if several else fv.accuracy


def whole(photos):
    learn, metric = learner(photos[photos.split != "test"])
    with learn.no_bar(), learn.no_logging():
        learn.fine_tune(EPOCHS)
        seconds = time.time() - psutil.Process().create_time()
        tested = learn.get_preds(dl=learn.dls.test_dl(photos[photos.split == "test"], with_labels=True))
    return {"seconds": seconds, "score": float(metric(*tested))}


def sampled(photos):
    learn, _ = learner(photos[photos.split != "test"])
    seconds, marks = time.time() - psutil.Process().create_time(), []

    def after_batch(self):
        marks.append(time.monotonic())
        if self.iter == SAMPLED_BATCHES - 1:
            raise fv.CancelTrainException if self.training else fv.CancelValidException

    def seconds_a_batch(ends):
        return median(after - before for before, after in pairwise(ends))

    training, validation = learn.dls.train, learn.dls.valid
    for prepare, epochs in ((learn.freeze, 1), (learn.unfreeze, EPOCHS)):
        prepare()
        marks.clear()
        with learn.no_bar(), learn.no_logging():
            learn.fit(1, cbs=fv.Callback(after_batch=after_batch))
        seconds += epochs * len(training) * seconds_a_batch(marks[:SAMPLED_BATCHES])
        if validation.n >= 2 * validation.bs:  # Fewer photos hardly count, and give no full batch to time.
            seconds += epochs * validation.n / validation.bs * (marks[SAMPLED_BATCHES + 1] - marks[SAMPLED_BATCHES])
    return {"seconds": seconds}


if __name__ == "__main__":
    fv.set_seed(0)
    job = sampled if "--sample" in sys.argv else whole
    print(json.dumps(job(pd.read_csv(sys.argv[1], dtype=str))))
