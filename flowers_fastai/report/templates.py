"""The HTML that the report and the viewer share."""

from functools import cache
from typing import Any

import jinja2

from ..runs.records import TITLES
from ..support.terminal import duration, percent
from ..support.wording import counted
from ..tasks.measures import METRIC_TITLES
from .findings import aim_of, why_chosen


@cache
def template(name: str) -> jinja2.Template:
    """One of this package's templates. All that it is given is escaped."""
    return _environment().get_template(name)


def parts() -> Any:
    """The macros of parts.html.jinja, as functions that return markup."""
    return template("parts.html.jinja").module


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "duration": duration, "counted": counted, "number": "{:,}".format}
    environment.globals |= {
        "titles": TITLES,
        "metric_titles": METRIC_TITLES,
        "aim_of": aim_of,
        "why_chosen": why_chosen,
    }
    return environment
