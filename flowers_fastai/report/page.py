"""report.html: one page that needs no other file."""

import base64
import io
import re
from pathlib import PureWindowsPath

import jinja2

from ..runs.folder import RunFolder
from ..runs.records import STAGE_TITLES
from ..support.files import write_file
from ..support.terminal import duration, percent
from .charts import all_charts
from .findings import overfitting_remark, thumbnail, worst_classes

_PATH_SETTINGS = {"data", "data_dir", "exports_dir", "out", "from_run", "weights"}


def write_report(folder: RunFolder) -> None:
    """Writes the charts and the page. The page names files but not their folders, since it is made to be mailed."""
    metrics, logs = folder.metrics(), folder.logs()
    charts = all_charts(metrics, logs)
    for name, png in charts.items():
        write_file(folder.chart(name), png)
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
        titles=STAGE_TITLES,
        charts={name: _data_url("png", png) for name, png in charts.items()},
        remarks={stage: remark for stage, epochs in logs.items() if (remark := overfitting_remark(epochs))},
        worst=worst_classes(scores) if scores else [],
        notes=[re.sub(r'"[^"]*[/\\]([^"/\\]+)"', r'"\1"', note) for note in metrics.data.notes],
        settings={name: _file_name(str(v)) if name in _PATH_SETTINGS and v else v for name, v in folder.settings()},
    )
    write_file(folder.report, page)


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # Knows both separators.


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _photo(path: str) -> str | None:
    if not (small := thumbnail(path, 220)):
        return None
    small.save(content := io.BytesIO(), "JPEG", quality=80)
    return _data_url("jpeg", content.getvalue())
