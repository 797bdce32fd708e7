from flowers_fastai.report.charts import search_history
from flowers_fastai.report.findings import overfitting_remark
from flowers_fastai.runs.records import Epoch


def test_overfitting_is_remarked_on_only_when_it_shows():
    def epochs(losses):
        return [Epoch(i + 1, 1 / (i + 1), loss, 0, 0, 0) for i, loss in enumerate(losses)]

    assert "epoch 2" in overfitting_remark(epochs([1, 0.5, 0.7, 0.9]))
    assert overfitting_remark(epochs([1, 0.5, 0.7, 0.51])) is None


def test_the_search_chart_names_what_its_values_are(run):
    search = run.folder.metrics.search
    names = {"mean_class_accuracy": "Validation mean per-class accuracy", None: "Objective"}
    for metric, name in names.items():
        assert search_history(search.model_copy(update={"metric": metric})).axes[0].get_ylabel() == name
