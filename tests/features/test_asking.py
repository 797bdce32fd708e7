import numpy as np

from flowers_fastai.features.asking import doubtful, typical
from flowers_fastai.features.ridge import ridge_inputs
from flowers_fastai.tasks.choosing import make_task

TRUE = np.repeat(np.arange(4), [300, 300, 300, 10])
INPUTS = ridge_inputs((np.eye(4, 16)[TRUE] + np.random.default_rng(0).normal(0, 0.03, (910, 16))).astype(np.float32))


def test_the_first_page_has_a_photo_of_each_cluster_however_small():
    assert sorted(TRUE[typical(INPUTS, 4, np.random.default_rng(0))]) == [0, 1, 2, 3]


def test_copies_of_one_photo_still_fill_a_page():
    assert len(set(typical(INPUTS[[0] * 9], 4, np.random.default_rng(0)))) == 4


def test_a_later_page_finds_the_class_that_has_no_name_yet():
    answered, task = INPUTS[[0, 300, 600]], make_task("abc", multi_label=False)
    assert TRUE[doubtful(task, answered, np.eye(3, dtype=bool), INPUTS, 2, np.random.default_rng(0))].tolist() == [3, 3]
