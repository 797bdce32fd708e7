"""Times the matching of a table's ids, which have no suffix, to photos.

    python benchmarks/large_table.py 10000 100000

The files are empty, since finding a photo does not open it.
"""

import hashlib
import sys
import tempfile
import time
from pathlib import Path

from flowers_fastai.datasets.sources import find_photos
from flowers_fastai.settings.fields import DataSettings


def lay_out(folder: Path, count: int) -> None:
    """Writes `count` photos into one folder, and beside it a table that names them by their stems."""
    ids = [hashlib.sha256(str(number).encode()).hexdigest()[:16] for number in range(count)]
    (folder / "train").mkdir()
    for name in ids:
        (folder / "train" / f"{name}.jpg").touch()
    rows = [f"{name},kind_{number % 100}" for number, name in enumerate(ids)]
    (folder / "labels.csv").write_text("\n".join(["id,label", *rows]), encoding="utf-8")


def main(counts: list[int]) -> None:
    """Prints the wall and processor time for each count."""
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count)
            wall, processor = time.perf_counter(), time.process_time()
            photos = find_photos(folder, DataSettings()).photos
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
        print(f"{len(photos):,} photos: {wall:.2f} s, of which {processor:.2f} s on the processor")


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [10_000, 100_000])
