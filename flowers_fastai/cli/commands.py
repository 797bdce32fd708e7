"""Arguments in, one call out. Each command imports what it needs, so that `--help` is instant."""

import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from .flags import given, setting_flags

app = typer.Typer(
    help="From labelled photos to a tested, calibrated, deployable classifier.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_DATA = "flowers102, demo, or your own folder, archive or table."
_READING = ("data_dir", "path_column", "label_column", "label_pattern", "multi_label")
Model = Annotated[str, Argument(help="A run folder, an .onnx or .pkl file, or a timm name.")]
RunPath = Annotated[Path, Argument(help="A run folder.")]
Photos = Annotated[list[Path], Argument(help="Photos, or folders of them.")]
Format = Annotated[Literal["table", "json"], Option("--format")]
MovedData = Annotated[str | None, Option(help="Where the run's photos are now, if they have moved.")]
MovedDataDir = Annotated[Path | None, Option(help="Where Flowers102 is now, if it has moved.")]
_STORAGE = Option(envvar="FLOWERS_STORAGE", metavar="URL", help="The PostgreSQL database of a shared search.")


@app.command()
@setting_flags()
def train(
    data: Annotated[str | None, Argument(help=f"{_DATA} Default: flowers102.")] = None,
    settings: Annotated[Path | None, Option(help="Read this file in place of ./settings.ini.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run, once the new one has finished.")] = False,
    storage: Annotated[str | None, _STORAGE] = None,
    **values: Any,
) -> None:
    """Train, choose, test and export a classifier. The same command continues an interrupted run."""
    from ..support.clock import command_began

    command_began.set(time.monotonic())  # The imports count toward --minutes.
    from ..pipeline import train_all

    try:
        print(train_all(data, settings=settings, overwrite=overwrite, storage=storage, **given(values)).path)
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command continues the run.", err=True)
        raise


@app.command()
def predict(
    model: Model,
    photos: Photos,
    top: Annotated[int | None, Option(min=1, help="The most labels to give. Default: 3, or all that apply.")] = None,
    form: Annotated[
        Literal["table", "csv", "wide", "json"], Option("--format", help="wide is CSV with every class.")
    ] = "table",
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Also draw why, for each photo.")] = None,
) -> None:
    """Name what is in photos."""
    from ..inference.loading import load
    from .predict import print_answers

    if top and form == "wide":
        raise typer.BadParameter("--format wide gives every class, so --top cannot apply.")
    raise typer.Exit(print_answers(load(model), photos, top, form, heatmaps))


@app.command()
@setting_flags(*_READING)
def evaluate(model: Model, data: Annotated[str, Argument(help=_DATA)], form: Format = "table", **values: Any) -> None:
    """Score a model on labelled photos: on their test split, else their validation split, else all.

    Photos that its run trained on are left out.
    """
    from ..settings.ini_file import resolve_settings
    from .evaluate import print_evaluation

    raise typer.Exit(print_evaluation(model, data, resolve_settings(given(values)), form))


@app.command()
@setting_flags("backbone", "weights", "image_size")
def embed(
    photos: Photos,
    out: Annotated[Path, Option(help="A .csv file, or an .npz with the arrays `paths` and `features`.")],
    model: Annotated[str | None, Option(help="Take a run's features, and not a pretrained backbone's.")] = None,
    **values: Any,
) -> None:
    """Write a feature vector for each photo."""
    from .embed import write_features

    raise typer.Exit(write_features(model, given(values), photos, out))


@app.command()
@setting_flags(*_READING, "group_column", "backbone", "weights", "image_size")
def audit(
    data: Annotated[str, Argument(help=_DATA)],
    form: Format = "table",
    labels: Annotated[bool, Option(help="Look for wrong labels too, which runs a backbone over every photo.")] = True,
    **values: Any,
) -> None:
    """Find unreadable files, duplicates, leaks between splits, tiny classes and likely wrong labels."""
    from ..settings.ini_file import resolve_settings
    from .audit import print_audit

    print_audit(data, resolve_settings(given(values)), labels, form)


@app.command()
@setting_flags("backbone", "preset", "unfreeze_from", "unfreeze_last")
def layers(**values: Any) -> None:
    """List a backbone's layers, their groups, and which of them fine-tuning trains."""
    from ..settings.ini_file import resolve_settings
    from .layers import print_layers

    print_layers(resolve_settings({**given(values), "weights": "random"}))


@app.command()
def export(
    run: RunPath,
    stage: Annotated[str | None, Option(help="Make this stage, or refit, the run's model, and test it.")] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise, if validation shows that it does no harm.")] = False,
    plain: Annotated[bool, Option("--plain", help="The bare network, without preprocessing or calibration.")] = False,
    data: MovedData = None,
    data_dir: MovedDataDir = None,
) -> None:
    """Restore a run's model, write another form of it, or roll back to an earlier stage."""
    from ..workflow.exporting import export_run

    print(export_run(run, stage, int8, plain, data, data_dir))


@app.command()
def search(
    run: RunPath, storage: Annotated[str, _STORAGE], data: MovedData = None, data_dir: MovedDataDir = None
) -> None:
    """Be one more worker for a run's search."""
    from ..workflow.worker import join_search

    join_search(run, storage, data, data_dir)


@app.command()
def view(
    model: Annotated[Path | None, Argument(help="A run folder, an .onnx or a .pkl. Default: the newest run.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535)] = None,
    host: Annotated[str, Option(help="Anyone who can reach this address can use the viewer.")] = "127.0.0.1",
) -> None:
    """Try a model, and look at its training, in the browser."""
    from ..viewer.launch import launch

    launch(model, host, port)


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete them. Runs are not touched.")] = False) -> None:
    """Show or clear the caches."""
    from ..photos.cache import cache_dir, cache_sizes, clear_caches

    if clear:
        clear_caches()
    for kind, size in cache_sizes().items():
        print(f"{size / 1e6:>10,.1f} MB  {cache_dir(kind)}")
