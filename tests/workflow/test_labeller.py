import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import HEAD_ONLY, SMALL, SPECIES, TINY, contents, flags, noise, put, wait_for

from flowers_fastai import FlowersError, Labeller, Settings
from flowers_fastai.datasets.sources import find_photos, photos_to_label
from flowers_fastai.workflow.gallery import Gallery


@pytest.fixture(scope="module")
def gallery(photos):
    return Gallery(photos_to_label(photos, Settings()), Settings(**SMALL))


@pytest.fixture
def open_labeller(photos, gallery):
    return lambda table="labels.csv": Labeller(photos, table, gallery=gallery)


def rows(table="labels.csv"):
    with open(table, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def answer_truly(labeller, count):
    for path in labeller.next(count):
        labeller.set(path, path.parent.name)


def test_a_few_answers_give_right_guesses_and_a_table_that_training_reads_from_anywhere(photos, monkeypatch):
    before = contents(shutil.copytree(photos, "garden"))
    put("garden/aster/broken.jpg")
    labeller = Labeller("garden", "labels.csv", settings=Settings(image_size=112))
    assert labeller.guesses() == {}
    answer_truly(labeller, 6)
    answer_truly(labeller, 6)
    guesses = labeller.guesses()
    assert len(guesses) == 60 and all(guess.label == path.parent.name for path, guess in guesses.items())
    assert [path.name for path in labeller.gallery.unreadable] == ["broken.jpg"]
    assert sum(bool(row["label"]) for row in rows()) == 12 and before.items() <= contents("garden").items()

    table = Path("labels.csv").absolute()
    monkeypatch.chdir(photos)
    data = find_photos(table, Settings())
    assert {photo.path: photo.labels for photo in data.photos} == labeller.labels() and len(data.unlabelled) == 61


def test_the_first_page_waits_only_for_a_sample_and_the_rest_is_read_afterwards(photos):
    labeller, told = Labeller(photos, settings=Settings(**SMALL)), []
    labeller.gallery.seems_stored = lambda: False
    assert len(labeller.ask(18, progress=lambda *state: told.append(state))) == 18
    assert told == [(16, 64), (32, 64), (48, 64), (64, 64)]
    labeller.gallery.start_reading()
    wait_for(lambda: labeller.gallery.count_read == 72)


def test_a_test_on_the_photos_that_it_picked_says_that_it_errs_low(open_labeller, photos, flowers):
    labeller = open_labeller()
    for species in ("aster", "poppy", "tulip"):
        for number in range(6):
            labeller.set(f"{species}/{number}.jpg", species)
    result = flowers("train", "labels.csv", *flags(out="run", **TINY, **HEAD_ONLY))
    assert "they are hard" in result.err and "they are hard" in Path("run/report.html").read_text()

    for path in photos.glob("*/*.jpg"):
        labeller.set(path, path.parent.name)
    assert not find_photos("labels.csv", Settings()).chosen_as_hard
    open_labeller("review.csv").adopt(replace(data := find_photos(photos, Settings()), photos=data.photos[::2]))
    assert not find_photos("review.csv", Settings()).chosen_as_hard


def test_training_finds_the_unlabelled_photos_of_folders_that_have_no_answer(open_labeller):
    open_labeller().set("poppy/0.jpg", "poppy")
    assert len(find_photos("labels.csv", Settings()).unlabelled) == 71


@pytest.mark.parametrize("several", [False, True])
def test_any_class_name_reads_back_as_it_was_typed(open_labeller, photos, several):
    names = ["red", "rose", "red rose", "red, rose", "a;b", "a|b", "[1]", '=1+"1', "007", "#N/A", "バラ"]
    given = {photos / f"aster/{number}.jpg": (name,) for number, name in enumerate(names)}
    if several:
        given |= {photos / "poppy/0.jpg": ("a;b", "red"), photos / "poppy/1.jpg": ()}
    labeller = open_labeller()
    for path, labels in given.items():
        labeller.set(path, labels)
    data = find_photos("labels.csv", Settings())
    assert {photo.path: photo.labels for photo in data.photos} == open_labeller().labels() == given
    assert data.multi_label == several and not any(cell.startswith("=") for row in rows() for cell in row.values())


def test_several_labels_are_guessed_together(open_labeller):
    labeller = open_labeller()
    for _ in range(3):
        for path in labeller.next(8):
            labeller.set(path, [path.parent.name, "flower"])
    right = [set(guess.labels) == {path.parent.name, "flower"} for path, guess in labeller.guesses().items()]
    assert len(right) == 48 and sum(right) > 40


def test_the_estimate_counts_only_random_photos_against_the_guess_that_came_first(open_labeller):
    labeller = open_labeller()
    answer_truly(labeller, 9)
    assert labeller.estimate() is None
    questions = labeller.ask(20)
    assert sum(question.is_check for question in questions) == 2
    labeller.accept(questions)
    for path, _, _ in labeller.ask(3, at_random=True):
        labeller.set(path, "weed")
    found = open_labeller().estimate()
    assert (found.right, found.checked) == (2, 5) and found.low < 0.2 and found.high > 0.7


def test_rename_merge_and_skip_can_each_be_undone(open_labeller, photos):
    labeller, states = open_labeller(), []
    for name in SPECIES:
        labeller.set(photos / name / "0.jpg", name)
    labeller.set("aster/1.jpg", " ASTER ")
    for change, *arguments in [("rename", "aster", "star"), ("rename", "poppy", "Tulip"), ("skip", "aster/1.jpg")]:
        states.append(rows())
        getattr(labeller, change)(*arguments)
    assert labeller.classes() == {"star": 1, "tulip": 2}
    assert len(waiting := open_labeller().next(100)) == 68 and photos / "aster/1.jpg" not in waiting
    for state in reversed(states):
        labeller.undo()
        assert rows() == state


def test_a_second_tab_neither_accepts_nor_undoes_over_the_first_ones_answers(open_labeller):
    first, second = open_labeller(), open_labeller()
    answer_truly(first, 6)
    one, other = questions = second.ask(2)
    first.set(one.path, "weed")
    second.accept(questions)
    assert first.labels()[other.path] == other.guess
    first.set(other.path, "weed")
    second.undo()
    assert second.classes()["weed"] == 2


def test_labellers_that_write_at_once_lose_no_answer(open_labeller, photos):
    def label_all(name):
        labeller = open_labeller()
        for path in (photos / name).iterdir():
            labeller.set(path, name)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(label_all, SPECIES))
    assert open_labeller().classes() == dict.fromkeys(SPECIES, 24)


def test_a_plain_table_is_taken_up_and_later_edits_of_it_survive(open_labeller, photos):
    original = f"Path;Label\n{photos}/aster/0.jpg;aster\n{photos}/poppy/0.jpg;poppy\ngone/x.jpg;rose\n"
    put("labels.csv", original)
    labeller = open_labeller()
    labeller.set("tulip/0.jpg", "tulip")
    assert Path("labels.csv.bak").read_text() == original
    put("labels.csv", Path("labels.csv").read_text().replace("\n", ",mine\n"))
    labeller.rename("aster", "star")
    assert [(row["label"], row["mine"]) for row in rows()] == [(x, "mine") for x in ("star", "poppy", "rose", "tulip")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,breed\n1,pug\n", "not a table of answers"),
        ("path,label,aster,poppy\n{}/aster/0.jpg,aster,0.9,0.1\n", "not a table of answers"),
        ("path,label\nelsewhere/cat.jpg,cat\n", "labels of other photos"),
        ("path,label\n{0}/aster/0.jpg,a\n{0}/aster/0.jpg,b\n", "row 3"),
    ],
)
def test_a_foreign_table_is_refused_before_the_page_opens(flowers, photos, content, cause):
    table = put("labels.csv", content.format(photos))
    assert cause in flowers("label", photos).err and table.read_text() == content.format(photos)


def test_a_wrong_answer_is_refused_and_writes_nothing(open_labeller):
    for path, label, cause in [
        ("aster/99.jpg", "aster", "not one of the photos"),
        ("aster/0.jpg", " ", "needs a name"),
    ]:
        with pytest.raises(FlowersError, match=cause):
            open_labeller().set(path, label)
    assert not Path("labels.csv").exists()


def test_a_review_corrects_a_label_and_a_copy_and_keeps_the_splits(photos):
    shutil.copytree(photos, "d/train")
    Path("d/test/aster").mkdir(parents=True)
    Path("d/train/aster/6.jpg").rename("d/test/aster/6.jpg")
    misfiled = Path("d/train/aster/5.jpg").rename("d/train/poppy/misfiled.jpg").absolute()
    copy = Path(shutil.copy("d/train/tulip/0.jpg", "d/train/tulip/copy.jpg")).absolute()
    labeller = Labeller("d", settings=Settings(**SMALL))
    labeller.adopt(find_photos("d", Settings()))
    [suspect] = labeller.suspects()
    assert (suspect.path, suspect.labels, suspect.suggestion) == (misfiled, ("poppy",), ("aster",))
    labeller.confirm([misfiled])
    assert labeller.suspects() == []
    labeller.set(misfiled, suspect.suggestion)
    assert labeller.duplicates() == [[copy.with_name("0.jpg"), copy]]
    labeller.skip(copy)
    assert labeller.duplicates() == []
    data = find_photos("labels.csv", Settings())
    assert data.counts("train") == [23, 24, 24] and data.counts("test") == [1, 0, 0] and data.unlabelled == [copy]


def test_a_folder_without_labels_is_audited_and_training_names_the_way_to_label_it(flowers):
    shutil.copy(noise("d/a.png"), "d/b.png")
    put("d/c.png")
    report = json.loads(flowers("audit", "d", "--format", "json", *flags(**SMALL)).out)
    assert report["unlabelled"] == 2 and len(report["duplicate"]) == len(report["unreadable"]) == 1
    assert flowers("audit", "d").out.splitlines()[-1].startswith("Next: `flowers label d`")
    assert "`flowers label`" in flowers("train", "d").err
