"""Keeps one system's paths out of a pickle: Windows cannot open a PosixPath."""

from collections.abc import Callable
from typing import Any

from ..settings.fields import LOCAL, Settings, make_settings


class Rebuilt:
    """Is unpickled as `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.function, self.arguments


def portable_settings(settings: Settings) -> Any:
    return Rebuilt(make_settings, settings.model_dump(mode="json", exclude=LOCAL - {"accelerate"}))
