import os
import shutil
from pathlib import Path

import pytest
from helpers import contents, noise, put

from flowers_fastai.photos.cache import cache_dir, cache_sizes


@pytest.mark.parametrize("command", [["cache", "--clear"], ["audit", "d", "--no-labels"]])
def test_only_our_own_files_leave_the_cache(flowers, monkeypatch, command):
    monkeypatch.setenv("FLOWERS_CACHE", str(Path("shared").absolute()))
    noise("d/a/1.png"), noise("d/b/2.png", 1)
    flowers("audit", shutil.make_archive("d", "zip", "d"), "--no-labels")
    (unpacked,) = cache_dir("archives").iterdir()
    names = ["archives/2019.zip", "archives/tax/a.pdf", "demo/talk.key", f"pixels/ab/{'c' * 30}", "pixels/art/x.png"]
    own = [*(put(cache_dir() / name) for name in names), put(unpacked / "a/notes.txt")]
    for path in cache_dir().rglob("*"):
        os.utime(path, (0, 0))
    assert cache_sizes()["archives"] and cache_sizes()["pixels"]
    put("settings.ini", "[flowers_fastai]\ncache_gb = 0")
    assert flowers(*command).status == 0
    assert set(contents(cache_dir())) == set(own) and not any(cache_sizes().values())
