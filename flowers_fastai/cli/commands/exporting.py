"""The command that hands a model over."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .arguments import MovedData, MovedDataDir, RunPath


def export(
    run: RunPath,
    stage: Annotated[str | None, Option(help="Make this stage, or refit, the run's model, and test it.")] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise, if validation shows that it does no harm.")] = False,
    plain: Annotated[bool, Option("--plain", help="The bare network, without preprocessing or calibration.")] = False,
    portable: Annotated[
        bool, Option("--portable", help="For OpenVINO, OpenCV and other runtimes: all but the resize.")
    ] = False,
    bundle: Annotated[
        Path | None, Option(metavar="DIR", help="Write the model here, with a web page and a Python class that use it.")
    ] = None,
    data: MovedData = None,
    data_dir: MovedDataDir = None,
) -> None:
    """Restore a run's model, write another form of it, hand it over, or roll back to an earlier stage."""
    from ...workflow.exporting import export_run

    bundle = bundle and bundle.expanduser()
    written = export_run(
        run, stage, int8=int8, plain=plain, portable=portable, bundle=bundle, data=data, data_dir=data_dir
    )
    print(*written, sep="\n")
