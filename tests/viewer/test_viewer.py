import re
import shutil
from pathlib import Path

from helpers import ROOT, SPECIES, noise, wait_for
from PIL import Image
from playwright.sync_api import expect

from flowers_fastai.runs.folder import RunFolder
from flowers_fastai.runs.records import TITLES
from flowers_fastai.tasks.scores import Pair
from flowers_fastai.viewer import dashboard_core as core

HOSTILE = "![x](x.png) <img src=x> **bold**"
LONG = "وردة 青いばら " + "long_name" * 12


def test_the_core_defaults_to_the_newest_run(run, photos):
    shutil.copytree(run.path, "exports/older")
    newer = RunFolder(shutil.copytree(run.path, "exports/newer"))
    pairs = [Pair(true="aster", predicted="poppy", count=2, example="a.jpg")]
    newer.update(test=newer.metrics.test.model_copy(update={"confused_pairs": pairs}))
    assert core.load_model()[0].path.name == "newer" and core.load_model(run=run)[1] == list(SPECIES)
    assert core.predict_flower(Image.open(photos / "poppy/0.jpg"), run=run.path)[0][0] == "poppy"
    assert [len(curve) for curve in core.get_training_comparison().values()] == [6, 2, 2]
    assert core.get_top_confused_pairs() == [("aster", "poppy", 2)]


def test_a_model_file_is_shown_with_its_own_figures_and_no_others(run):
    chosen = run.metrics["chosen"]
    other = next(stage for stage in run.metrics["stages"] if stage != chosen)
    assert core.get_scores(run.folder.learner(chosen)) == core.get_scores(run) == ("test", run.folder.metrics.test)
    assert core.get_scores(run.folder.learner(other)) == ("validation", run.folder.metrics.stages[other].valid)


def upload(page, *paths):
    page.locator("input[type=file]").set_input_files(paths, timeout=60_000)


def panel(page, tab):
    page.get_by_role("tab", name=tab).click()
    return page.get_by_role("tabpanel").filter(visible=True)


def test_a_run_in_the_browser(run_copy, run, photos, viewing):
    folder = RunFolder(run_copy)
    pair = Pair(true=HOSTILE, predicted="poppy", count=2, example=str(photos / "aster/0.jpg"))
    long = pair.model_copy(update={"true": LONG})
    folder.update(test=folder.metrics.test.model_copy(update={"confused_pairs": [pair, long]}))
    photo = shutil.copy(photos / "poppy/0.jpg", f"{HOSTILE}.jpg")
    Path("notes.jpg").write_text("text")
    with viewing("flowers_fastai", "view", run_copy) as page:
        upload(page, photo, "notes.jpg")
        expect(page.locator(".rank").first).to_have_text(f"poppy{run.predict(photo).probabilities[0]:.1%}")
        expect(page.locator(".soft", has_text=f"{HOSTILE}.jpg")).to_be_visible()
        expect(page.get_by_text("not a photo in a known format")).to_be_visible()
        page.get_by_role("button", name="Sample 1").click()
        expect(page.locator(".rank").first).to_contain_text("aster")
        expect(page.get_by_text("True label: aster")).to_be_visible()
        expect(page.locator(".answer")).to_have_count(2)
        expect(page.locator(".soft").first).to_contain_text("copy/model.onnx")
        shown = page.get_by_test_id("stColumn").locator("img").first
        plain = shown.get_attribute("src")
        page.get_by_text("Show why").click()
        expect(shown).not_to_have_attribute("src", plain)
        expect(page.locator(".key + .soft").first).to_contain_text("the score of aster")
        chosen, score = TITLES[folder.metrics.chosen], folder.metrics.score_of(folder.metrics.chosen)
        expect(panel(page, "Training").locator("tr.chosen")).to_contain_text(re.compile(f"{chosen}.*{score:.1%}", re.S))
        expect(panel(page, "Training").locator("tr")).to_have_count(4)
        expect(panel(page, "Training").locator("polyline")).to_have_count(3)
        expect(panel(page, "Confused pairs")).to_contain_text(f"{HOSTILE} was taken for poppy")
        expect(panel(page, "Confused pairs").locator("img")).to_have_count(4)
        expect(panel(page, "Confused pairs").locator(".caption").last).to_have_text("A training photo of poppy")
        expect(panel(page, "Search")).to_contain_text("lr_backbone")
        check_on_a_phone(page)


def check_on_a_phone(page):
    """Goes on in the same page, since a server takes long to start."""
    page.set_viewport_size({"width": 360, "height": 560})
    page.reload()
    page.get_by_role("button", name="Sample 1").click()
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("True label: aster")).to_be_in_viewport()

    upload(page, noise("tall.png", size=(90, 1200)))
    expect(page.locator(".verdict")).to_have_text("Unknown")
    expect(page.locator(".answer")).to_have_count(0)
    expect(page.locator(".nearest .bar").first).to_have_css("background-color", "rgb(139, 146, 155)")
    tall = page.locator(".st-key-answers img")
    wait_for(lambda: tall.evaluate("image => image.naturalHeight > 5 * image.naturalWidth"))
    assert tall.bounding_box()["height"] < 400
    for tab, last in (("Training", "svg text"), ("Confused pairs", ".caption"), ("Search", "svg text")):
        expect(panel(page, tab).locator(last).last).to_be_visible()
        edges = "all => all.map(one => one.getBoundingClientRect().right)"
        assert max(panel(page, tab).locator("td, bdi, text").evaluate_all(edges)) <= 360


def test_a_pickle_in_the_browser(run, photos, viewing):
    shutil.copy(run.folder.learner("feature_extract"), "alone.pkl")
    with viewing("flowers_fastai", "view", "alone.pkl") as page:
        upload(page, photos / "aster/0.jpg")
        expect(page.locator(".rank").first).to_contain_text("aster")
        expect(page.locator(".soft").first).to_have_text("alone.pkl")
        expect(panel(page, "Training")).to_contain_text("no training curves")
        expect(panel(page, "Confused pairs")).to_contain_text("has not been scored")


def test_streamlit_run_with_no_run_an_unfinished_one_and_a_moved_one(run, photos, viewing):
    with viewing("streamlit", "run", ROOT / "flowers_fastai/viewer/app.py") as page:
        expect(page.get_by_text("There is no run here yet")).to_be_visible()

        moved = RunFolder(shutil.copytree(run.path, "exports/moved"))
        splits = moved.path / "splits.csv"
        splits.write_text(splits.read_text().replace("garden", "gone"))
        pair = Pair(true="aster", predicted="poppy", count=1, example="gone.jpg")
        moved.update(search=None, test=moved.metrics.test.model_copy(update={"confused_pairs": [pair]}))
        training = RunFolder(shutil.copytree(run.path, "exports/training", ignore=shutil.ignore_patterns("*.onnx")))
        training.update(finished=False, chosen=None, test=None, valid=None)
        page.reload()
        expect(page.get_by_text("still training")).to_be_visible()

        page.get_by_test_id("stSelectbox").click()
        page.get_by_role("option", name="moved").click()
        expect(page.get_by_text("Upload one photo or several")).to_be_visible()
        expect(panel(page, "Confused pairs")).to_contain_text("no longer where they were")
        expect(panel(page, "Search")).to_contain_text("no search results")

        # A training makes its run the newest, and adds one to the menu. Damaged files cost only their part of the page.
        RunFolder(shutil.copytree(training.path, "exports/another")).update(finished=False)
        moved.update(stages={name: s.model_copy(update={"history": []}) for name, s in moved.metrics.stages.items()})
        training.update(finished=False)
        moved.log("finetuned").write_text("epoch;train_loss\n1;0,5")
        splits.write_text(splits.read_text()[:500])
        upload(page, photos / "poppy/0.jpg")
        expect(page.locator(".rank").first).to_contain_text("poppy")
        expect(panel(page, "Training")).to_contain_text('finetuned.csv" is damaged')
        expect(page.get_by_text("restores it and trains nothing anew").first).to_be_visible()
