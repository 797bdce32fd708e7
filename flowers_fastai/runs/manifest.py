"""The proof that a folder is ours, and the record of which files in it are. Nothing else is replaced or deleted."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..support.errors import UsageError
from ..support.files import PARTIAL_FILES, PATIENCE_SECONDS, remove_files, sha256_of, when_free, write_file
from ..support.own_files import MANIFEST, PROGRAM, read_manifest


class Manifest:
    """Files are given by their path below `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / MANIFEST
        stored = read_manifest(folder) or {}
        self.exists, self.sealed = bool(stored), bool(stored.get("sealed"))
        self.checksums: dict[str, str | None] = stored.get("files", {})
        """Each file's SHA-256. None for one that is being written, or that changes all the time."""

    def files(self) -> list[Path]:
        return [self.folder / name for name in self.checksums]

    def checksum(self, file: Path) -> str | None:
        return self.checksums.get(self._name(file))

    def is_intact(self, file: Path) -> bool:
        """Whether the file is there, with the checksum that it was written with."""
        expected = self.checksum(file)
        return file.is_file() and (not expected or sha256_of(file) == expected)

    def check_free(self, files: Iterable[Path]) -> None:
        """Refuses names that someone else's files have."""
        for file in files:
            if self._name(file) not in self.checksums and (file.exists() or file.is_symlink()):
                raise UsageError(f'"{file}" was not written by this run, which needs that name. Move it away.')

    def claim(self, *files: Path) -> None:
        """Records files that are about to be written, so that a kill leaves none unrecorded."""
        self.check_free(files)
        claimed = self.checksums | dict.fromkeys(map(self._name, files))
        if claimed != self.checksums or not self.exists:
            self.save(claimed)

    def write(self, file: Path, content: bytes | str) -> None:
        """Writes a file whole, and records its checksum."""
        content = content.encode() if isinstance(content, str) else content
        self.claim(file)
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(hashlib.sha256, content)  # While the disk is busy.
            write_file(file, content)
        self.save(self.checksums | {self._name(file): digest.result().hexdigest()})

    def remove(self, files: Iterable[Path]) -> None:
        """Deletes those of the files that are ours."""
        if names := self.checksums.keys() & set(map(self._name, files)):
            ours = [self.folder / name for name in names]
            when_free(lambda: remove_files(ours, prune_below=self.folder), PATIENCE_SECONDS)
            self.save({name: value for name, value in self.checksums.items() if name not in names})

    def remove_partial_files(self) -> None:
        """What a killed writer has left."""
        for folder in {self.folder, *(file.parent for file in self.files())}:
            remove_files(list(folder.glob(PARTIAL_FILES)), prune_below=folder)

    def remove_all(self) -> None:
        """Deletes every file of ours, and the manifest last."""
        self.remove_partial_files()
        remove_files([*self.files(), *([self.path] if self.exists else [])], prune_below=self.folder)
        self.checksums, self.exists = {}, False

    def seal(self) -> None:
        """Marks the files as complete, and ready to move to another folder."""
        self.sealed = True
        self.save(self.checksums)

    def take_over(self, other: Manifest, last: Path) -> None:
        """Moves a sealed folder's files here in place of our own, `last` last. After a kill, a second call finishes."""
        self.claim(*(self.folder / name for name in other.checksums))
        for name in sorted(other.checksums, key=lambda name: name == self._name(last)):
            if (source := other.folder / name).exists():
                (target := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                when_free(lambda: source.replace(target), PATIENCE_SECONDS)
        self.remove(self.folder / name for name in self.checksums.keys() - other.checksums)
        self.save(dict(other.checksums))
        other.remove_all()

    def save(self, checksums: dict[str, str | None]) -> None:
        stored = {"program": PROGRAM, "files": checksums, **({"sealed": True} if self.sealed else {})}
        write_file(self.path, json.dumps(stored, indent=1, sort_keys=True))
        self.checksums, self.exists = checksums, True

    def _name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()
