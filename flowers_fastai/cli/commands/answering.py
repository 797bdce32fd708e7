"""Commands that use a model."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from ..flags import given, setting_flags
from .arguments import DATA, READING, Format, Model, Photos


def predict(
    model: Model,
    photos: Photos,
    top: Annotated[int | None, Option(min=1, help="The most labels to give. Default: 3, or all that apply.")] = None,
    form: Annotated[
        Literal["table", "csv", "wide", "json"], Option("--format", help="wide is CSV with every class.")
    ] = "table",
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Also draw why, for each photo.")] = None,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Also copy each photo to DIR/CLASS, DIR/_unsure or DIR/_unknown.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(
            metavar="P", help="Sort answers below this, such as 0.9, into _unsure. The report shows what each keeps."
        ),
    ] = None,
) -> None:
    """Name what is in photos, and sort them into folders."""
    from ...inference.loading import load
    from ..predict import print_answers

    if top and form == "wide":
        raise typer.BadParameter("--format wide gives every class, so --top cannot apply.")
    if min_confidence is not None and not sort_into:
        raise typer.BadParameter("--min-confidence says which photos go to DIR/_unsure, so it needs --sort-into DIR.")
    classifier, sorter = load(model), None
    if sort_into:
        from ...inference.sorting import Sorter

        sorter = Sorter(sort_into.expanduser(), classifier, min_confidence or 0.0)
    raise typer.Exit(print_answers(classifier, photos, top, form, heatmaps, sorter))


@setting_flags(*READING)
def evaluate(model: Model, data: Annotated[str, Argument(help=DATA)], form: Format = "table", **values: Any) -> None:
    """Score a model on labelled photos: on their test split, else their validation split, else all.

    Photos that its run trained on are left out.
    """
    from ...settings.ini_file import resolve_settings
    from ..evaluate import print_evaluation

    raise typer.Exit(print_evaluation(model, data, resolve_settings(given(values)), form))


@setting_flags("backbone", "weights", "image_size")
def embed(
    photos: Photos,
    out: Annotated[Path, Option(help="A .csv file, or an .npz with the arrays `paths` and `features`.")],
    model: Annotated[str | None, Option(help="Take a run's features, and not a pretrained backbone's.")] = None,
    **values: Any,
) -> None:
    """Write a feature vector for each photo."""
    from ..embed import write_features

    raise typer.Exit(write_features(model, given(values), photos, out))


def view(
    model: Annotated[Path | None, Argument(help="A run folder, an .onnx or a .pkl. Default: the newest run.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535)] = None,
    host: Annotated[str, Option(help="Anyone who can reach this address can use the viewer.")] = "127.0.0.1",
) -> None:
    """Try a model, and look at its training, in the browser."""
    from ...viewer.launch import launch

    launch(model, host, port)
