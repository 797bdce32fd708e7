from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from flowers_fastai import load
from flowers_fastai.datasets.photo_set import Photo
from flowers_fastai.export import quantising
from flowers_fastai.export.agreement import Original
from flowers_fastai.inference.onnx_classifier import OnnxClassifier
from flowers_fastai.tasks.choosing import make_task
from flowers_fastai.workflow import shrinking


def test_a_run_with_twelve_validation_photos_gets_a_small_file_that_agrees(run_copy, run, photos, flowers):
    result = flowers("export", run_copy, "--int8")
    small, paths = run_copy / "model.int8.onnx", sorted(photos.glob("*/*.jpg"))
    assert "on 72 photos" in result.err and small.stat().st_size < run.folder.onnx.stat().st_size / 3
    same = [a.label == b.label for a, b in zip(load(small).predict(paths), run.predict(paths), strict=True)]
    assert np.mean(same) > 0.95


@pytest.fixture
def wrong_ranges(monkeypatch):
    """Spoils the methods that take their ranges from photos."""

    def grey(self, *_):
        self._batches = iter([np.full((1, 64, 64, 3), 118, np.uint8)])

    monkeypatch.setattr(quantising._Photos, "__init__", grey)


def test_a_method_that_disagrees_gives_way_to_one_that_spares_more(run_copy, flowers, wrong_ranges):
    assert f"With {quantising.WEIGHTS}" in flowers("export", run_copy, "--int8").err


def test_a_model_that_no_method_suits_leaves_no_file(run_copy, flowers, wrong_ranges, monkeypatch):
    monkeypatch.setattr(shrinking, "methods_for", lambda *_, **__: [quantising.CONVOLUTIONS])
    result = flowers("export", run_copy, "--int8")
    assert result.status == 1 and "quantises badly" in result.err
    assert not (run_copy / "model.int8.onnx").exists()


def test_an_answer_in_8_bit_products_does_not_depend_on_the_other_photos(tagger, varied_photos):
    assert quantising.methods_for(tagger, has_photos=True)[0] == quantising.PRODUCTS
    small = OnnxClassifier(quantising.quantise(tagger, quantising.PRODUCTS))
    assert small.predict(varied_photos) == [small.predict(photo) for photo in varied_photos]


def answering(first_class, unknown=()):
    """A classifier of two classes, from the first one's probability for each photo."""

    def stream_scores(photos):
        for photo in photos:
            share = first_class[number := int(photo.path.name)]
            yield photo, SimpleNamespace(probabilities=np.array([share, 1 - share]), unknown=number in unknown)

    return SimpleNamespace(task=make_task(["a", "b"], False), thresholds=[1.0, 1.0], stream_scores=stream_scores)


@pytest.mark.parametrize(
    ("before", "after", "unknown", "fault"),
    [
        ([0.9] * 36, [0.4] + [0.9] * 35, (), None),
        ([0.505] * 40 + [0.9] * 160, [0.495] * 40 + [0.9] * 160, (), None),
        ([0.9] * 200, [0.1] * 10 + [0.9] * 190, (), "expected accuracy"),
        ([0.9] * 200, [0.8] * 200, (), "stated confidence"),
        ([0.9] * 200, [0.9] * 200, range(20), "the share marked unknown"),
    ],
    ids=["one photo of few", "toss-ups", "sure answers", "calibration", "unknown"],
)
def test_only_a_change_beyond_chance_is_a_fault(before, after, unknown, fault):
    photos = [Photo(Path(str(number)), ()) for number in range(len(before))]
    found = Original(answering(before), photos).compare(answering(after, unknown)).fault
    assert (found and found.partition(" changes")[0]) == fault
