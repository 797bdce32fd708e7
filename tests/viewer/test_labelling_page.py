import csv
import shutil
from pathlib import Path

from helpers import SMALL, contents, flags, put, wait_for
from playwright.sync_api import expect

HOSTILE = "<img src=x> **وردة**"


def saved():
    """Each answered photo's label, by the photo's name."""
    if not Path("labels.csv").exists():
        return {}
    with open("labels.csv", encoding="utf-8", newline="") as file:
        return {Path(row["path"]).name: row["label"] for row in csv.DictReader(file) if row["label"]}


def cards(page):
    return page.locator("[class*=st-key-card]")


def name_on(card):
    return Path(card.locator(".state").first.get_attribute("title")).name


def type_label(card, label):
    name = name_on(card)
    card.get_by_role("combobox").click()
    card.page.keyboard.type(label)
    card.page.keyboard.press("Enter")
    wait_for(lambda: saved().get(name) == label, 60)
    expect(card.locator(".state.saved")).to_be_visible()
    # Until Streamlit has drawn the whole page, old cards stand among the new ones.
    expect(card.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def test_from_no_labels_to_accepted_guesses(photos, viewing):
    Path("inbox").mkdir()
    for path in photos.glob("*/*.jpg"):
        shutil.copy(path, f"inbox/{path.parent.name}-{path.name}")
    put("inbox/broken.jpg")
    before = contents("inbox")
    with viewing("flowers_fastai", "label", "inbox", *flags(**SMALL)) as page:
        expect(page.locator(".state.open")).to_have_count(18)
        expect(page.get_by_text("Left out: 1 file")).to_be_visible()
        for species in ("aster", "poppy", "tulip"):
            for card in [card for card in cards(page).all() if name_on(card).startswith(species)][:2]:
                type_label(card, species)
        page.get_by_role("button", name="Next photos").click()
        expect(page.locator(".state.guess")).to_have_count(18)
        assert len(saved()) == 6

        type_label(cards(page).first, HOSTILE)
        shown = {name_on(card): card.get_by_role("combobox").input_value() for card in cards(page).all()}
        page.get_by_role("button", name="Accept 17 guesses").click()
        expect(page.locator(".figures")).to_contain_text("24 of 73 labelled")
        assert shown.items() <= saved().items()
        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".figures")).to_contain_text("7 of 73 labelled")

        page.set_viewport_size({"width": 360, "height": 640})
        page.reload()
        expect(page.get_by_role("button", name="Accept 18 guesses")).to_be_in_viewport(ratio=1)
        assert max(cards(page).evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")) <= 360
        page.get_by_text("Classes", exact=True).click()
        expect(page.locator(".state", has_text=f"{HOSTILE} · 1 photo")).to_be_visible()
    assert len(saved()) == 7 and contents("inbox") == before


def test_a_wrong_label_and_a_copy_are_reviewed_into_a_corrected_table(photos, viewing):
    shutil.copytree(photos, "garden")
    Path("garden/aster/5.jpg").rename("garden/poppy/misfiled.jpg")
    shutil.copy("garden/tulip/0.jpg", "garden/tulip/copy.jpg")
    with viewing("flowers_fastai", "label", "garden", *flags(**SMALL)) as page:
        page.get_by_role("button", name="Review these labels").click(timeout=120_000)
        expect(cards(page)).to_contain_text(["Suggested: aster"])
        page.get_by_role("button", name="Take suggestion").click()
        wait_for(lambda: saved()["misfiled.jpg"] == "aster", 60)
        expect(page.get_by_role("button", name="Take suggestion")).to_be_disabled()
        page.get_by_text("Duplicates", exact=True).click()
        cards(page).filter(has_text="copy.jpg").get_by_role("button", name="Skip").click()
        wait_for(lambda: "copy.jpg" not in saved(), 60)
    assert Path("garden/tulip/copy.jpg").exists()
