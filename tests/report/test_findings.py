import math

import numpy as np
import pytest

from flowers_fastai.report.charts import loss_curves, search_history
from flowers_fastai.report.findings import kept_epochs, overfitting_remark, worst_classes
from flowers_fastai.report.plot import Axis
from flowers_fastai.report.trust import suggested_cut, trust_verdict
from flowers_fastai.runs.records import Epoch
from flowers_fastai.tasks.choosing import make_task
from flowers_fastai.tasks.scores import Scores, score


def scores_of(*groups, classes="abc", unknown=()):
    """Each group is a number of photos, their label, their answer and its confidence."""
    task, rows = make_task(classes, False), [row for count, *row in groups for _ in range(count)]
    answers, sure = task.targets(row[1] for row in rows), np.array([[row[2]] for row in rows])
    stated = np.where(answers, sure, (1 - sure) / (len(classes) - 1))
    flags, paths = np.isin(range(len(rows)), unknown), [f"{number}.jpg" for number in range(len(rows))]
    return score(task, stated, answers, flags, task.targets(row[0] for row in rows), paths)


def test_overfitting_is_remarked_on_only_when_it_shows():
    def epochs(losses):
        return [Epoch(i + 1, 1 / (i + 1), loss, 0, 0, 0) for i, loss in enumerate(losses)]

    assert "epoch 2" in overfitting_remark(epochs([1, 0.5, 0.7, 0.9]))
    assert overfitting_remark(epochs([1, 0.5, 0.7, 0.51])) is None


def test_the_search_chart_names_what_its_values_are(run):
    search = run.folder.metrics.search
    names = {"mean_class_accuracy": "Validation mean per-class accuracy", None: "Objective"}
    for metric, name in names.items():
        assert search_history(search.model_copy(update={"metric": metric})).y.title == name


def test_one_epoch_has_one_tick_and_a_diverged_one_is_left_out():
    chart = loss_curves({"finetuned": [Epoch(1, 0.5, 0.7, 0, 0, 0), Epoch(2, math.nan, math.inf, 0, 0, 0)]})
    assert chart.x.ticks == {1: "1"} and chart.x.place(1) == 0.5
    assert loss_curves({"finetuned": [Epoch(1, math.nan, math.nan, 0, 0, 0)]}) is None


@pytest.mark.parametrize("values", [(0, 0), (1, 1), (0.991, 0.993), (0.01, 0.01), (-3, -3), (0.2, 1e30)])
def test_an_axis_holds_its_values_under_a_few_distinct_ticks(values):
    axis = Axis.of_values("", values, percent=0 <= max(values) <= 1)
    assert all(-1e-9 <= axis.place(value) <= 1 + 1e-9 for value in values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7


def test_the_kept_epoch_is_the_best_and_by_hand_the_one_that_was_saved(run):
    metrics = run.folder.metrics.model_copy(deep=True)
    metrics.stages["finetuned"].valid_accuracy = 0.7
    logs = {"finetuned": [Epoch(i, 1, 1, accuracy, 0, 0) for i, accuracy in enumerate((0.6, 0.9, 0.7), 1)]}
    assert kept_epochs(metrics, logs)["finetuned"].epoch == 2
    assert kept_epochs(metrics.model_copy(update={"by_hand": True}), logs)["finetuned"].epoch == 3


def test_a_class_that_is_given_too_often_is_among_the_worst_although_none_of_it_is_missed():
    scores = scores_of((2, "a", "a", 0.9), (30, "b", "b", 0.9), (8, "b", "a", 0.9), (5, "c", "c", 0.9))
    assert [row.name for row in worst_classes(scores)] == ["a", "b"]


@pytest.mark.parametrize(
    ("right", "wrong", "verdict"),
    [(900, 100, "Yes."), (750, 250, "too sure"), (995, 5, "modest"), (9, 3, "too small"), (9, 1, "too small")],
)
def test_the_verdict_on_confidence_allows_for_a_small_test(right, wrong, verdict):
    assert verdict in trust_verdict(scores_of((right, "a", "a", 0.9), (wrong, "b", "a", 0.9)))[0]


def test_a_threshold_keeps_the_sure_photos_that_are_not_unknown():
    scores = scores_of((6, "a", "a", 0.92), (2, "b", "a", 0.92), (2, "b", "a", 0.55), unknown=[0, 1])
    cuts = {cut.threshold: (cut.kept, cut.accuracy) for cut in scores.cuts}
    assert (cuts[0], cuts[0.9], cuts[0.95]) == ((8, 0.5), (6, 4 / 6), (0, None))


def test_the_threshold_is_suggested_by_validation_and_never_by_a_test(run):
    valid, test = (scores_of((40, "a", "a", 0.97), (10, "b", "a", sure)) for sure in (0.65, 0.85))
    metrics = run.folder.metrics.model_copy(update={"valid": valid, "test": test})
    assert suggested_cut(metrics).threshold == 0.7
    valid.folds = 5
    assert suggested_cut(metrics) is None


def test_only_cross_validated_answers_are_stored_with_their_scores():
    scores = scores_of((2, "a", "b", 0.9))
    assert len(scores.answers) == 2 and "answers" not in scores.model_dump()
    scores.folds = 5
    assert Scores.model_validate_json(scores.model_dump_json()) == scores
