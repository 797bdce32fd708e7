"""Epochs beside stock fastai: python benchmarks/training_speed.py RUN, a finished ResNet-50 run on Flowers102.

Stock is timed for one epoch of each kind and scaled. Our side is what the run recorded, cache-filling included.
"""

import sys
import time
from pathlib import Path

from stock import stock_learner

from flowers_fastai import load


def main(path):
    stages, learn = load(path).metrics["stages"], stock_learner(path, "feature_extract")
    stock_total = ours_total = 0
    for stage, depth in (("feature_extract", -1), ("finetuned", -3)):
        learn.freeze_to(depth)
        began = time.perf_counter()
        with learn.no_bar(), learn.no_logging():
            learn.fit_one_cycle(1, slice(1e-5, 1e-3))
        epoch, ours = time.perf_counter() - began, stages[stage]
        stock_total, ours_total = stock_total + epoch * ours["epochs"], ours_total + ours["seconds"]
        print(
            f"{stage}: stock {epoch:.0f} s an epoch, times {ours['epochs']}; ours {ours['seconds']:.0f} s "
            f"({epoch * ours['epochs'] / ours['seconds']:.1f}x), to {ours['valid_accuracy']:.1%} on validation",
            flush=True,
        )
    print(f"both: {stock_total / ours_total:.1f}x")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
