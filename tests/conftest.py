import os
import shutil
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

# Test workers share the cores, and torch's threads spin while they wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "Agg"
os.environ.pop("FLOWERS_STORAGE", None)

from helpers import SMALL, THREE_STAGES, draw_set, installed

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["FLOWERS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of drawn flowers, a folder for each. Tests must not change it."""
    return draw_set(tmp_path_factory.mktemp("data") / "garden")


@pytest.fixture(scope="session")
def dls(photos):
    from flowers_fastai import image_dls

    return image_dls(photos, **SMALL)


@pytest.fixture(scope="session")
def run(photos, tmp_path_factory):
    """A finished run of all three stages on real pretrained weights. Tests must not change it."""
    from flowers_fastai import Settings, train_all

    return train_all(
        photos, settings=Settings(), out=tmp_path_factory.mktemp("runs") / "garden", **SMALL, **THREE_STAGES
    )


@pytest.fixture
def run_copy(run, tmp_path):
    return shutil.copytree(run.path, tmp_path / "copy")


@pytest.fixture
def flowers(monkeypatch, capsys):
    """Runs the program in this process."""
    from flowers_fastai.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["flowers", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return call


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    chromium = installed("chromium", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def in_browser(browser):
    """Opens an address in a new page. Options are those of Playwright's `new_page`."""

    def open_page(url, **options):
        page = browser.new_page(**options)
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(url)
        return page

    return open_page
