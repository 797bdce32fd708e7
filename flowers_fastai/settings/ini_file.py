"""Reading and writing settings.ini."""

import configparser
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..support.errors import UsageError
from .checking import make_settings
from .fields import PLACES, SECTIONS, Settings

SECTION = "flowers_fastai"
_QUOTED = re.compile(r"""(["'“‘])(.*?)(?:\1|[”’])(\s*[#;].*)?""")
_COMMENT = re.compile(r"(^|\s+)[#;].*")


def resolve_settings(explicit: Mapping[str, Any], file: str | Path | None = None) -> Settings:
    """Later wins: the defaults, the preset, the settings file, `explicit`."""
    path = Path(file or "settings.ini")
    written = read_values(path, required=file is not None) if file or path.is_file() else {}
    return make_settings({**written, **explicit})


def read_values(path: Path, *, required: bool = True) -> dict[str, str]:
    """The checked values in a file. Other tools use the name settings.ini too, so the section may be optional."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        # An indented line would continue the one above, and uncommenting often leaves a space.
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        parser.read_file(lines, source=str(path))
    except FileNotFoundError:
        raise UsageError(f'There is no settings file "{path}".') from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except configparser.MissingSectionHeaderError as error:
        raise UsageError(f"{path}, line {error.lineno}: settings go under a line [{SECTION}].") from None
    except configparser.Error as error:
        raise UsageError(" ".join(str(error).split())) from None
    ours = [name for name in parser.sections() if _key(name) == SECTION]
    stray = [s for s in parser.sections() if s not in ours and set(map(_key, parser[s])) & set(Settings.model_fields)]
    if stray or (required and not ours):
        found = f", not [{stray[0]}]" if stray else ""
        raise UsageError(f"{path}: settings go under a line [{SECTION}]{found}.")
    values = {_key(key): _value(path, _key(key), text) for name in ours for key, text in parser[name].items()}
    values = {name: value for name, value in values.items() if value}
    make_settings(values, origin=f"{path}: ")
    return values


def _key(text: str) -> str:
    return re.sub(r"[-\s]", "_", text.strip().lower())


def _value(path: Path, name: str, text: str) -> str:
    if quoted := _QUOTED.fullmatch(text):
        return quoted[2]
    if name in PLACES and _COMMENT.search(text):
        raise UsageError(f"{path}: in `{name} = {text}`, the end may be a comment. Put the path in quotes.")
    return _COMMENT.sub("", text)


def render(settings: Settings, only: set[str] | None = None) -> str:
    """Every setting under its help. With `only`, the others are commented out."""
    lines = [f"[{SECTION}]"]
    for title, names in [("", ["preset"]), *((s.__doc__, list(s.model_fields)) for s in SECTIONS)]:
        lines += ["", f"## {title}"] if title else []
        for name in names:
            prefix = "" if only is None or name in only else "# "
            line = f"{prefix}{name} = {_text(name, getattr(settings, name))}"
            lines += ["", f"# {Settings.model_fields[name].description}", line.rstrip()]
    return "\n".join(lines) + "\n"


def _text(name: str, value: object) -> str:
    if value is None:
        return "auto" if Settings.model_fields[name].annotation in (int | None, float | None) else ""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _COMMENT.search(text) or _QUOTED.fullmatch(text) or text != text.strip():
        return f"'{text}'" if '"' in text else f'"{text}"'
    return text
