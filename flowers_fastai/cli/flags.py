"""Gives a command a flag for each setting, so that settings are declared once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..settings.fields import SECTIONS, Settings

_KINDS: dict[Any, str] = {int: "N", int | None: "N", float: "X", float | None: "X", Path: "DIR", Path | None: "DIR"}
_FLAGS = {"from_run": "--from"}


def setting_flags[Command: Callable[..., None]](*names: str) -> Callable[[Command], Command]:
    """Adds flags for `names`, or for every setting. They arrive in the command's `**values`, None when not given."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        every = ["preset", *(name for section in SECTIONS for name in section.model_fields if name != "data")]
        command.__signature__ = inspect.Signature([*own, *(_flag(n, grouped=not names) for n in names or every)])  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(name: str, grouped: bool) -> inspect.Parameter:
    field, flag = Settings.model_fields[name], _FLAGS.get(name, f"--{name.replace('_', '-')}")
    is_switch = field.annotation in (bool, bool | None)
    option = typer.Option(
        f"{flag}/--no-{flag[2:]}" if is_switch else flag,
        help=field.description
        if field.default is None
        else f"{field.description} Default: {str(field.default).lower()}.",
        metavar=None if is_switch else _KINDS.get(field.annotation, "TEXT"),
        show_default=False,
        rich_help_panel=next((s.__doc__ for s in SECTIONS if grouped and name in s.model_fields), None),
    )
    # Values stay text here, so that flags and settings.ini are checked by the same code.
    kind: Any = bool | None if is_switch else str | None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user typed."""
    return {name: value for name, value in values.items() if value is not None}
