"""report.html, one page that needs no other file; and beside it the test's answers and the charts as pictures."""

import base64
import io
from contextlib import suppress
from pathlib import Path

from ..datasets.leaks import SPLIT_WORDS
from ..runs.folder import RunFolder
from ..runs.logs import read_logs
from ..runs.tables import answers_to_csv
from ..settings.fields import PLACES
from ..support.errors import UsageError
from ..support.parallel import thread_map
from .charts import COLOURS, all_charts
from .findings import class_sizes, kept_epochs, overfitting_remark, search_value, thumbnail, worst_classes
from .places import DataPaths, file_name
from .plot import Chart
from .png import to_png
from .templates import template
from .trust import suggested_cut, trust_verdict


def write_report(folder: RunFolder, licence: str) -> None:
    """The page is made to be mailed, so it names no folder above the data. `licence` is that of the weights."""
    metrics, logs, problems = folder.metrics, *read_logs(folder)
    scores, charts, paths = metrics.test or metrics.valid, all_charts(metrics, logs), DataPaths(folder)
    _write_answers(folder)
    _write_pictures(folder, charts)
    page = template("report.html.jinja").render(
        metrics=metrics,
        scores=scores,
        split="test" if metrics.test else "validation",
        licence=licence,
        charts=charts,
        colours=COLOURS,
        split_words=SPLIT_WORDS,
        class_sizes=class_sizes(metrics),
        within=paths.within,
        answers_file=folder.answers_file.name if folder.manifest.checksum(folder.answers_file) else None,
        thumbnails=list(thread_map(_thumbnail_url, [mistake.path for mistake in scores.mistakes] if scores else [])),
        worst=worst_classes(scores) if scores else [],
        verdict=trust_verdict(scores) if scores else None,
        suggested=suggested_cut(metrics),
        kept=kept_epochs(metrics, logs),
        remarks={stage: remark for stage, epochs in logs.items() if (remark := overfitting_remark(epochs))},
        search_value=search_value(metrics.search) if metrics.search else None,
        notes=[paths.in_sentence(note) for note in metrics.data.notes],
        log_problems=[problem.replace(str(folder.path), folder.path.name) for problem in problems],
        settings={name: file_name(value) if name in PLACES and value else value for name, value in folder.settings()},
    )
    folder.manifest.write(folder.report, page)


def _write_answers(folder: RunFolder) -> None:
    """Scores that were read back from metrics.json have no answers, and the table that was written for them stays."""
    if not (test := folder.metrics.test):
        folder.manifest.remove([folder.answers_file])
    elif test.answers:
        _write_unless_taken(folder, folder.answers_file, answers_to_csv(test.answers))


def _write_pictures(folder: RunFolder, charts: dict[str, Chart]) -> None:
    files, caption = [folder.chart(name) for name in charts], folder.metrics.data.name
    folder.manifest.remove(old for old in folder.manifest.files() if old.parent == files[0].parent and old not in files)
    for file, png in zip(files, thread_map(lambda chart: to_png(chart, caption), charts.values()), strict=True):
        _write_unless_taken(folder, file, png)


def _write_unless_taken(folder: RunFolder, file: Path, content: bytes | str) -> None:
    with suppress(UsageError):  # A user's file has that name, which must not cost them the run.
        folder.manifest.write(file, content)


def _thumbnail_url(path: str) -> str | None:
    if not (small := thumbnail(path, 220)):
        return None
    small.save(content := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
