import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from flowers_fastai.features.cross_validation import cross_validate
from flowers_fastai.features.heads import best_head, solve_head
from flowers_fastai.tasks.one_label import OneLabel
from flowers_fastai.tasks.several_labels import SeveralLabels


def clusters(count, spread, seed=0, classes=3, width=20):
    targets = np.eye(classes, dtype=bool)[np.arange(count) % classes]
    noise = np.random.default_rng(seed).normal(0, spread, (count, width))
    return np.float32(5 + targets @ np.eye(classes, width) + noise), targets


def test_a_head_is_scikit_learns_logistic_regression():
    (features, targets), task = clusters(300, 0.7), OneLabel("abc")
    scaled = features - features.mean(axis=0)
    scaled /= np.sqrt((scaled**2).sum(axis=1).mean())
    theirs = LogisticRegression(alpha=0.1).fit(scaled, targets.argmax(axis=1)).predict_proba(scaled)
    assert task.activate(solve_head(task, features, targets, 0.1).logits(features)) == pytest.approx(theirs, abs=0.02)


def test_validation_chooses_a_strong_penalty_for_noise_and_a_weak_one_for_a_faint_signal():
    task = OneLabel("abc")
    noisy = best_head(task, clusters(90, 0.8, width=80), clusters(900, 0.8, 1, width=80))
    (training, valid) = (
        (features * [*[0.02] * 3, *[1] * 17], targets)
        for features, targets in (clusters(900, 0.3), clusters(900, 0.3, 1))
    )
    assert noisy.penalty >= 0.1 and best_head(task, training, valid).penalty <= 0.01


@pytest.mark.parametrize("task", [OneLabel("abc", counts=[20] * 3), SeveralLabels("abc", counts=[20] * 3)])
def test_cross_validation_finds_the_telling_features_and_tests_each_photo(task):
    (telling, targets), folds = clusters(60, 0.15), np.arange(60) // 3 % 5
    found = cross_validate(task, [clusters(60, 99)[0], telling], targets, folds)
    assert found.candidate == 1 and (found.answers == targets).all(axis=1).mean() > 0.9
    assert (found.logits.argmax(axis=1) == targets.argmax(axis=1)).mean() > 0.9


def test_choosing_among_many_kinds_of_noise_does_not_flatter_the_test():
    task, folds, nested, chosen = OneLabel("ab", counts=[15, 15]), np.arange(30) // 2 % 5, [], []
    for seed in range(6):
        candidates, targets = [clusters(30, 999, 100 * seed + i, 2, 3)[0] for i in range(8)], clusters(30, 1, 0, 2)[1]
        found = cross_validate(task, candidates, targets, folds)
        nested.append(targets[found.answers].mean())
        chosen.append(targets[task.decide(found.logits)].mean())
    assert np.mean(nested) < 0.57 and np.mean(chosen) > np.mean(nested) + 0.05
