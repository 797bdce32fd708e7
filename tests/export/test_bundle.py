"""The hand-over works for someone who has nothing of ours."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from helpers import ROOT, SPECIES, contents, put
from PIL import Image
from playwright.sync_api import expect

from flowers_fastai import load
from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.export.bundle import write_bundle

FILES = {"model.onnx", "classes.json", "index.html", "classifier.js", "classifier.py", "requirements.txt"}
SCRIPT = (ROOT / "flowers_fastai/export/bundled/classifier.js").read_text()
RUNTIME_ADDRESS, RUNTIME_PACKAGE = re.search(r"(https://\S+/(onnxruntime-web@\d+\.\d+\.\d+)/)", SCRIPT).groups()
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(run, tagger, tmp_path_factory):
    """A bundle with one label a photo, and one with several."""
    folder = tmp_path_factory.mktemp("site")
    write_bundle(folder / "one", run.folder.onnx.read_bytes())
    write_bundle(folder / "several", tagger)
    return folder


@pytest.fixture
def awkward_photos():
    """A JPEG that lies on its side, and a PNG with another flower hidden under its transparent half."""
    exif = Image.Exif()
    exif[0x0112] = 6
    tulip = draw_flower(SPECIES["tulip"], "turned").resize((300, 400))
    tulip.paste("navy", (0, 0, 300, 130))  # So that it matters which way is up.
    tulip.rotate(90, expand=True).save("turned.jpg", exif=exif, quality=95)
    poppy = draw_flower(SPECIES["poppy"], "clear").resize((200, 200)).convert("RGBA")
    hidden = draw_flower(SPECIES["aster"], "hidden").resize((90, 200)).convert("RGBA")
    hidden.putalpha(0)
    poppy.paste(hidden)
    poppy.save("clear.png")
    return [Path("turned.jpg").absolute(), Path("clear.png").absolute()]


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """A Python that has ONNX Runtime, NumPy and Pillow, and nothing else."""
    venv.create(folder := tmp_path_factory.mktemp("bare"))
    for name in ("onnxruntime", "numpy", "numpy.libs", "PIL", "pillow.libs"):
        (next(folder.glob("lib/*/site-packages")) / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    return [folder / "bin/python", "-I", "-B"]


@pytest.mark.parametrize("name", ["one", "several"])
def test_the_python_class_gives_our_answers_without_the_package(site, name, bare_python, varied_photos, awkward_photos):
    grey = np.asarray(Image.open(varied_photos[0]).convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 16).save("12 bits.png")
    paths = [*varied_photos, *awkward_photos, "12 bits.png"]
    code = f"""
import json, sys
sys.path.insert(0, {str(site / name)!r})
from classifier import Classifier
model = Classifier()
print(json.dumps([vars(model.predict(path)) for path in sys.argv[1:]]))
"""
    found = json.loads(subprocess.check_output([*bare_python, "-c", code, *paths]))
    for theirs, ours in zip(found, load(site / name / "model.onnx").predict(paths), strict=True):
        assert theirs == vars(ours) | {"probabilities": pytest.approx(ours.probabilities, abs=1e-5)}


def test_the_python_script_names_what_it_cannot_read_and_goes_on(site, bare_python, photos):
    pillow_heif.from_pillow(Image.open(poppy := photos / "poppy/2.jpg")).save("phone.heic")
    command = [*bare_python, site / "one/classifier.py", "phone.heic", put("notes.jpg"), poppy]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and result.stdout.startswith(f"{poppy}: poppy")
    assert result.stderr.splitlines() == [
        '"phone.heic": reading HEIC needs a plug-in: pip install pillow-heif',
        '"notes.jpg": not a photo in a known format',
    ]


def test_the_python_file_defines_each_name_that_it_uses_once_and_requires_three_libraries(site):
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--target-version=py314", "--select=F"]
    subprocess.run([*ruff, site / "one/classifier.py"], check=True)
    names = re.findall(r"^(?:def |class )?(\w+)(?: = |\(|:)", (site / "one/classifier.py").read_text(), re.M)
    assert len(names) == len(set(names))
    assert re.findall(r"^\w+", (site / "one/requirements.txt").read_text(), re.M) == ["numpy", "onnxruntime", "pillow"]


@pytest.fixture(scope="module")
def web_runtime(pytestconfig):
    """The release of onnxruntime-web that the page names, from npm. It is kept in pytest's cache."""
    if not shutil.which("npm") and not os.environ.get("CI"):
        pytest.skip("npm is not installed")
    folder = pytestconfig.cache.mkdir(RUNTIME_PACKAGE)
    if not (folder / "complete").exists():
        packed = subprocess.check_output(["npm", "pack", "--silent", RUNTIME_PACKAGE], cwd=folder, text=True).strip()
        with tarfile.open(folder / packed) as archive:
            wanted = (file for file in archive if re.search(r"/ort\.wasm\.|/ort-wasm-simd-threaded\.\w+$", file.name))
            archive.extractall(folder, wanted, filter="data")
        (folder / packed).rename(folder / "complete")
    return folder / "package"


@pytest.fixture(scope="module")
def address(site):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever).start()
    yield f"http://127.0.0.1:{server.server_port}/"
    server.shutdown()
    server.server_close()


@pytest.fixture
def page(browser, address, web_runtime):
    """It reaches only our server. Afterwards, it must have asked for nothing but the bundle and the runtime."""
    strays = []

    def serve(route):
        url = route.request.url
        if url.startswith(RUNTIME_ADDRESS):
            route.fulfill(path=web_runtime / url.removeprefix(RUNTIME_ADDRESS))
        elif route.request.method == "GET" and url.startswith(address) and url.rpartition("/")[2] in {"", *FILES}:
            route.continue_()
        else:
            strays.append(url)
            route.abort()

    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.route(re.compile("^http"), serve)
    page.on("pageerror", strays.append)
    yield page
    assert not strays


def shown(page):
    page.wait_for_selector("#ranking li")
    rows = (row.rsplit("\n", 1) for row in page.locator("#ranking li").all_inner_texts())
    return {label: float(share.removesuffix("%")) / 100 for label, share in rows}


def test_the_page_gives_pythons_answers_for_a_turned_and_a_transparent_photo(
    page, address, run, awkward_photos, varied_photos
):
    page.goto(f"{address}one/")
    for photo in [*awkward_photos, *varied_photos[2:]]:
        page.set_input_files("#file", put("notes.jpg"))
        expect(page.locator("#status")).to_contain_text("cannot read that file")
        with page.expect_file_chooser() as choosing:
            page.get_by_role("button", name="Choose a photo").click()
        choosing.value.set_files(photo)
        ours, found = run.predict(photo), shown(page)
        assert found == pytest.approx(dict(ours), abs=0.01)
        assert page.inner_text("#verdict") == ("Unknown" if ours.unknown else ours.label)


def test_the_page_shows_several_labels_as_text_for_a_dropped_photo(page, address, site, photos):
    page.goto(f"{address}several/")
    expect(page.locator("#verdict")).to_have_text("Ready")
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "photo.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(drop, list((photo := photos / "aster/2.jpg").read_bytes()))
    ours = load(site / "several/model.onnx").predict(photo)
    assert set(ours.labels) == {"aster", "<img src=x> & é"} and shown(page) == pytest.approx(dict(ours), abs=0.01)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.route("**/model.onnx", lambda route: route.fulfill(status=404))
    page.reload()
    expect(page.locator("#status")).to_contain_text("model.onnx could not be fetched")


def test_a_second_export_brings_the_model_up_to_date_and_keeps_the_users_work(run_copy, tagger, flowers):
    write_bundle(Path("out"), tagger)
    page, notes = put("out/index.html", "restyled"), put("out/notes.txt")
    result = flowers("export", run_copy, "--bundle", "out")
    assert result.out == "out\n" and 'index.html" has been edited' in result.err
    assert page.read_text() == "restyled" and notes.exists() and {path.name for path in contents("out")} > FILES
    for name in ("model.onnx", "classes.json"):
        assert Path("out", name).read_bytes() == (run_copy / name).read_bytes()

    put("out/classes.json", "translated")
    assert "has been changed" in flowers("export", run_copy, "--bundle", "out").err
    assert Path("out/classes.json").read_text() == "translated"


@pytest.mark.parametrize("taken", ["out/requirements.txt", "out/model.onnx", "out/flowers-manifest.json", "out"])
def test_a_file_that_is_not_ours_stops_the_bundle_before_anything_is_written(run, flowers, taken):
    before = {put(taken): b"the user's own"}
    result = flowers("export", run.path, "--bundle", "out")
    assert result.status == 2 and f'"{taken}"' in result.err and contents(".") == before


def test_a_run_is_not_taken_for_an_earlier_bundle(run, run_copy, flowers):
    assert "holds a run" in flowers("export", run.path, "--bundle", run_copy).err


def test_a_run_of_format_1_gets_a_bundle_and_a_classes_json_unless_the_user_has_one(flowers, bare_python):
    with tarfile.open(ROOT / "tests/runs/format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    own = put("run/classes.json")
    assert flowers("export", "run", "--bundle", "out").status == 0 and own.read_text() == "the user's own"
    photo = "garden/poppy/0.jpg"
    said = subprocess.check_output([*bare_python, "out/classifier.py", photo], text=True)
    assert said == f"{photo}: {load('run').predict(photo)}\n"
    own.unlink()
    flowers("export", "run")
    assert json.loads(own.read_text())["classes"] == list(SPECIES)
