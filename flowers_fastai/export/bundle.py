"""The hand-over: a model in a folder of its own, with a web page and a Python class that need nothing of ours."""

import re
import shlex
from importlib import metadata, resources
from pathlib import Path

from ..runs.manifest import Manifest
from ..support.errors import UsageError
from ..support.own_files import PROGRAM
from ..support.terminal import say
from . import bundled
from .facts import classes_json
from .inlining import as_one_file

_MODEL_FILES = ("model.onnx", "classes.json")
_CODE_FILES = ("index.html", "classifier.js", "classifier.py", "requirements.txt")
_REQUIRED = re.compile(r"(numpy|onnxruntime|pillow)>=")


def check_bundle_folder(folder: Path) -> None:
    """Refuses a folder where the bundle would replace anything but an earlier bundle's files, as they were written."""
    way_out = "Move it away, or give --bundle another folder."
    if not_folder := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise UsageError(f'"{not_folder}" is a file, so it cannot hold a bundle. {way_out}')
    manifest = Manifest(folder)
    if manifest.checksums.keys() - {*_MODEL_FILES, *_CODE_FILES}:
        raise UsageError(f'"{folder}" holds a run. Give --bundle a folder of its own, such as "{folder / "bundle"}".')
    ours = [*manifest.files(), manifest.path] if manifest.exists else []
    for file in (folder / name for name in (*_MODEL_FILES, *_CODE_FILES, manifest.path.name)):
        if file not in ours and (file.exists() or file.is_symlink()):
            raise UsageError(f'"{file}" is not part of an earlier bundle, and is not replaced. {way_out}')
        if file.name in _MODEL_FILES and _is_edited(manifest, file):
            raise UsageError(f'"{file}" has been changed since it was written, and is not replaced. {way_out}')


def write_bundle(folder: Path, model: bytes) -> None:
    """Writes a bundle, or brings one up to date. Code that the user has edited is kept: it works with any model."""
    check_bundle_folder(folder)
    manifest, assets = Manifest(folder), resources.files(bundled)
    contents: dict[str, bytes | str] = {
        "model.onnx": model,
        "classes.json": classes_json(model),
        "index.html": (assets / "index.html").read_bytes(),
        "classifier.js": (assets / "classifier.js").read_bytes(),
        "classifier.py": as_one_file(f"{bundled.__name__}.classifier"),
        "requirements.txt": _requirements(),
    }
    manifest.remove_partial_files()
    for name, content in contents.items():
        if _is_edited(manifest, folder / name):
            say(f'"{folder / name}" has been edited, and is left as it is. Delete it to get a new one.')
        else:
            manifest.write(folder / name, content)
    say(f"To try the page: python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}")
    say(f"To try the class: python {shlex.quote(str(folder / 'classifier.py'))} PHOTO")


def _is_edited(manifest: Manifest, file: Path) -> bool:
    return file.exists() and not manifest.is_intact(file)


def _requirements() -> str:
    """At the versions that the package itself needs, since the code is the same."""
    lines = [line for line in metadata.requires(PROGRAM) or () if _REQUIRED.match(line)]
    return "\n".join([*lines, "# For HEIC photos, add pillow-heif. Its wheels are under the GPL.", ""])
