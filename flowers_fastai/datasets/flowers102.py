"""Oxford Flowers102 (Nilsback and Zisserman, 2008), in torchvision's layout, with its official splits."""

import socket
import sys
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import getproxies

from ..support.errors import FlowersError
from ..support.wording import counted
from .photo_set import Photo, PhotoSet, Split

FOLDER = "flowers-102"
CLASSES = (files(__package__) / "flowers102.txt").read_text(encoding="utf-8").splitlines()
_SPLIT_KEYS: dict[Split, str] = {"train": "trnid", "valid": "valid", "test": "tstid"}


def is_layout(folder: Path) -> bool:
    """Whether the folder holds the photos and the two .mat files of the official download."""
    return all((folder / name).exists() for name in ("jpg", "imagelabels.mat", "setid.mat"))


def find_flowers102(data_dir: Path) -> PhotoSet:
    """Reads the set under `data_dir`, downloading it first if it is not there."""
    if is_layout(data_dir):
        return read_layout(data_dir)
    if not is_layout(data_dir / FOLDER):
        _download(data_dir)
    return read_layout(data_dir / FOLDER)


def read_layout(folder: Path) -> PhotoSet:
    """Reads a folder for which `is_layout` holds."""
    from scipy.io import loadmat

    folder = folder.absolute()
    try:
        labels = loadmat(folder / "imagelabels.mat")["labels"].ravel()
        ids = loadmat(folder / "setid.mat")
        photos = [
            Photo(folder / "jpg" / f"image_{number:05d}.jpg", (CLASSES[labels[number - 1] - 1],), split)
            for split, key in _SPLIT_KEYS.items()
            for number in ids[key].ravel().tolist()
        ]
    except Exception as error:
        raise FlowersError(f'The .mat files in "{folder}" are damaged ({error}). Delete them and try again.') from None
    if missing := [photo.path for photo in photos if not photo.path.exists()]:
        raise FlowersError(
            f'Flowers102 lacks {counted(len(missing), "photo")}, such as "{missing[0]}". '
            f'Delete "{folder / "jpg"}" to have them unpacked or downloaded again.'
        )
    reading = ["Labels and splits: the official ones of Flowers102, from imagelabels.mat and setid.mat."]
    return PhotoSet("flowers102", photos, CLASSES, reading=reading)


def _download(data_dir: Path) -> None:
    from torchvision.datasets import Flowers102

    patience = socket.getdefaulttimeout()
    socket.setdefaulttimeout(30)  # torchvision would wait for ever on a silent server.
    try:
        with redirect_stdout(sys.stderr):
            Flowers102(data_dir, download=True)
    except Exception as error:
        raise FlowersError(
            f'Flowers102 is not in "{data_dir}" and could not be downloaded: {_cause(error)}. '
            f"Get 102flowers.tgz, imagelabels.mat and setid.mat from {Flowers102._download_url_prefix} "
            f'and put them in "{data_dir / FOLDER}", or point --data-dir at a copy.'
        ) from None
    finally:
        socket.setdefaulttimeout(patience)


def _cause(error: Exception) -> str:
    if isinstance(error, HTTPError):
        cause = f"the server answered {error.code} {error.reason}"
    elif isinstance(error, URLError | TimeoutError | ConnectionError):
        cause = f"the connection failed ({getattr(error, 'reason', error)})"
    elif isinstance(error, RuntimeError) and "corrupted" in str(error):  # torchvision's word for a wrong checksum.
        cause = "what arrived has the wrong checksum, as a cut download or a login page would"
    else:
        return str(error).rstrip(".")
    # The proxy's address is left out, since it may hold a password.
    return f"{cause}; a proxy is set, so check HTTPS_PROXY" if "https" in getproxies() else cause
