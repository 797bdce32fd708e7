"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DATA = "flowers102, demo, or your own folder, archive or table."
READING = ("data_dir", "path_column", "label_column", "label_pattern", "multi_label")
Model = Annotated[str, Argument(help="A run folder, an .onnx or .pkl file, or a timm name.")]
RunPath = Annotated[Path, Argument(help="A run folder.")]
Photos = Annotated[list[Path], Argument(help="Photos, or folders of them.")]
Format = Annotated[Literal["table", "json"], Option("--format")]
MovedData = Annotated[str | None, Option(help="Where the run's photos are now, if they have moved.")]
MovedDataDir = Annotated[Path | None, Option(help="Where Flowers102 is now, if it has moved.")]
