import csv
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, installed, put
from websockets.sync.client import connect

from flowers_fastai.report.page import write_report
from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.records import FormRecord
from flowers_fastai.tasks.choosing import make_task
from flowers_fastai.tasks.scores import score

LONG = "_".join(["a_long_name_without_spaces"] * 5)
NAMES = ["=青いばら गुलाब", "وردة حمراء", LONG]


@pytest.fixture(scope="module")
def odd(run, photos, tmp_path_factory):
    """A run with awkward names, unreadable files, a limit of size, and 24 mistakes on 72 photos."""
    folder, task = RunFolder(shutil.copytree(run.path, tmp_path_factory.mktemp("odd") / "run")), make_task(NAMES, False)
    stated = np.tile(np.eye(3) * 0.85 + 0.05, (24, 1))
    targets = task.targets([NAMES[(i + (i < 24)) % 3]] for i in range(72))
    paths = sorted(map(str, photos.glob("*/*")), key=lambda path: Path(path).name)
    test = score(task, stated, task.decide(stated), np.zeros(72, bool), targets, paths)
    unreadable = {f"{photos}/{name}/bad.jpg": "it is empty" for name in ("aster", "poppy")}
    form = FormRecord(stage="finetuned", method="8-bit", megabytes=9.5, valid_score=0.9, milliseconds=4, shipped=True)
    stages = {
        name: stage.model_copy(update={"valid_accuracy": 0.9 if name == "finetuned" else 0.95})
        for name, stage in folder.metrics.stages.items()
    }
    photo_set = folder.photos()
    folder.photos = lambda: photo_set  # The renamed classes would not match its fingerprint.
    data = folder.metrics.data.model_copy(update={"unreadable": unreadable, "name": LONG})
    folder.update(classes=NAMES, test=test, data=data, stages=stages, chosen="finetuned", max_mb=10, forms=[form])
    write_report(folder, "mit")
    return folder


def answers_in(folder):
    return list(csv.DictReader(folder.answers_file.read_text().splitlines()))


def test_the_table_of_answers_has_every_test_photo_as_the_model_answers_it(run):
    rows, photos = answers_in(run.folder), run.folder.photos().split("test")
    assert [(row["path"], row["label"]) for row in rows] == [(str(photo.path), photo.label) for photo in photos]
    for row, answer in zip(rows, run.predict(photos), strict=True):
        assert (row["answer"], float(row["confidence"])) == (answer.label, pytest.approx(answer[0][1], abs=0.03))
    assert np.mean([row["right"] == "true" for row in rows]) == run.metrics["test"]["accuracy"]


def test_the_table_of_answers_is_safe_in_a_spreadsheet(odd):
    assert {row["answer"] for row in answers_in(odd)} == {f"'{NAMES[0]}", *NAMES[1:]}


def test_the_table_of_answers_goes_with_its_test_and_never_replaces_a_users_file(run_copy, odd):
    write_report(folder := RunFolder(run_copy), "mit")
    assert len(answers_in(folder)) == 12
    folder.update(test=None)
    write_report(folder, "mit")
    assert not folder.answers_file.exists()
    put(folder.answers_file)
    folder.update(test=odd.metrics.test)
    write_report(folder, "mit")
    assert folder.answers_file.read_text() == "the user's own" and "test_answers" not in folder.report.read_text()


def test_a_run_of_format_1_gets_a_report_without_matplotlib_and_loses_its_stale_charts():
    with tarfile.open(ROOT / "tests/runs/format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    code = (
        "import sys; from flowers_fastai.report.page import RunFolder, write_report;"
        "write_report(RunFolder('run'), 'mit'); sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "kept epoch" in Path("run/report.html").read_text()
    charts = {path.stem for path in Path("run/charts").iterdir()}
    assert charts == {"accuracy", "loss", "class_balance", "reliability", "search_history"}


def test_the_page_says_where_each_photo_is_and_what_was_weighed(odd, photos):
    page = odd.report.read_text()
    assert "12 most confident of its 24 mistakes" in page and "test_answers.csv" in page
    assert all(text in page for text in ("aster/0.jpg", "poppy/0.jpg", "aster/bad.jpg", "poppy/bad.jpg"))
    assert str(photos.parent) not in page
    assert "Feature extraction scored higher, but the model had to fit in 10 MB" in page and "9.5 MB" in page


CUT_OFF_OR_TINY = """(() => {
    document.querySelectorAll("details").forEach(one => one.open = true)
    const faults = [...document.querySelectorAll("td, th, bdi, p, text")].filter(one => {
        const box = one.getBoundingClientRect()
        const frame = (one.closest(".two > *") ?? document.body).getBoundingClientRect()
        return box.left < frame.left - 1 || box.right > frame.right + 1 || box.height < 11
    })
    const hasCharts = Boolean(document.querySelector("svg text"))
    const scrolls = document.documentElement.scrollWidth > innerWidth
    return JSON.stringify([innerWidth, hasCharts, scrolls, faults.map(one => one.textContent)])
})()"""


@pytest.fixture
def firefox(tmp_path):
    """Sends a WebDriver BiDi command. Playwright drives only its own build of Firefox."""
    command = [installed("firefox-esr", "firefox"), "--headless", "--profile", tmp_path, "--remote-debugging-port=0"]

    def send(method, **params):
        socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        return json.loads(socket.recv(timeout=120))["result"]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(line.split()[-1] for line in process.stderr if "BiDi listening" in line)
            with connect(f"{address}/session", proxy=None, open_timeout=120) as socket:
                send("session.new", capabilities={})
                yield send
        finally:
            process.kill()


def test_nothing_is_cut_off_or_tiny_in_firefox(odd, firefox):
    tab = {"context": firefox("browsingContext.create", type="tab")["context"]}
    firefox("browsingContext.navigate", **tab, url=odd.report.as_uri(), wait="complete")
    for width in (360, 1280):
        firefox("browsingContext.setViewport", **tab, viewport={"width": width, "height": 700})
        answer = firefox("script.evaluate", target=tab, expression=CUT_OFF_OR_TINY, awaitPromise=False)
        assert json.loads(answer["result"]["value"]) == [width, True, False, []]


def test_nothing_is_cut_off_or_tiny_on_a_phone_or_a_desktop(odd, in_browser):
    page = in_browser(odd.report.as_uri())
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert json.loads(page.evaluate(CUT_OFF_OR_TINY)) == [width, True, False, []]
    # The figure that follows an Arabic name stays after it.
    caption = page.locator(".photos figcaption", has_text=f"taken for {NAMES[1]}").first
    assert caption.evaluate("""caption => {
        const name = caption.querySelector(":scope > bdi"), figure = new Range()
        figure.setStart(name.nextSibling, 2), figure.setEnd(name.nextSibling, 4)
        const [a, b] = [name.getBoundingClientRect(), figure.getBoundingClientRect()]
        return b.left >= a.right || b.top > a.top + 5
    }""")


def test_charts_follow_dark_mode_and_print_is_light_with_nothing_parted(odd, in_browser):
    page = in_browser(odd.report.as_uri(), color_scheme="dark")

    def ink():
        return int(page.locator("svg text").first.evaluate("one => getComputedStyle(one).fill")[4:].split(",")[0])

    assert ink() > 200 and page.locator("img[src^='data:image/png']").count() == 0
    page.emulate_media(media="print")
    assert ink() < 60
    # Columns are broken by the rules of pages, and unlike pages a script can measure them.
    for height in (700, 830, 960):
        page.add_style_tag(content=f"body {{ width: 680px; height: {height}px; columns: 680px; column-fill: auto }}")
        parted = page.evaluate("""() => {
            const sheet = one => Math.floor((one.getClientRects()[0].left - document.body.offsetLeft) / 690)
            const split = [...document.querySelectorAll("figure, tr")].filter(one => one.getClientRects().length > 1)
            const alone = [...document.querySelectorAll("h2, h3")].filter(h => sheet(h) != sheet(h.nextElementSibling))
            return [...split, ...alone].map(one => one.textContent)
        }""")
        assert parted == []
    assert all(url.startswith(("data:", odd.report.as_uri())) for url in page.requested)
