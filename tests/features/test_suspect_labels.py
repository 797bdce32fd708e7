import numpy as np
import pytest

from flowers_fastai.features import suspect_labels as module


@pytest.mark.parametrize("voters", [10_000, 200])
def test_flipped_labels_rank_first_also_when_only_a_sample_votes(monkeypatch, voters):
    monkeypatch.setattr(module, "_VOTERS", voters)
    random, true = np.random.default_rng(0), np.repeat([0, 1, 2], [1000, 1000, 30])
    features = (np.eye(3, 16)[true] + random.normal(0, 0.1, (len(true), 16))).astype(np.float16)
    labels, flipped = true.copy(), np.arange(0, 2000, 50)
    labels[flipped] = 1 - true[flipped]
    suspicion, suggested = module.suspect_labels(features, np.eye(3, dtype=bool)[labels])
    assert np.array_equal(np.flatnonzero(suspicion > 0), flipped) and np.array_equal(suggested[flipped], true[flipped])


def test_a_missing_and_a_stray_label_rank_first_among_several():
    random = np.random.default_rng(0)
    true = random.random((600, 3)) < 0.4
    features, targets = true @ np.eye(3, 16) + random.normal(0, 0.1, (600, 16)), true.copy()
    targets[[7, 300], [2, 0]] ^= True
    suspicion, suggested = module.suspect_tags(features, targets)
    assert np.flatnonzero(suspicion > 0).tolist() == [7, 300] and suggested[[7, 300]].tolist() == [2, 0]
