import numpy as np

from flowers_fastai.features.ridge import left_out_scores, ridge_inputs, solve_ridge
from flowers_fastai.features.suspect_labels import LIKELY_WRONG, suspect_labels
from flowers_fastai.tasks.choosing import make_task


def listed(features, targets, multi_label=False):
    task = make_task(range(targets.shape[1]), multi_label)
    chances, suggested = suspect_labels(task, ridge_inputs(features.astype(np.float32)), targets)
    return np.flatnonzero(chances >= LIKELY_WRONG), suggested


def test_left_out_scores_are_those_of_a_regression_without_the_photo():
    random = np.random.default_rng(0)
    inputs, targets, weights = ridge_inputs(random.random((30, 8))), random.random((30, 3)) < 0.4, random.random(30)
    without_first = inputs[0] @ solve_ridge(inputs[1:], targets[1:], weights[1:], 0.5)
    assert np.allclose(left_out_scores(inputs, targets, weights, 0.5)[0], without_first, atol=1e-4)


def test_flipped_labels_are_listed_and_photos_of_a_rare_class_are_not():
    random, true = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [3000, 3000, 30, 1])
    features = np.eye(4, 16)[true] + random.normal(0, 0.1, (len(true), 16))
    labels, flipped = true.copy(), np.arange(0, 6000, 50)
    labels[flipped] = 1 - true[flipped]
    found, suggested = listed(features, np.eye(4, dtype=bool)[labels])
    assert np.array_equal(found, flipped) and np.array_equal(suggested[flipped].argmax(axis=1), true[flipped])


def test_classes_that_are_hard_to_tell_apart_do_not_fill_the_list():
    random, true = np.random.default_rng(0), np.arange(600) % 4
    features = np.eye(4, 16)[true] + random.normal(0, 0.5, (600, 16))
    assert (features[:, :4].argmax(axis=1) != true).sum() > 80
    assert len(listed(features, np.eye(4, dtype=bool)[true])[0]) < 6


def test_a_missing_and_a_stray_label_are_listed_among_several():
    random = np.random.default_rng(0)
    true = random.random((600, 3)) < 0.4
    features, targets = true @ np.eye(3, 16) + random.normal(0, 0.1, (600, 16)), true.copy()
    targets[[7, 300], [2, 0]] ^= True
    found, suggested = listed(features, targets, multi_label=True)
    assert found.tolist() == [7, 300] and np.array_equal(suggested[found], true[found])
