"""Commands about photos and their labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..flags import given, setting_flags
from .arguments import DATA, READING, Format


@setting_flags(*READING, "group_column", "backbone", "weights", "image_size")
def label(
    folder: Annotated[str, Argument(help="A folder of photos. Or labelled data, whose labels are to be reviewed.")],
    labels: Annotated[Path, Option(metavar="FILE", help="The table that takes the answers.")] = Path("labels.csv"),
    port: Annotated[int | None, Option(min=1, max=65535)] = None,
    host: Annotated[str, Option(help="Anyone who can reach it can see the photos and label them.")] = "127.0.0.1",
    **values: Any,
) -> None:
    """Label photos in the browser, starting with those that teach most; or review labels and duplicates."""
    from ...settings.ini_file import resolve_settings
    from ...viewer.launch import launch_labelling

    launch_labelling(folder, labels, resolve_settings(given(values)), host, port)


@setting_flags(*READING, "group_column", "backbone", "weights", "image_size")
def audit(
    data: Annotated[str, Argument(help=DATA)],
    form: Format = "table",
    labels: Annotated[bool, Option(help="Look for wrong labels too, which runs a backbone over every photo.")] = True,
    **values: Any,
) -> None:
    """Find unreadable files, duplicates, leaks between splits, tiny classes and likely wrong labels."""
    from ...settings.ini_file import resolve_settings
    from ..audit import print_audit

    print_audit(data, resolve_settings(given(values)), labels, form)


def cache(clear: Annotated[bool, Option("--clear", help="Delete them. Runs are not touched.")] = False) -> None:
    """Show or clear the caches."""
    from ...photos.cache import cache_dir, cache_sizes, clear_caches

    if clear:
        clear_caches()
    for kind, size in cache_sizes().items():
        print(f"{size / 1e6:>10,.1f} MB  {cache_dir(kind)}")
