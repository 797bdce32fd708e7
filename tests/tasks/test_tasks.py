import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from flowers_fastai.tasks.arrays import sigmoid, softmax
from flowers_fastai.tasks.calibration import Calibration
from flowers_fastai.tasks.confusion import Confusion
from flowers_fastai.tasks.one_label import OneLabel
from flowers_fastai.tasks.reliability import calibration_error, reliability
from flowers_fastai.tasks.scores import score
from flowers_fastai.tasks.several_labels import SeveralLabels

TEN = OneLabel("0123456789")


def one_hot(numbers, classes):
    return np.eye(classes, dtype=bool)[list(numbers)]


def features_for(targets, seed=0):
    return 2 + np.random.default_rng(seed).normal(size=(2, len(targets), 16))


def fitted(task, logits, targets):
    return Calibration.fit(task, logits, targets, features_for(targets), features_for(range(200), 1))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=60))
def test_scores_are_scikit_learns(pairs):
    true, predicted = zip(*pairs, strict=True)
    confusion = Confusion("abcde", one_hot(predicted, 5), one_hot(true, 5))
    assert confusion.accuracy == pytest.approx(metrics.accuracy_score(true, predicted))
    assert confusion.mean_class_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, predicted))
    matrix = metrics.confusion_matrix(true, predicted, labels=range(5))
    assert np.array_equal(confusion.matrix, matrix)
    expected = metrics.precision_recall_fscore_support(true, predicted, labels=range(5), average=None, zero_division=0)
    for row, *values in zip(confusion.per_class(), *expected, strict=True):
        assert [row.precision or 0, row.recall or 0, row.f1 or 0, row.images] == pytest.approx(values)
    mistakes = sorted((n for n in matrix[~np.eye(5, dtype=bool)] if n), reverse=True)
    assert [pair.photos for pair in confusion.most_confused()] == mistakes[:10]


def test_the_interval_is_wilsons():
    right = one_hot([0] * 10, 2)
    assert Confusion("ab", right, right).accuracy_interval() == pytest.approx((0.7225, 1), abs=1e-4)


def test_calibration_error_weighs_bins_by_their_size():
    bins = reliability(np.array([0.9, 0.9, 0.9, 0.5]), np.array([True, True, True, False]))
    assert calibration_error(bins) == pytest.approx((3 * 0.1 + 0.5) / 4)


def sample(count, seed, shares=(0.1,) * 10, sharpness=3):
    """Logits that are true for an even mix, and targets drawn with the given shares."""
    random = np.random.default_rng(seed)
    targets = one_hot(np.searchsorted(np.cumsum(shares), (np.arange(count) + 0.5) / count), len(shares))
    return sharpness * (sharpness * targets + random.normal(size=targets.shape)), targets


def test_overconfidence_is_undone():
    logits, targets = sample(4000, 0, sharpness=2)
    assert fitted(TEN, 4 * logits, targets).scale == pytest.approx([1 / 4], rel=0.06)


@pytest.mark.parametrize("balance", [True, False])
def test_on_uneven_classes_each_classs_probability_comes_true(balance):
    shares = (0.7, 0.25, 0.05)
    task, shift = OneLabel("abc", balance, [700, 250, 50]), 0 if balance else np.log(shares)
    (logits, targets), (fresh, truth) = sample(400, 0, shares, 1), sample(20_000, 1, shares, 1)
    calibration = fitted(task, logits + shift, targets)
    probabilities = calibration.probabilities(task, fresh + shift)
    answers = task.decide(probabilities, calibration.thresholds)
    assert probabilities.mean(axis=0) == pytest.approx(shares, abs=0.04)
    for k in (0, 1, 2) if balance else (0, 1):
        assert probabilities[answers[:, k], k].mean() == pytest.approx(truth[answers[:, k], k].mean(), abs=0.06)
    # Each way of answering is best at what it is chosen for.
    even, likeliest = (task.measure(probabilities, task.decide(probabilities, t), truth) for t in (shares, [1]))
    assert even.mean_class_accuracy > likeliest.mean_class_accuracy + 0.05 and likeliest.accuracy > even.accuracy + 0.05
    ours = task.measure(probabilities, answers, truth)
    assert ours[:2] == pytest.approx((even if balance else likeliest)[:2], abs=0.02)


def test_probabilities_follow_validation_where_training_had_another_mix():
    task, (logits, targets) = OneLabel("abc", counts=[1000, 100, 10]), sample(300, 0, (1 / 3,) * 3, 1)
    skewed = logits + np.log(task.counts)
    assert fitted(task, skewed, targets).probabilities(task, skewed).mean(axis=0) == pytest.approx(
        [1 / 3] * 3, abs=0.05
    )


@pytest.mark.parametrize("count", [1, 2, 10])
def test_a_tiny_faultless_validation_set_gives_modest_confidence(count):
    task, logits, features = OneLabel("ab"), np.tile([9.0, -9.0], (count, 1)), np.ones((1, count, 4))
    calibration = Calibration.fit(task, logits, one_hot([0] * count, 2), features, features)
    probabilities, unknown = calibration.apply(task, logits, features)
    assert softmax(logits).max() > 0.9999
    assert 0.55 < probabilities.max() < 1 - 1 / (count + 2)
    assert not unknown.any()


@pytest.mark.parametrize("count", [15, 100, 1000])
def test_known_photos_are_kept_and_unlike_ones_marked_however_confident(count):
    kept, (logits, targets) = [], sample(1000, 101, sharpness=2)
    for seed in range(10):
        valid = sample(count, seed, sharpness=2)
        calibration = Calibration.fit(TEN, *valid, features_for(valid[1], seed), features_for(range(200), 100))
        features = features_for(targets, 101)
        kept.append(1 - calibration.apply(TEN, logits, features)[1].mean())
        assert calibration.apply(TEN, 100 * logits, features - [[[1]], [[2]]])[1].mean() > 0.9
    assert np.mean(kept) > 0.95


def test_several_labels_get_true_probabilities_and_thresholds_that_raise_f1():
    task, random = SeveralLabels("abc"), np.random.default_rng(0)
    true_logits = 1.5 * random.normal(size=(6000, 3)) + [0, -2, -3.5]
    targets, logits = random.random((6000, 3)) < sigmoid(true_logits), true_logits * [3, 1, 0.5] + [1, 0, -1]
    calibration = fitted(task, logits[:1000], targets[:1000])
    probabilities = calibration.probabilities(task, logits[1000:])
    assert np.abs(probabilities - sigmoid(true_logits[1000:])).mean() < 0.03
    ours, halfway = (
        score(task, probabilities, task.decide(probabilities, t), np.zeros(5000, bool), targets[1000:], ["p"] * 5000)
        for t in (calibration.thresholds, [0.5])
    )
    assert ours.f1 > halfway.f1 + 0.03 and ours.calibration_error < 0.02
    assert ours.mean_average_precision == pytest.approx(metrics.average_precision_score(targets[1000:], probabilities))
    assert ours.f1 == pytest.approx(
        metrics.f1_score(targets[1000:], probabilities >= calibration.thresholds, average="macro")
    )
