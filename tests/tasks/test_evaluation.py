import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from flowers_fastai.features import suspect_labels as label_errors
from flowers_fastai.report.findings import overfitting_remark
from flowers_fastai.runs.records import Epoch
from flowers_fastai.tasks.calibration import Calibration, calibration_error, reliability, softmax
from flowers_fastai.tasks.confusion import Confusion


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=60))
def test_scores_are_scikit_learns(pairs):
    true, predicted = zip(*pairs, strict=True)
    confusion = Confusion.of("abcde", true, predicted)
    assert confusion.accuracy == pytest.approx(metrics.accuracy_score(true, predicted))
    assert confusion.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, predicted))
    matrix = metrics.confusion_matrix(true, predicted, labels=range(5))
    assert np.array_equal(confusion.matrix, matrix)
    expected = metrics.precision_recall_fscore_support(true, predicted, labels=range(5), zero_division=0)
    for row, *values in zip(confusion.per_class(), *expected, strict=True):
        assert [row.precision or 0, row.recall or 0, row.f1 or 0, row.images] == pytest.approx(values)
    mistakes = sorted((n for n in matrix[~np.eye(5, dtype=bool)] if n), reverse=True)
    assert [pair.photos for pair in confusion.most_confused()] == mistakes[:10]


def test_the_interval_is_wilsons():
    assert Confusion.of("ab", [0] * 10, [0] * 10).accuracy_interval() == pytest.approx((0.7225, 1), abs=1e-4)


def test_calibration_error_weighs_bins_by_their_size():
    bins = reliability(np.array([0.9, 0.9, 0.9, 0.5]), np.array([True, True, True, False]))
    assert calibration_error(bins) == pytest.approx((3 * 0.1 + 0.5) / 4)


def sample(count, seed):
    random = np.random.default_rng(seed)
    logits = 3 * random.normal(size=(count, 10))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1), 2 + random.normal(size=(2, count, 16))


def test_overconfidence_is_undone():
    logits, labels, features = sample(4000, 0)
    assert Calibration.fit(4 * logits, labels, features, features[:, :9]).temperature == pytest.approx(4, rel=0.06)


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_tiny_faultless_validation_set_gives_modest_confidence(count):
    logits, features = np.tile([9.0, -9.0], (count, 1)), np.ones((1, count, 4))
    calibration = Calibration.fit(logits, np.zeros(count, int), features, features)
    probabilities, unknown = calibration.apply(logits, features)
    assert softmax(logits).max() > 0.9999
    assert 0.55 < probabilities.max() < 1 - 1 / (count + 2)
    assert not unknown.any()


@pytest.mark.parametrize("count", [15, 100, 1000])
def test_known_photos_are_kept_and_unlike_ones_marked_however_confident(count):
    kept = []
    for seed in range(10):
        calibration = Calibration.fit(*sample(count, seed), sample(200, 100)[2])
        logits, _, features = sample(1000, 101)
        kept.append(1 - calibration.apply(logits, features)[1].mean())
        assert calibration.apply(100 * logits, features - [[[1]], [[2]]])[1].mean() > 0.9
    assert np.mean(kept) > 0.95


def test_overfitting_is_remarked_on_only_when_it_shows():
    def epochs(losses):
        return [Epoch(i + 1, 1 / (i + 1), loss, 0, 0, 0) for i, loss in enumerate(losses)]

    assert "epoch 2" in overfitting_remark(epochs([1, 0.5, 0.7, 0.9]))
    assert overfitting_remark(epochs([1, 0.5, 0.7, 0.51])) is None


@pytest.mark.parametrize("voters", [10_000, 200])
def test_flipped_labels_rank_first_also_when_only_a_sample_votes(monkeypatch, voters):
    monkeypatch.setattr(label_errors, "_VOTERS", voters)
    random, true = np.random.default_rng(0), np.repeat([0, 1, 2], [1000, 1000, 30])
    features = (np.eye(3, 16)[true] + random.normal(0, 0.1, (len(true), 16))).astype(np.float16)
    labels, flipped = true.copy(), np.arange(0, 2000, 50)
    labels[flipped] = 1 - true[flipped]
    suspicion, suggested = label_errors.suspect_labels(features, labels)
    assert np.array_equal(np.flatnonzero(suspicion > 0), flipped) and np.array_equal(suggested[flipped], true[flipped])
