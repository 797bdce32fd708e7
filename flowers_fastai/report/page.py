"""report.html: one page that needs no other file."""

import base64
import io
import re
from contextlib import suppress
from pathlib import PureWindowsPath

import jinja2

from ..runs.folder import RunFolder
from ..runs.logs import read_logs
from ..runs.records import TITLES
from ..settings.fields import PLACES
from ..support.errors import UsageError
from ..support.terminal import duration, percent
from .charts import all_charts
from .findings import aim_of, overfitting_remark, search_value, thumbnail, worst_classes


def write_report(folder: RunFolder, licence: str) -> None:
    """Writes the charts and the page. The page names files but not their folders, since it is made to be mailed.

    `licence` is that of the backbone's weights.
    """
    metrics, logs, problems = folder.metrics, *read_logs(folder)
    charts = all_charts(metrics, logs)
    for name, png in charts.items():
        with suppress(UsageError):  # A user's file has that name. The page holds the chart anyway.
            folder.manifest.write(folder.chart(name), png)
    scores = metrics.test or metrics.valid
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "duration": duration, "file_name": _file_name, "photo": _photo}
    page = environment.get_template("report.html.jinja").render(
        metrics=metrics,
        scores=scores,
        split="test" if metrics.test else "validation",
        aim=aim_of(metrics),
        search_value=search_value(metrics.search) if metrics.search else None,
        licence=licence,
        titles=TITLES,
        charts={name: _data_url("png", png) for name, png in charts.items()},
        remarks={stage: remark for stage, epochs in logs.items() if (remark := overfitting_remark(epochs))},
        worst=worst_classes(scores) if scores else [],
        notes=[re.sub(r'"[^"]*[/\\]([^"/\\]+)"', r'"\1"', note) for note in (*metrics.data.notes, *problems)],
        settings={name: _file_name(str(v)) if name in PLACES and v else v for name, v in folder.settings()},
    )
    folder.manifest.write(folder.report, page)


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # Knows both separators.


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _photo(path: str) -> str | None:
    if not (small := thumbnail(path, 220)):
        return None
    small.save(content := io.BytesIO(), "JPEG", quality=80)
    return _data_url("jpeg", content.getvalue())
