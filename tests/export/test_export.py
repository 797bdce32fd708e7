import json
import random
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from fastai.vision import all as fv
from helpers import ROOT, SMALL, SPECIES, noise
from PIL import Image

from flowers_fastai import (
    Augmentation,
    ConfusionStats,
    ExportOnnx,
    FixedView,
    FlowersError,
    Preprocessing,
    RandomView,
    fast_dls,
    load,
    transfer_learner,
)
from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.export import graph, writer
from flowers_fastai.photos.decoding import open_photo


def block(item_tfms=None, batch_tfms=None):
    return fv.DataBlock(
        (fv.ImageBlock, fv.CategoryBlock),
        get_items=fv.get_image_files,
        get_y=fv.parent_label,
        splitter=fv.RandomSplitter(seed=0),
        item_tfms=item_tfms or fv.Resize(48),
        batch_tfms=batch_tfms,
    )


def stock_learner(photos, **transforms):
    dls = block(**transforms).dataloaders(photos, bs=8, num_workers=0, path=".")
    return fv.Learner(dls, timm.create_model("test_resnet", num_classes=3))


@pytest.mark.parametrize(
    ("mode", "resize", "padding"),
    [
        *((mode, resize, "reflect") for mode in ("crop", "squish", "border") for resize in (74, 75, 77)),
        *((mode, 64, "reflect") for mode in ("whole", "trim")),
        *(("pad", 64, padding) for padding in ("reflect", "edge", "constant")),
    ],
)
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_graph_prepares_any_photo_as_pillow_does(mode, resize, padding, interpolation):
    how = Preprocessing(64, resize, mode, interpolation, (0.2, 0.4, 0.6), (1 / 255,) * 3, padding)
    steps, value = graph._preprocess(how), onnx.helper.make_tensor_value_info
    body = onnx.helper.make_graph(
        steps.nodes, "g", [value("image", 2, ["N", "H", "W", 3])], [value("pixels", 1, None)], steps.constants
    )
    model = onnx.helper.make_model(body, opset_imports=[onnx.helper.make_opsetid("", graph.OPSET)], ir_version=10)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def through_graph(pixels):
        return session.run(None, {"image": pixels[None]})[0][0].transpose(1, 2, 0) + 255 * np.array(how.mean)

    for size in [(500, 667), (753, 500), (333, 333), (31, 50), (resize, 111), (900, 40)]:
        photo = open_photo(noise("n.png", size=(60, 60))).resize(size)
        assert np.abs(through_graph(np.asarray(photo)) - how.crop(photo)).max() <= 2.001, size
        assert np.abs(through_graph(how.square(photo)) - how.crop(photo)).max() < 1e-3


def test_the_file_is_whole_and_has_the_documented_interface(run):
    session = onnxruntime.InferenceSession(run.folder.onnx.read_bytes())
    assert [(i.name, i.type, i.shape) for i in session.get_inputs()] == [("image", "tensor(uint8)", ["N", "H", "W", 3])]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(SPECIES)
    probabilities, unknown = session.run(None, {"image": np.zeros((5, 90, 33, 3), np.uint8)})
    assert probabilities.sum(axis=1) == pytest.approx(np.ones(5), abs=1e-5) and unknown.shape == (5,)
    assert sys.prefix.encode() not in run.folder.onnx.read_bytes()


def test_the_onnx_file_and_the_pickle_answer_alike(run, photos):
    paths = [*sorted(photos.glob("*/1*.jpg")), noise("static.png")]
    pickled = load(run.folder.learner(run.metrics["chosen"])).predict(paths)
    for ours, theirs in zip(run.predict(paths), pickled, strict=True):
        assert (ours.label, ours.unknown) == (theirs.label, theirs.unknown)
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)


def test_the_documented_snippet_gives_our_answer_without_torch(run):
    venv.create("bare")
    packages = next(Path("bare").glob("lib/*/site-packages"))
    for name in ("onnxruntime", "numpy", "numpy.libs", "PIL", "pillow.libs"):
        (packages / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    exif = Image.Exif()
    exif[0x0112] = 6
    draw_flower(SPECIES["tulip"], "large").resize((3000, 4000)).rotate(90, expand=True).save("photo.jpg", exif=exif)
    Path("model.onnx").symlink_to(run.folder.onnx)
    snippet = re.search(r"```python\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)[1]
    code = f"import importlib.util\nassert not importlib.util.find_spec('torch')\n{snippet}"
    label, probability, unknown = subprocess.check_output(["bare/bin/python", "-I", "-c", code], text=True).split()
    ours = run.predict("photo.jpg")
    assert (label, unknown) == (ours.label, str(ours.unknown))
    assert float(probability) == pytest.approx(ours.probabilities[0], abs=0.02)


@pytest.mark.parametrize(
    "transforms",
    [
        {"batch_tfms": [*fv.aug_transforms(), fv.Normalize.from_stats(*fv.imagenet_stats)]},
        {"item_tfms": fv.RandomResizedCrop(48)},
        {"item_tfms": fv.Resize(99), "batch_tfms": fv.aug_transforms(size=48, min_scale=0.75)},
        {"item_tfms": fv.Resize(48, "pad"), "batch_tfms": fv.aug_transforms(size=40)},
    ],
)
def test_anyones_learner_is_exported_after_a_fit_and_only_then(photos, transforms):
    learn = stock_learner(photos, **transforms).add_cb(ExportOnnx("m.onnx"))
    learn.lr_find(num_it=6, suggest_funcs=None, show_plot=False)
    learn.get_preds()
    assert not Path("m.onnx").exists()
    learn.fit(2, 1e-2)
    assert len(learn.recorder.values) == 2
    learn.export("m.pkl")
    expected = [learn.dls.vocab[i] for i in learn.get_preds()[0].argmax(dim=1)]
    for file in ("m.onnx", "m.pkl"):
        assert [answer.label for answer in load(file).predict(list(learn.dls.valid_ds.items))] == expected


def test_the_callbacks_work_on_fastais_own_vision_learner(photos):
    dls = block().dataloaders(photos, bs=8, num_workers=0, path=".")
    learn, stats = fv.vision_learner(dls, "test_resnet", pretrained=False, metrics=fv.accuracy), ConfusionStats()
    learn.fit(2, 1e-2, cbs=[ExportOnnx("m.onnx"), stats])
    assert stats.confusion.accuracy == pytest.approx(learn.recorder.values[-1][-1])
    answers = load("m.onnx").predict(list(dls.valid_ds.items))
    assert [answer.label for answer in answers] == [dls.vocab[i] for i in stats.confusion.answers.argmax(axis=1)]


def test_transfer_learner_takes_stock_loaders_through_fine_tune(photos):
    learn = transfer_learner(block().dataloaders(photos, bs=8, num_workers=0, path="."), SMALL["backbone"])
    learn.fine_tune(2, 1e-2, freeze_epochs=2)
    assert learn.parameter_counts()["frozen"] == 0 and "Total params" in learn.summary()


def sepia(photo: fv.TensorImage):
    return photo * 0.9


@pytest.mark.parametrize(
    ("transforms", "name"),
    [
        ({"batch_tfms": fv.Transform(sepia, order=50)}, "sepia"),
        ({"item_tfms": fv.Resize((48, 40))}, "Resize.*size"),
        ({"batch_tfms": fv.aug_transforms(size=(32, 40))}, "Flip"),
    ],
)
def test_preprocessing_that_cannot_be_embedded_is_refused_by_name_before_training(photos, transforms, name):
    learn = stock_learner(photos, **transforms)
    with pytest.raises(FlowersError, match=name):
        learn.fit(1, cbs=ExportOnnx())
    assert learn.train_iter == 0


def test_an_export_that_answers_otherwise_is_not_kept(photos, run, monkeypatch):
    def spoil(model, preprocessing, *rest):
        graph.wrap(model, Preprocessing(48, 48, "trim", std=(0.01,) * 3), *rest)

    monkeypatch.setattr(writer, "wrap", spoil)
    Path("m.onnx").write_bytes(earlier := run.folder.onnx.read_bytes())
    with pytest.raises(FlowersError, match="not kept"):
        stock_learner(photos).fit(2, 1e-2, cbs=ExportOnnx("m.onnx"))
    assert Path("m.onnx").read_bytes() == earlier


def test_a_file_that_is_no_export_of_ours_is_not_replaced(photos):
    Path("m.onnx").write_text("someone else's")
    with pytest.raises(FlowersError, match="not replaced"):
        stock_learner(photos).fit(1, cbs=ExportOnnx("m.onnx"))
    assert Path("m.onnx").read_text() == "someone else's"


@pytest.mark.parametrize(
    ("resize", "zoom"),
    [(fv.RandomResizedCrop(24), None), (fv.Resize(100), None), (None, 6)],
    ids=["crop", "resize", "ours"],
)
def test_training_crops_from_the_store_are_as_sharp_as_from_the_photo(resize, zoom):
    for number in range(8):
        noise(f"d/{number % 2}/{number}.png", number, size=(90, 90))
    frame = Preprocessing(24, 24)
    own = block(resize or [RandomView(frame, Augmentation(zoom=zoom)), FixedView(frame)])
    fast = fast_dls(own, "d", bs=6, device="cpu").train
    plain = own.dataloaders("d", bs=6, num_workers=0, device="cpu").train
    for seed in range(5):
        random.seed(seed)
        ours = fast.batch_of(range(6))[0]
        random.seed(seed)
        theirs = plain.after_batch(plain.do_batch([plain.do_item(i) for i in range(6)]))[0]
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize(
    "resize", [fv.Resize(48), fv.Resize(48, "squish"), fv.RandomResizedCrop(48), fv.Resize(48, "pad")]
)
def test_fast_dls_gives_a_users_datablock_the_same_batches_and_the_cache(photos, resize):
    own = block(resize, fv.aug_transforms())
    fast, plain = fast_dls(own, photos, bs=8), own.dataloaders(photos, bs=8, num_workers=0)
    for ours, theirs in zip(fast.valid.one_batch(), plain.valid.one_batch(), strict=True):
        assert torch.equal(ours, theirs)
    learn = transfer_learner(fast, SMALL["backbone"], views=1)
    learn.fit(1)
    # Training and validation, each before layer4 and before the head.
    assert len(learn.prefix_cache.tables) == 4
    assert {key.view for key in learn.prefix_cache.tables} == {0, None}
    assert learn.dls.valid.one_batch()[0].min() < -1


def test_the_plain_export_is_the_network_alone(run_copy, run, photos, flowers):
    assert flowers("export", run_copy, "--plain").status == 0
    plain = onnx.load(run_copy / "model.plain.onnx")
    assert not {"Resize", "Softmax"} & {node.op_type for node in plain.graph.node}
    how, photo = run.classifier.preprocessing, photos / "tulip/3.jpg"
    pixels = ((how.crop(photo) / 255 - how.mean) / how.std).astype(np.float32).transpose(2, 0, 1)[None]
    (logits,) = onnxruntime.InferenceSession(plain.SerializeToString()).run(None, {"pixels": pixels})
    assert [run.classes[i] for i in np.argsort(-logits[0])] == run.predict(photo).labels
