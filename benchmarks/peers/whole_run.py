"""`train_all` with the settings given as JSON: when each stage was on disk, and the peak of memory."""

import json
import resource
import sys
import time

from job import start_of_clock

from flowers_fastai import Settings, train_all


def main(values):
    began = start_of_clock()
    run = train_all(settings=Settings(), overwrite=True, **values)
    saved = {stage: run.folder.learner(stage).stat().st_mtime - began for stage in run.metrics["stages"]}
    if run.metrics["search"]:
        saved["search"] = run.folder.study.stat().st_mtime - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"at": saved | {"end": time.time() - began}, "peak_bytes": peak, "metrics": run.metrics}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
