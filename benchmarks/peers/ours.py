"""The job in this package, through fastai's `fit_one_cycle`."""

from fastai.callback.core import Callback
from job import serve

from flowers_fastai import image_dls, transfer_learner


def train(job, report):
    dls = image_dls(job.table, batch_size=job.batch_size)
    learn = transfer_learner(dls, views=job.views, label_smoothing=job.label_smoothing)
    report(None)
    watch = Callback(after_epoch=lambda self: report(learn.history[-1].valid_accuracy))
    watch.order = 60
    for fit in job.fits:
        learn.freeze_to(-len(fit.rates))
        learn.model.scale_head(fit.head_keep)
        with learn.no_bar(), learn.no_logging():
            learn.fit_one_cycle(fit.epochs, fit.fastai_rates, pct_start=fit.pct_start, cbs=watch)


if __name__ == "__main__":
    serve(train)
