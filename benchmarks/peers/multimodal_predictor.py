"""AutoGluon's MultiModalPredictor, with nothing of this package. It needs an environment of its own.

python benchmarks/peers/multimodal_predictor.py TABLE MINUTES
"""

import json
import sys
import tempfile
import time

import pandas as pd
import psutil
from autogluon.multimodal import MultiModalPredictor


def main(table, minutes):
    photos = pd.read_csv(table, dtype=str)
    train, valid, test = (photos.loc[photos.split == name, ["path", "label"]] for name in ("train", "valid", "test"))
    with tempfile.TemporaryDirectory() as folder:
        # Its fastest preset, a MobileNetV3. The others are meant for a GPU.
        predictor = MultiModalPredictor("label", presets="medium_quality", path=f"{folder}/run", verbosity=0)
        predictor.fit(train, tuning_data=valid, time_limit=round(60 * float(minutes)), seed=0)
        seconds = time.time() - psutil.Process().create_time()
        score = float((predictor.predict(test) == test.label).mean())
    print(json.dumps({"seconds": seconds, "score": score}))


if __name__ == "__main__":
    main(*sys.argv[1:])
