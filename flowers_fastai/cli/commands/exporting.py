"""The command that hands a model over."""

from typing import Annotated

from typer import Option

from .arguments import MovedData, MovedDataDir, RunPath


def export(
    run: RunPath,
    stage: Annotated[str | None, Option(help="Make this stage, or refit, the run's model, and test it.")] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise, if validation shows that it does no harm.")] = False,
    plain: Annotated[bool, Option("--plain", help="The bare network, without preprocessing or calibration.")] = False,
    data: MovedData = None,
    data_dir: MovedDataDir = None,
) -> None:
    """Restore a run's model, write another form of it, or roll back to an earlier stage."""
    from ...workflow.exporting import export_run

    print(export_run(run, stage, int8, plain, data, data_dir))
