"""From a folder of photos to a table of labels, with few answers."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datasets.answers import (
    CONFIRMED,
    GUESSED_RIGHT,
    GUESSED_WRONG,
    KEPT_DUPLICATE,
    SKIPPED,
    Answer,
    Answers,
    AnswerTable,
    Changes,
)
from ..datasets.groups import connect
from ..datasets.photo_set import Photo, PhotoSet, clean_label, natural_order
from ..datasets.readers.reading import spelling_key
from ..datasets.readers.table_kinds import GIVEN
from ..datasets.scan import scan
from ..datasets.sources import photos_to_label
from ..features.asking import PAGES_OF_CANDIDATES, Guesser, doubtful, typical
from ..features.suspect_labels import LIKELY_WRONG
from ..inference.classifier import Prediction
from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from ..support.errors import UsageError, did_you_mean
from ..support.spreadsheet import to_cell
from .gallery import Gallery, Progress, Seen
from .label_check import Labelled, Suspect, find_suspects, task_of

PathLike = str | os.PathLike[str]
_FEWEST_SAMPLED = 64  # The user waits while these go through the backbone.
_PAGES_FOR_CENTRES = 3
_CHECK_EVERY, _RECENT_CHECKS = 10, 40
_OUTCOMES = {GUESSED_RIGHT, GUESSED_WRONG}


class Question(NamedTuple):
    """A photo to label, with the guess at the time of asking."""

    path: Path
    guess: tuple[str, ...] | None
    is_check: bool
    """It was drawn at random, so its answer tells how good the guesses are."""


class Estimate(NamedTuple):
    """How the guesses fared on the latest photos that were drawn at random."""

    right: int
    checked: int
    low: float
    high: float
    """With `low`, the 95% interval of the share of guesses that are right."""


class Labeller:
    """Chooses which photos to ask about, keeps the answers in a table for `flowers train`, and guesses the rest.

        labeller = Labeller("photos/", "labels.csv")  # takes up the answers already in the file
        for path in labeller.next(20):
            labeller.set(path, "rose")
        labeller.guesses()

    Only the table holds answers: the names of subfolders are none, unless `adopt` makes them so. Several labellers may
    share a table, each with its own `undo`. Those in one process can also share the `gallery` of features.
    """

    def __init__(
        self,
        folder: PathLike,
        labels_csv: PathLike = "labels.csv",
        *,
        settings: Settings | None = None,
        gallery: Gallery | None = None,
    ) -> None:
        settings = settings or Settings()
        photos = gallery.photos if gallery else photos_to_label(folder, settings)
        self._folder, self._table = Path(folder), AnswerTable(labels_csv, photos)
        self.gallery = gallery or Gallery(photos, settings)
        self._photos = set(photos)
        self._asked: dict[Path, Question] = {}
        self._history: list[dict[Path, tuple[Answer | None, Answer]]] = []

    def answers(self) -> Answers:
        """The table's rows for these photos, as they are on disk now."""
        return {path: answer for path, answer in self._table.read().items() if path in self._photos}

    def labels(self) -> Labelled:
        """The labels of each photo that has been answered."""
        return {path: answer.labels for path, answer in self.answers().items() if answer.labels is not None}

    def classes(self) -> dict[str, int]:
        """The number of photos of each class."""
        counts = Counter(label for labels in self.labels().values() for label in labels)
        return {name: counts[name] for name in sorted(counts, key=natural_order)}

    def next(self, n: int = 20) -> list[Path]:
        """Up to `n` photos that would teach it most. About one in ten is drawn at random, for `estimate`."""
        return [question.path for question in self.ask(n)]

    def ask(self, n: int, *, at_random: bool = False, progress: Progress | None = None) -> list[Question]:
        """As `next`, with the guesses. `at_random` makes every photo a check of the guesses."""
        if n < 1:
            raise UsageError(f"Ask for at least one photo, not {n}.")
        seen, labelled, waiting = self._look(n, progress)
        done = len(self.answers())
        random, inputs = np.random.default_rng([self.gallery.settings.seed, done]), seen.of(waiting)
        if not waiting or not (task := task_of(labelled)):
            questions = [Question(waiting[i], None, False) for i in typical(inputs, n, random)]
        else:
            answered, targets = seen.of(labelled), task.targets(labelled.values())
            # The checks come first, so that they are drawn from all photos and not from the easy rest.
            count = n if at_random else (done + n) // _CHECK_EVERY - done // _CHECK_EVERY
            checks, rest = np.split(random.permutation(len(waiting)), [count])
            chosen = np.r_[checks, rest[doubtful(task, answered, targets, inputs[rest], n - count, random)]]
            guesses = task.decide(Guesser(task, answered, targets, inputs).probabilities(inputs[chosen]))
            questions = [Question(waiting[i], task.names(guesses[k]), k < count) for k, i in enumerate(chosen)]
        self._asked.update({question.path: question for question in questions})
        return questions

    def guesses(self) -> dict[Path, Prediction]:
        """For the readable photos that have no label yet. There are none until two classes have been named."""
        seen, labelled, _ = self._look()
        unlabelled = [path for path in sorted(seen.rows) if path not in labelled]
        if not (task := task_of(labelled)):
            return {}
        inputs, guesses = seen.of(unlabelled), {}
        guesser = Guesser(task, seen.of(labelled), task.targets(labelled.values()), inputs)
        for path, row in zip(unlabelled, guesser.probabilities(inputs), strict=True):
            best = task.rank(row, (0.5,), None)
            guesses[path] = Prediction([task.classes[i] for i in best], row[best].tolist(), unknown=False)
        return guesses

    def estimate(self) -> Estimate | None:
        """None until a photo that was drawn at random has been answered. Later answers have improved the guesses."""
        from scipy.stats import binomtest

        checks = [GUESSED_RIGHT in answer.notes for answer in self.answers().values() if answer.notes & _OUTCOMES]
        if not (recent := checks[-_RECENT_CHECKS:]):
            return None
        low, high = binomtest(sum(recent), len(recent)).proportion_ci(method="wilson")
        return Estimate(sum(recent), len(recent), float(low), float(high))

    def set(self, path: PathLike, label: str | Iterable[str]) -> None:
        """Labels a photo, on disk before it returns. A list is several labels, and an empty one says none applies."""
        photo, spellings = self._photo(path), {spelling_key(name): name for name in self.classes()}
        is_list = isinstance(label, Iterable) and not isinstance(label, str)
        names = [_class_name(name) for name in (label if is_list else [label])]
        labels = tuple(dict.fromkeys(spellings.setdefault(spelling_key(name), name) for name in names))
        self._change(lambda now: {photo: self._answered(now, photo, labels)})

    def accept(self, questions: Iterable[Question]) -> None:
        """Takes these guesses as answers, but not one that an answer or a renaming has overtaken since."""

        def decide(now: Answers) -> dict[Path, Answer]:
            classes = {label for answer in now.values() for label in answer.labels or ()}
            return {
                path: self._answered(now, path, guess)
                for path, guess, _ in questions
                if guess is not None and classes.issuperset(guess) and now.get(path, Answer()).is_open
            }

        self._change(decide)

    def skip(self, path: PathLike) -> None:
        """Leaves a photo without a label, and does not ask about it again."""
        self._edit([path], lambda row: replace(row, labels=None, notes=row.notes - _OUTCOMES - {GIVEN} | {SKIPPED}))

    def rename(self, old: str, new: str) -> None:
        """Renames a class. If `new` is a class already, the two are merged."""
        if old not in (classes := self.classes()):
            raise UsageError(f'There is no class "{old}".{did_you_mean(old, classes)}')
        new = _class_name(new)
        new = next((name for name in classes if name != old and spelling_key(name) == spelling_key(new)), new)
        self._change(
            lambda now: {
                path: replace(row, labels=tuple(dict.fromkeys(new if name == old else name for name in row.labels)))
                for path, row in now.items()
                if row.labels and old in row.labels
            }
        )
        self._asked.clear()  # Their guesses have the old name.

    @property
    def undoable(self) -> int:
        """How many changes `undo` can take back."""
        return len(self._history)

    def undo(self) -> None:
        """Takes back this labeller's last change, except for photos that another has changed since."""
        if self._history:
            rows = self._history[-1].items()
            self._table.change(lambda now: {path: before for path, (before, after) in rows if now.get(path) == after})
            self._history.pop()

    def adopt(self, data: PhotoSet) -> None:
        """Copies the data's own labels, splits and groups into the table, for the photos that have no answer."""

        def row(photo: Photo) -> Answer:
            cells = {name: to_cell(cell) for name, cell in (("split", photo.split), ("group", photo.group)) if cell}
            return Answer(photo.labels, frozenset({GIVEN}), cells)

        rows = {path: row(photo) for photo in data.photos if (path := self._table.find(photo))}
        self._change(lambda now: {path: rows[path] for path in rows if now.get(path, Answer()).is_open})

    def suspects(self, at_least: float = LIKELY_WRONG, progress: Progress | None = None) -> list[Suspect]:
        """The labels that are wrong with at least that chance, the likeliest first, but for the confirmed ones."""
        answers, labelled = self.answers(), self.labels()
        found = find_suspects(self.gallery.read(labelled, progress), labelled, at_least)
        return [suspect for suspect in found if CONFIRMED not in answers[suspect.path].notes]

    def confirm(self, paths: Iterable[PathLike]) -> None:
        """Notes that these photos' labels have been looked at again, so that they are no longer suspects."""
        self._edit(paths, lambda row: replace(row, notes=row.notes | {CONFIRMED}))

    def duplicates(self) -> list[list[Path]]:
        """The sets of copies and near-duplicates that are not settled, first those under different labels."""
        answers, labelled = self.answers(), self.labels()
        photos = [Photo(path, ()) for path in sorted(self._photos) if SKIPPED not in answers.get(path, Answer()).notes]
        if not photos:
            return []
        scanned = scan(PhotoSet.of(self._folder.name, photos), PixelStore(self.gallery.settings.cache_gb))
        paths = [photo.path for photo in scanned.readable.photos]
        sets = [[paths[i] for i in group] for group in connect(len(paths), scanned.copies + scanned.similar)]
        kept = {path for path, answer in answers.items() if KEPT_DUPLICATE in answer.notes}
        unsettled = [members for members in sets if len(members) > 1 and not kept.issuperset(members)]
        return sorted(
            unsettled, key=lambda members: len({frozenset(labelled[p]) for p in members if p in labelled}) < 2
        )

    def keep_duplicates(self, paths: Iterable[PathLike]) -> None:
        """Settles sets of duplicates without skipping any of them."""
        self._edit(paths, lambda row: replace(row, notes=row.notes | {KEPT_DUPLICATE}))

    def _look(self, n: int = 0, progress: Progress | None = None) -> tuple[Seen, Labelled, list[Path]]:
        """The features, and of the readable photos those with labels and those that wait for one."""
        labelled, closed = self.labels(), {path for path, answer in self.answers().items() if not answer.is_open}
        waiting = [path for path in self.gallery.photos if path not in closed]
        # A sample is enough for the first page, and for any page while the rest is being read.
        is_hurried = n and (self.gallery.in_background or not (labelled or self.gallery.seems_stored()))
        sample = waiting[: max(_FEWEST_SAMPLED, (PAGES_OF_CANDIDATES if labelled else _PAGES_FOR_CENTRES) * n)]
        seen = self.gallery.read([*labelled, *sample] if is_hurried else self.gallery.photos, progress)
        readable = {path: labels for path, labels in labelled.items() if path in seen.rows}
        return seen, readable, [path for path in waiting if path in seen.rows]

    def _photo(self, path: PathLike) -> Path:
        if photo := self._table.find(path) or self._table.find(self._folder / path):
            return photo
        raise UsageError(f'"{path}" is not one of the photos in "{self._folder}".')

    def _answered(self, now: Answers, photo: Path, labels: tuple[str, ...]) -> Answer:
        row, question = now.get(photo, Answer()), self._asked.get(photo)
        notes = row.notes - {SKIPPED, GIVEN}
        if question and question.is_check:
            is_right = frozenset(labels) == frozenset(question.guess or ())
            notes = notes - _OUTCOMES | {GUESSED_RIGHT if is_right else GUESSED_WRONG}
        return replace(row, labels=labels, notes=notes)

    def _edit(self, paths: Iterable[PathLike], edit: Callable[[Answer], Answer]) -> None:
        photos = [self._photo(path) for path in paths]
        self._change(lambda now: {photo: edit(now.get(photo, Answer())) for photo in photos})

    def _change(self, decide: Callable[[Answers], dict[Path, Answer]]) -> None:
        step: dict[Path, tuple[Answer | None, Answer]] = {}

        def recorded(now: Answers) -> Changes:
            step.update({path: (now.get(path), row) for path, row in decide(now).items() if row != now.get(path)})
            return {path: after for path, (_, after) in step.items()}

        self._table.change(recorded)
        if step:
            self._history.append(step)


def _class_name(label: object) -> str:
    if label is None or not spelling_key(name := clean_label(str(label))):
        raise UsageError("A class needs a name. To leave a photo without a label, skip it.")
    return name
