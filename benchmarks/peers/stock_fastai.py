"""The job in stock fastai, with nothing of this package."""

import torch
from fastai.vision import all as fv
from job import ON_GPU, pretrained_backbone, serve
from torchvision.models import resnet50


def groups(model):
    early = torch.nn.Sequential(model.conv1, model.bn1, model.layer1, model.layer2)
    return [fv.params(part) for part in (early, model.layer3, model.layer4, model.fc)]


def stock_learner(photos, classes, weights, batch_size=32, label_smoothing=0.0):
    dls = fv.DataBlock(
        blocks=(fv.ImageBlock, fv.CategoryBlock(classes, sort=False)),
        get_x=fv.ColReader("path"),
        get_y=fv.ColReader("label"),
        splitter=fv.ColSplitter(),
        item_tfms=fv.RandomResizedCrop(224, min_scale=0.25),
        batch_tfms=[fv.Flip(), fv.Normalize.from_stats(*fv.imagenet_stats)],
    ).dataloaders(photos.assign(is_valid=photos.split == "valid"), bs=batch_size)
    model = resnet50(num_classes=len(classes))
    model.load_state_dict(weights, strict=False)
    loss = fv.CrossEntropyLossFlat(label_smoothing=label_smoothing)
    # Frozen means frozen, as in ours. fastai's default would also train every BatchNorm, and be slower.
    learn = fv.Learner(dls, model, loss, splitter=groups, metrics=fv.accuracy, train_bn=False, cbs=fv.BnFreeze)
    return learn.to_bf16() if ON_GPU else learn


def train(job, report):
    photos = job.photos()
    classes = sorted(set(photos.label))
    learn = stock_learner(photos, classes, pretrained_backbone(), job.batch_size, job.label_smoothing)
    with torch.no_grad():
        learn.model.to(learn.dls.device).eval()(learn.dls.one_batch()[0])  # Warms the kernels.
    report(None)
    watch = fv.Callback(after_epoch=lambda self: report(float(learn.recorder.metrics[0].value)))
    for fit in job.fits:
        learn.freeze_to(-len(fit.rates))
        for weight in learn.model.fc.parameters():
            weight.data *= fit.head_keep
        with learn.no_bar(), learn.no_logging():
            learn.fit_one_cycle(fit.epochs, fit.fastai_rates, pct_start=fit.pct_start, cbs=watch)


if __name__ == "__main__":
    serve(train)
